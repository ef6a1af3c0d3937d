"""CSV files, with any of the usual separators."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.readers.counting import delimited_rows
from whyserve.readers.grid import HEAD_ROWS, Line, read_grid
from whyserve.readers.request import Request, unreadable

SEPARATORS = "\t;|,"  # a tie goes to the first, since commas also occur inside numbers


def read_delimited(request: Request) -> Iterator[pd.DataFrame]:
    with request.path.open(encoding=request.dialect.encoding, newline="") as file:
        head = list(islice(file, HEAD_ROWS + (request.dialect.header_row or 0)))
        separator = request.dialect.separator or max(
            SEPARATORS, key=lambda candidate: _fitness(head, candidate, request)
        )
        splits = any(separator in line for line in head)
        request.commas_separate = separator == "," or not splits
        file.seek(0)
        spaced = _is_spaced(head, separator, request)

        def count() -> int:
            with request.path.open(encoding=request.dialect.encoding) as again:
                return delimited_rows(again, separator, spaced)

        yield from read_grid(_lines(file, separator, spaced), request, count, padded=False)


def _lines(text: Iterable[str], separator: str, spaced: bool) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=spaced, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise unreadable(
            f"{error}. Look for a quote that isn't closed or doubled, or pass --separator", number
        ) from None


def _fitness(head: list[str], separator: str, request: Request) -> tuple[int, int]:
    """The right separator brings out the wanted names, and rows of one width."""
    rows = []
    with suppress(InvalidInput):  # the head may end inside a quoted value
        for _, cells in _lines(head, separator, spaced=True):
            rows.append(cells)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(map(request.matches, rows), default=0), max(widths.values(), default=0)


def _is_spaced(head: list[str], separator: str, request: Request) -> bool:
    """Whether a space after the separator is layout. If only some values have one, it is theirs."""
    if separator == " " or any(f'{separator} "' in line for line in head):
        return True
    if request.schema is None and any(name.startswith(" ") for name in request.wanted):
        return False  # the model was trained on the file with its spaces
    split = [line.rstrip().rstrip(separator) for line in head if separator in line]
    return all(f"{separator} " in line for line in split)
