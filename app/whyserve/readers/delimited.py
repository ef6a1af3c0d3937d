"""CSV files, with any of the usual separators.

Arrow parses the table. It gives no line numbers, and lets a quote that isn't closed swallow the
rows after it, so the text is first cut into rows here, and their quotes are checked.
"""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pa, pd
from whyserve.readers.grid import HEAD_ROWS, Grid, check_width, read_grid
from whyserve.readers.limits import MIB
from whyserve.readers.request import ReadRequest, unreadable

SEPARATORS = "\t;|,"  # a tie goes to the first, since commas also occur inside numbers
MAX_QUOTED_LINES = 100_000
_STAND_IN = "\x1f"  # for a separator of several bytes, which Arrow doesn't take


def read_delimited(request: ReadRequest) -> Iterator[pd.DataFrame]:
    head = list(islice(_lines(request), HEAD_ROWS + (request.dialect.header_row or 0)))
    separator = request.dialect.separator or max(
        SEPARATORS, key=lambda candidate: _fitness(head, candidate, request)
    )
    request.commas_separate = separator == "," or not any(separator in line for line in head)
    return read_grid(_Csv(request, separator, _is_spaced(head, separator, request)), request)


class _Csv(Grid[str]):
    def __init__(self, request: ReadRequest, separator: str, is_spaced: bool) -> None:
        self._request, self._separator, self._is_spaced = request, separator, is_spaced
        mark, spaces = re.escape(separator), " *+" * is_spaced
        opened = '"(?:[^"]++|"")*+'
        field = f'{spaces}({opened}"|(?!")[^{mark}]*+)'
        self._fields = re.compile(field + mark)
        self._line = re.compile(f"(?:{field}{mark})*+(?:{field}|(?P<open>{spaces}{opened}))")
        self._blank = re.compile(rf'(?:[\s{mark}]++|"\s*+"(?={mark}|\Z))*+')

    def rows(self) -> Iterator[tuple[int, str | None]]:
        for number, row in self.rows_in(_lines(self._request)):
            if not self._blank.fullmatch(row):
                yield number, self._separator.join(self._split(row)) if self._is_spaced else row
            elif self._separator in row or '"' in row:
                yield number, None

    def rows_in(self, lines: Iterable[str]) -> Iterator[tuple[int, str]]:
        numbered = enumerate(lines, start=1)
        for number, line in numbered:
            row = self._whole_row(number, line, numbered) if '"' in line else line
            yield number, row.rstrip("\r\n")

    def cells(self, row: str) -> list[str]:
        fields = self._split(row)
        return [text[1:-1].replace('""', '"') if text[:1] == '"' else text for text in fields]

    def frame(self, rows: Sequence[tuple[int, str]], width: int, kept: list[int]) -> pd.DataFrame:
        try:
            return self._parse([row for _, row in rows], width, kept)
        except pa.ArrowInvalid:  # some row has another width, which is fine if the rest is blank
            advice = "Quote values that hold the separator, or pass --separator. "
            for number, row in rows:
                check_width(number, self.cells(row), width, advice)
            cut = [self._separator.join(self._split(row)[:width]) for _, row in rows]
            return self._parse(cut, width, kept)

    def _split(self, row: str) -> list[str]:
        """A row's fields as they are written, with their quotes."""
        return self._fields.findall(row + self._separator)

    def _whole_row(self, number: int, line: str, rest: Iterator[tuple[int, str]]) -> str:
        """A line, with the following ones that a quoted value runs into."""
        lines = [line]
        while (match := self._line.fullmatch(line.rstrip("\r\n"))) and match["open"]:
            lines.append(next(rest, (0, ""))[1])
            if not lines[-1] or len(lines) > MAX_QUOTED_LINES:
                break
            line = '"' + lines[-1]
        if not match or match["open"]:
            raise unreadable(
                "look for a quote that isn't closed or doubled, or pass --separator", number
            )
        return "".join(lines)

    def _parse(self, rows: list[str], width: int, kept: list[int]) -> pd.DataFrame:
        from pyarrow import csv

        mark = self._separator if self._separator.isascii() else _STAND_IN
        names = [str(at) for at in kept]
        table = csv.read_csv(
            io.BytesIO("\n".join(["", *rows]).replace(self._separator, mark).encode()),
            csv.ReadOptions(
                use_threads=False,
                block_size=MIB + 4 * max(map(len, rows)),
                column_names=[str(at) for at in range(width)],
            ),
            csv.ParseOptions(delimiter=mark, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), include_columns=names
            ),
        )
        frame = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
        return frame.replace(mark, self._separator, regex=True) if mark == _STAND_IN else frame


def _lines(request: ReadRequest) -> Iterator[str]:
    with request.path.open(encoding=request.dialect.encoding, newline="") as file:
        yield from file


def _fitness(head: list[str], separator: str, request: ReadRequest) -> tuple[int, int]:
    """A separator's score: the wanted names that it brings out, then rows of one width."""
    grid, rows = _Csv(request, separator, is_spaced=True), []
    with suppress(InvalidInput):  # the head may end inside a quoted value
        for _, row in grid.rows_in(head):
            rows.append(grid.cells(row))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(map(request.matches, rows), default=0), max(widths.values(), default=0)


def _is_spaced(head: list[str], separator: str, request: ReadRequest) -> bool:
    """Whether a space after the separator is layout. If only some values have one, it is theirs."""
    if separator == " " or any(f'{separator} "' in line for line in head):
        return True
    if request.schema is None and any(name.startswith(" ") for name in request.wanted):
        return False  # the model was trained on the file with its spaces
    split = [line.rstrip().rstrip(separator) for line in head if separator in line]
    return all(f"{separator} " in line for line in split)
