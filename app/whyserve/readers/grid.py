"""Find the table in the rows of a CSV file or a worksheet."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from whyserve.core.heavy import pd
from whyserve.readers.request import Request, unreadable

Line = tuple[int, list[Any]]  # a row's number in the file, and its cells

HEAD_ROWS = 50
_NUMBER = re.compile(r"\s*([-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|nan|NaN|NA)\s*")
_TOTAL = re.compile(r"\s*((grand )?totals?|sum):?\s*", re.IGNORECASE)
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def head_of(lines: Iterator[Line]) -> list[Line]:
    """Take the first rows that hold anything."""
    return list(islice((line for line in lines if _filled(line[1])), HEAD_ROWS))


def read_grid(
    lines: Iterator[Line], request: Request, count: Callable[[], int], *, padded: bool
) -> Iterator[pd.DataFrame]:
    """`count` quickly gives the number of lines that hold anything.

    `padded` says that a row may leave out its empty last cells, as a worksheet's does.
    """
    lines = _without_blank_rows(lines, request)
    header, head = _split_header(lines, request)
    if not head:
        raise unreadable("there are no rows of data")
    if request.max_rows:
        request.check_rows(count() - (head[0][0] - 1))
    found = list(_name_columns(header, [cells for _, cells in head], request).items())
    width = found[-1][0] + 1
    columns = dict(found[at] for at in request.worth_reading([name for _, name in found]))
    rows = chain(head, lines)
    while chunk := list(islice(rows, request.chunk_rows(width))):
        fitted = [
            cells if len(cells) == width else _fit(number, cells, width, padded)
            for number, cells in chunk
        ]
        dtype = object if padded else pd.StringDtype("pyarrow")
        cells = list(zip(*fitted, strict=True))
        frame = pd.DataFrame(
            {name: pd.Series(cells[at], dtype=dtype) for at, name in columns.items()}
        )
        yield frame.set_axis([number for number, _ in chunk])


def _without_blank_rows(lines: Iterator[Line], request: Request) -> Iterator[Line]:
    width, emptied, last = 0, None, None
    for number, cells in lines:
        if not all(map(is_blank, cells)):
            if emptied and len(cells) == width:
                request.warn(f"rows with no values are left out, such as line {emptied}.")
            width, emptied, last = len(cells), None, (number, cells)
            yield number, cells
        elif cells and len(cells) == width:
            emptied = number
    if last and _TOTAL.fullmatch(str(last[1][min(_filled(last[1]))])):
        request.warn(
            f"line {last[0]} looks like a total, but is read as data. If it is, delete it."
        )


def _split_header(lines: Iterator[Line], request: Request) -> tuple[list[Any] | None, list[Line]]:
    """The header's cells, if there is one, and the first rows below it."""
    if told := request.dialect.header_row:
        number, cells = next((line for line in lines if line[0] >= told), (0, []))
        if number != told:
            raise unreadable("--header-row points here, but the line is empty", told)
        return cells, head_of(lines)
    head = head_of(lines)
    if told == 0 or not head:
        return None, head
    matches = [request.matches(cells) for _, cells in head]
    if max(matches) > 1:
        at = matches.index(max(matches))
    else:
        at = _first_full_row([cells for _, cells in head], matches)
    number, cells = head[at]
    if not matches[at] and _is_data(cells):
        request.warn(f"line {number} is read as data. If it names the columns, pass --header-row.")
        return None, head[at:]
    if at and not matches[at]:
        request.warn(f"line {number} is read as the header. If it isn't, pass --header-row.")
    return cells, head[at + 1 :] + head_of(lines)


def _first_full_row(rows: list[list[Any]], matches: list[int]) -> int:
    """Titles and notes above a table are narrower than it. An index column has no name."""
    filled = [_filled(cells) for cells in rows]
    used = sorted(set().union(*filled[-max(1, len(rows) // 2) :]))
    needed = set(used[1:] or used)
    full = next((at for at, row in enumerate(filled) if row >= needed), 0)
    if 1 in matches[: full + 1]:
        return max(at for at in range(full + 1) if matches[at])
    has_number = any(_NUMBER.fullmatch(str(cell)) for cell in rows[full])
    if full and has_number and 2 * len(filled[full - 1]) > len(used):
        return full - 1  # a header that leaves some column unnamed
    return full


def _filled(cells: Sequence[Any]) -> set[int]:
    return {at for at, cell in enumerate(cells) if not is_blank(cell)}


def _counts_from(start: int, cells: Sequence[Any]) -> bool:
    return [str(cell).strip() for cell in cells] == [str(start + at) for at in range(len(cells))]


def _is_data(cells: list[Any]) -> bool:
    present = [cell for cell in cells if not is_blank(cell)]
    return all(_NUMBER.fullmatch(str(cell)) for cell in present) and not _counts_from(0, present)


def _name_columns(
    header: list[Any] | None, rows: list[list[Any]], request: Request
) -> dict[int, str | int]:
    """The name of each position that belongs to the table."""
    if header is None:
        width = max(max(_filled(cells)) for cells in rows) + 1
        return dict(enumerate(request.positional_names(width)))
    numbered = len(rows) > 1 and _counts_from(1, [cells[0] for cells in rows])
    if numbered and all(len(cells) == len(header) + 1 == max(_filled(cells)) + 1 for cells in rows):
        header = [None, *header]  # R writes row numbers with no header cell above them
    given = {
        at: str(cell)
        for at, cell in enumerate(header)
        if cell in request.wanted or not (is_blank(cell) or _SAVED_INDEX.fullmatch(str(cell)))
    }
    if not given:
        raise unreadable("the header names no columns; pass --header-row")
    if _counts_from(0, list(given.values())) and not request.matches(given.values()):
        return dict(zip(given, request.positional_names(len(given)), strict=True))
    used = set().union(*map(_filled, rows))
    given |= {at: f"Unnamed: {at}" for at in used - given.keys() if min(given) < at < len(header)}
    positions = sorted(given)
    return dict(zip(positions, request.names([given[at] for at in positions]), strict=True))


def _fit(number: int, cells: list[Any], width: int, padded: bool) -> list[Any]:
    if len(cells) < width and padded:
        return cells + [None] * (width - len(cells))
    if len(cells) > width and all(map(is_blank, cells[width:])):
        return cells[:width]
    way_out = "" if padded else "Quote values that hold the separator, or pass --separator. "
    raise unreadable(
        f"the table has {width} columns, but this row has {len(cells)}. "
        f"{way_out}If the header is on another line, pass --header-row",
        number,
    )
