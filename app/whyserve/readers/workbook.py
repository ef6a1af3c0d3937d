"""Excel workbooks, which calamine reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any

from whyserve.core.heavy import pd
from whyserve.readers.grid import Grid, check_width, is_blank, read_grid
from whyserve.readers.request import ReadRequest, unreadable
from whyserve.readers.sheet_checks import check_sheet, check_unpacked_size


def read_workbook(request: ReadRequest) -> Iterator[pd.DataFrame]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    check_unpacked_size(request.path)
    with load_workbook(request.path) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        name = request.dialect.sheet
        if name is None:
            shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            fitness = {
                title: len(shown) == 1 or _fitness(_Sheet(book, title, request), request)
                for title in shown
            }
            best = [title for title in shown if fitness[title] == max(fitness.values())]
            if len(best) != 1:
                raise unreadable(f"the table could be on any of the sheets {best}; pass --sheet")
            name = best[0]
        elif name not in (titles := [sheet.name for sheet in sheets]):
            raise unreadable(f"there is no sheet {name!r}; --sheet takes one of {titles}")
        yield from read_grid(_Sheet(book, name, request), request)


class _Sheet(Grid[list[Any]]):
    def __init__(self, book: Any, name: str, request: ReadRequest) -> None:
        self._unsaved_formula = check_sheet(request.path, name)
        self._sheet = book.get_sheet_by_name(name, load_merged_cells=False)

    def rows(self) -> Iterator[tuple[int, list[Any] | None]]:
        if self._sheet.start:
            indent = [None] * self._sheet.start[1]
            rows = self._sheet.iter_rows(preserve_errors=True, empty_as_none=True)
            for number, row in enumerate(rows, start=1):
                if number == self._unsaved_formula:
                    break
                yield number, None if all(map(is_blank, row)) else indent + row
        if self._unsaved_formula:
            advice = "a formula has no saved result; open the file in a spreadsheet and save it"
            raise unreadable(advice, self._unsaved_formula)

    def cells(self, row: list[Any]) -> list[Any]:
        end = max(at for at, cell in enumerate(row) if cell is not None)
        return list(map(_value, row[: end + 1]))

    def frame(
        self, rows: Sequence[tuple[int, list[Any]]], width: int, kept: list[int]
    ) -> pd.DataFrame:
        for number, row in rows:
            if not all(map(is_blank, row[width:])):
                check_width(number, self.cells(row), width)
        return pd.DataFrame([[_value(row[at]) for at in kept] for _, row in rows], dtype=object)


def _value(cell: Any) -> Any:
    """A cell from calamine, with whole numbers as int, dates as datetime and errors as text."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < 1e16 else cell
    if type(cell) is date:
        return datetime(cell.year, cell.month, cell.day)
    return getattr(cell, "value", cell)


def _fitness(sheet: _Sheet, request: ReadRequest) -> tuple[int, bool, bool]:
    """A sheet's score: the wanted names in it, then whether it has a table, then anything."""
    rows = [cells for _, cells in sheet.head()]
    is_table = sum(len(cells) > 1 for cells in rows) > 1
    return max(map(request.matches, rows), default=0), is_table, bool(rows)
