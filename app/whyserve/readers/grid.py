"""Find the table in the rows of a CSV file or a worksheet."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any, Generic, TypeVar

from whyserve.core.heavy import pd
from whyserve.readers.request import ReadRequest, unreadable

Row = TypeVar("Row")
Line = tuple[int, list[Any]]  # a row's number in the file, and its cells

HEAD_ROWS = 50
_NUMBER = re.compile(r"\s*([-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|nan|NaN|NA)\s*")
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?")


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


class Grid(ABC, Generic[Row]):
    """A file's rows, each kept in the form that is cheapest for its reader."""

    @abstractmethod
    def rows(self) -> Iterator[tuple[int, Row | None]]:
        """Each row with its line number, from the top. One whose cells are all blank is None."""

    @abstractmethod
    def cells(self, row: Row) -> list[Any]:
        """One row's cells. This may be slow, and serves only to find the table."""

    @abstractmethod
    def frame(self, rows: Sequence[tuple[int, Row]], width: int, kept: list[int]) -> pd.DataFrame:
        """The columns at the positions `kept`, of rows that must be `width` cells wide."""

    def head(self, start: int = 1) -> list[Line]:
        """The first rows that have a value, from line `start` on."""
        rows = ((n, self.cells(row)) for n, row in self.rows() if row and n >= start)
        return list(islice(rows, HEAD_ROWS))


def read_grid(grid: Grid[Row], request: ReadRequest) -> Iterator[pd.DataFrame]:
    header, head = _split_header(grid, request)
    if not head:
        names = request.names([str(cell) for cell in header or ()])
        if not (request.rows and request.schema and request.schema.read_names.issubset(names)):
            raise unreadable("there are no rows of data")
        yield pd.DataFrame(columns=names)
        return
    start = head[0][0]
    if request.max_rows:
        counted = (n for n, row in grid.rows() if row and n >= start)
        request.check_rows(sum(1 for _ in islice(counted, request.max_rows + 1)))
    found = list(_name_columns(header, [cells for _, cells in head], request).items())
    width = found[-1][0] + 1
    columns = dict(found[at] for at in request.worth_reading([name for _, name in found]))
    rows = _data_rows(grid, start, request)
    while chunk := list(islice(rows, request.chunk_rows(width))):
        frame = grid.frame(chunk, width, list(columns))
        yield frame.set_axis(list(columns.values()), axis=1).set_axis([n for n, _ in chunk])


def _data_rows(grid: Grid[Row], start: int, request: ReadRequest) -> Iterator[tuple[int, Row]]:
    """The rows that have a value, from line `start` on. Gaps among them are warned of."""
    gap = None
    for number, row in dropwhile(lambda line: line[0] < start, grid.rows()):
        if row is None:
            gap = gap or number
            continue
        if gap:
            request.warn(f"rows with no values are left out, such as line {gap}.")
        yield number, row


def _split_header(grid: Grid[Row], request: ReadRequest) -> tuple[list[Any] | None, list[Line]]:
    """The header's cells, if there is one, and the first rows below it."""
    told = request.dialect.header_row
    head = grid.head(told or 1)
    if told and (not head or head[0][0] != told):
        raise unreadable("--header-row points here, but the line is empty", told)
    if told:
        return head[0][1], grid.head(told + 1)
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
    return cells, head[at + 1 :] + grid.head(head[-1][0] + 1)


def _first_full_row(rows: list[list[Any]], matches: list[int]) -> int:
    """The index of the likely header: the first row as wide as the table, unlike a title."""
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
    header: list[Any] | None, rows: list[list[Any]], request: ReadRequest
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


def check_width(number: int, cells: list[Any], width: int, advice: str = "") -> None:
    """Refuse a row that is short of the table's `width`, or has a value past it."""
    if len(cells) < width or not all(map(is_blank, cells[width:])):
        raise unreadable(
            f"the table has {width} columns, but this row has {len(cells)}. "
            f"{advice}If the header is on another line, pass --header-row",
            number,
        )
