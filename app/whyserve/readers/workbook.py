"""Excel workbooks."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from typing import Any

from whyserve.core.heavy import pd
from whyserve.readers.counting import worksheet_rows
from whyserve.readers.grid import Line, head_of, read_grid
from whyserve.readers.limits import MIB, Allowance, too_large
from whyserve.readers.request import Request, unreadable

# openpyxl streams worksheets, slowly, and holds every other part in memory several times over.
MAX_SHEET_BYTES = 256 * MIB
MAX_OTHER_BYTES = 32 * MIB
MAX_RATIO = 100  # real workbooks shrink about tenfold
MAX_ROWS = 2**20  # Excel's own limit
CELL_BYTES = 32


def read_workbook(request: Request) -> Iterator[pd.DataFrame]:
    _check_size(request.path)
    allowance = Allowance(request.path)
    with ExitStack() as stack:

        @cache
        def book(*, results: bool) -> Any:
            from whyserve.readers.sheets import open_workbook

            with warnings.catch_warnings(action="ignore"):  # about styles, which aren't read
                loaded = open_workbook(request.path, results)
            return stack.enter_context(closing(loaded))

        def rows(name: str, results: bool) -> Iterator[tuple[int, Any]]:
            yield from enumerate(book(results=results)[name].iter_rows(), start=1)

        def count() -> int:
            with book(results=False)[name].xml() as xml:
                return worksheet_rows(xml)

        def lines(name: str) -> Iterator[Line]:
            return _lines(rows(name, False), rows(name, True), allowance)

        sheets = book(results=False).worksheets
        name = request.dialect.sheet
        if name is None:
            shown = [sheet.title for sheet in sheets if sheet.sheet_state == "visible"]
            name = _sheet_with_the_table({title: lines(title) for title in shown}, request)
        elif name not in (titles := [sheet.title for sheet in sheets]):
            raise unreadable(f"there is no sheet {name!r}; --sheet takes one of {titles}")
        yield from read_grid(lines(name), request, count, padded=True)


def _check_size(path: Path) -> None:
    """zipfile never unpacks more than an entry declares, so the sizes can be trusted."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    total = sum(part.file_size for part in parts)
    sheets = sum(part.file_size for part in parts if part.filename.startswith("xl/worksheets/"))
    limit = min(MAX_SHEET_BYTES, max(8 * MIB, MAX_RATIO * path.stat().st_size))
    if total > limit:
        raise too_large(limit)
    if total - sheets > MAX_OTHER_BYTES:
        raise too_large(MAX_OTHER_BYTES)


def _lines(
    rows: Iterator[tuple[int, Any]], results: Iterator[tuple[int, Any]], allowance: Allowance
) -> Iterator[Line]:
    """`results` has the same rows with formulas' values. It is read only if there are any."""
    for number, cells in rows:
        if number > MAX_ROWS:
            raise unreadable(f"a worksheet has at most {MAX_ROWS:,} rows")
        if formulas := [at for at, cell in enumerate(cells) if cell.data_type == "f"]:
            cells = next(row for at, row in results if at == number)
            if any(cells[at].value is None and cells[at].data_type == "n" for at in formulas):
                raise unreadable(
                    "a formula has no saved result; open the file in a spreadsheet and save it",
                    number,
                )
        values = [cell.value for cell in cells]
        texts = sum(len(value) for value in values if isinstance(value, str))
        allowance.spend(CELL_BYTES * len(values) + texts)
        yield number, values


def _sheet_with_the_table(sheets: dict[str, Iterator[Line]], request: Request) -> str:
    if len(sheets) == 1:
        return next(iter(sheets))
    fitness = {}
    for name, lines in sheets.items():
        rows = [cells for _, cells in head_of(lines)]
        is_table = sum(len(cells) > 1 for cells in rows) > 1
        fitness[name] = (max(map(request.matches, rows), default=0), is_table, bool(rows))
    best = [name for name in sheets if fitness[name] == max(fitness.values())]
    if len(best) != 1:
        raise unreadable(f"the table could be on any of the sheets {best}; pass --sheet")
    return best[0]
