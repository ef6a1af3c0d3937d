"""openpyxl's streaming reader, without its search for each sheet's dimensions.

Many writers state them wrongly, and where one leaves them out, the search parses the whole sheet.
"""

from pathlib import Path
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._read_only import ReadOnlyWorksheet


class _Sheet(ReadOnlyWorksheet):
    def _get_size(self) -> None:
        pass

    def xml(self) -> IO[bytes]:
        return self._get_source()


class _Reader(ExcelReader):
    def read_worksheets(self) -> None:
        for entry, link in self.parser.find_sheets():
            if link.target not in self.valid_files:
                continue
            if "chartsheet" in link.Type:  # it has a place in the numbering of sheets
                self.read_chartsheet(entry, link)
                continue
            sheet = _Sheet(self.wb, entry.name, link.target, self.shared_strings)
            sheet.sheet_state = entry.state
            self.wb._sheets.append(sheet)


def open_workbook(path: Path, results: bool) -> Any:
    """`results` gives the saved values of formulas in place of their text."""
    reader = _Reader(path, read_only=True, data_only=results, keep_links=False)
    reader.read()
    return reader.wb
