"""What must be known of a worksheet before calamine loads it.

calamine holds every cell of the rectangle around a sheet's values, each with its own copy of its
text, so a tiny file can ask for gigabytes. It also reads a formula with no saved result as empty.
"""

from functools import lru_cache
from pathlib import Path
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from whyserve.core.errors import TooLarge
from whyserve.readers.limits import MIB, Allowance, too_large

MAX_SHEET_BYTES = 256 * MIB
MAX_OTHER_BYTES = 32 * MIB
MAX_RATIO = 100  # real workbooks shrink about tenfold
MAX_ROWS = 2**20  # Excel's own limit
CELL_BYTES = 32


def check_unpacked_size(path: Path) -> None:
    """Refuse a workbook that unpacks to too much, before calamine opens it."""
    with ZipFile(path) as archive:
        parts = archive.infolist()
        total = sum(part.file_size for part in parts)
        sheets = sum(part.file_size for part in parts if part.filename.startswith("xl/worksheets/"))
        limit = min(MAX_SHEET_BYTES, max(8 * MIB, MAX_RATIO * path.stat().st_size))
        if total > limit:
            raise too_large(limit)
        if total - sheets > MAX_OTHER_BYTES:
            raise too_large(MAX_OTHER_BYTES)
        if archive.testzip():  # unlike calamine, zipfile stops at the size that a part declares
            raise ValueError("a part of the workbook is damaged")


def check_sheet(path: Path, name: str) -> int | None:
    """Refuse a sheet that is too large. Return the line of the first formula with no result."""
    scan = _Scan()
    with ZipFile(path) as archive:
        parts = {part.lower().replace("\\", "/"): part for part in archive.namelist()}
        sheets, links = (
            ElementTree.fromstring(archive.read(parts[part]))
            for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        sheet = next(each for each in sheets.iterfind(".//{*}sheet") if each.get("name") == name)
        link = next(value for key, value in sheet.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        target = "xl/" + target.lower().lstrip("/").removeprefix("xl/")
        for part in filter(None, [parts.get("xl/sharedstrings.xml"), parts[target]]):
            with archive.open(part) as xml:
                scan.read(xml)
    size = CELL_BYTES * scan.height * scan.width + scan.text_size
    if scan.height > MAX_ROWS or size > Allowance(path).limit:
        raise TooLarge(
            f"sheet {name!r} spans {scan.height:,} rows and {scan.width:,} columns, and would take "
            f"{size // MIB:,} MB. Delete cells far from the table, pass --sheet, or save it as CSV"
        )
    return scan.unsaved_formula


class _Scan:
    """Measures the XML of a workbook's shared texts, and then that of one sheet."""

    def __init__(self) -> None:
        self.height = self.width = self.text_size = 0
        self.unsaved_formula: int | None = None
        self._shared_sizes: list[int] = []
        self._row = self._column = 0
        self._tag = self._type = ""
        self._formula_row: int | None = None  # of a formula whose result is still to come

    def read(self, xml: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, self._text
        parser.ParseFile(xml)
        self._start("c", {})

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        parent, tag = self._tag, tag.rpartition(":")[2]  # a formula comes first in its cell
        self._tag = tag
        if tag == "c":
            self.unsaved_formula = self.unsaved_formula or self._formula_row
            self._type, self._column = attributes.get("t", "n"), self._column + 1
            if place := attributes.get("r"):
                letters = place.rstrip("0123456789")
                self._row, self._column = int(place[len(letters) :]), _column_number(letters)
        elif tag in ("v", "is"):
            self.height, self.width = max(self.height, self._row), max(self.width, self._column)
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
        elif tag == "f" and parent == "c" and self._type == "n":
            self._formula_row = self._row
        elif tag == "si":
            self._shared_sizes.append(0)

    def _text(self, text: str) -> None:
        if self._tag == "v" and not text.isspace():
            self._formula_row = None
            if self._type == "s":
                self.text_size += self._shared_sizes[int(text)]
        elif self._tag == "t" and self._shared_sizes and not self._row:
            self._shared_sizes[-1] += len(text)


@lru_cache(2**14)
def _column_number(letters: str) -> int:
    """A column's number from its letters: A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters.upper()[:-9:-1]))
