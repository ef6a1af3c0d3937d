"""Turn a file's texts into values, with what each column shows about the others."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from whyserve.core.heavy import pd
from whyserve.readers.column_parser import DATE_ORDERS, DECIMALS, ColumnParser, LenientColumnParser
from whyserve.readers.request import ReadRequest, fold, unreadable
from whyserve.readers.total_rows import TotalRows

_DATES = (*DATE_ORDERS, "ymd", "zoned")
_QUESTIONS = {
    DECIMALS: "could have a decimal mark or a thousands mark; pass --decimal . or --decimal ,",
    DATE_ORDERS: "could have the day or the month first; pass --date-order dmy or --date-order mdy",
}


class Converter:
    """Observes every chunk of a file to infer its spellings, and then converts each in turn.

    `typed` says that the format has numbers and missing values of its own: its texts are texts.
    """

    def __init__(
        self, request: ReadRequest, chunks: Iterable[pd.DataFrame], *, typed: bool
    ) -> None:
        self.request, self.typed = request, typed
        self.parsers: dict[Any, ColumnParser] = {}
        self.verbatim = set(map(fold, request.dialect.text))
        self.expected = {c.name: c for c in request.schema.columns} if request.schema else {}
        self.names: dict[Any, None] = {}
        self.row_count = 0
        for chunk in chunks:
            self._observe(chunk)
        if not self.names:
            raise unreadable("there are no rows of data")
        if absent := self.verbatim - set(map(fold, self.names)):
            raise unreadable("--text names it, but the file doesn't have it", column=min(absent))
        for family in _QUESTIONS:
            self._settle(family)
        for parser in self.parsers.values():
            if parser.chosen is None and (parser.column or parser.has_values or not typed):
                parser.chosen = next(iter(parser.spellings), None)
        parsed = [parser for parser in self.parsers.values() if parser.chosen and parser.has_values]
        self.markers = set().union(*(parser.markers for parser in parsed))
        self._warn_of_guesses()
        self._total_rows = TotalRows(request, self.row_count)

    def convert(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """The next chunk's values. `attrs["sums"]` has the positions of its rows of totals."""
        columns = {}
        for name, cells in chunk.reindex(columns=list(self.names)).items():
            if name in self.parsers and _may_hold_text(cells):
                columns[name] = self.parsers[name].convert(cells, self.markers)
            elif self.typed:
                columns[name] = cells.infer_objects()
            else:
                columns[name] = pd.Series(cells.astype(object).mask(cells == ""))
        frame = pd.DataFrame(columns, copy=False).infer_objects()
        frame.attrs = {"sums": self._total_rows.find(frame), "total_rows": self.row_count}
        frame.attrs["warnings"] = list(self.request.warnings)
        return frame

    def _observe(self, chunk: pd.DataFrame) -> None:
        self.row_count += len(chunk)
        for name, cells in chunk.items():
            if name not in self.names:
                self.names[name] = None
                self._add_parser(name)
            if name in self.parsers and _may_hold_text(cells):
                self.parsers[name].observe(cells)

    def _add_parser(self, name: Any) -> None:
        """Give a column a parser if it is wanted. The others stay as they are, and never fail."""
        schema, column = self.request.schema, self.expected.get(name)
        as_written = [*self.request.as_written, *self.request.only_kept]
        if schema and schema.tensor_shape and name not in (*self.request.columns, *as_written):
            column = schema.columns[0]
        if column and column.kind in ("image", "texts"):
            return
        asked = schema is None or name in self.request.wanted
        if column or (asked and fold(name) not in self.verbatim and name not in as_written):
            kind = LenientColumnParser if column and self.request.lenient else ColumnParser
            self.parsers[name] = kind(name, column, self.request.dialect, self.typed)

    def _settle(self, family: tuple[str, str]) -> None:
        """Choose between two spellings. A column that both fit follows the other columns."""
        parsers = [parser for parser in self.parsers.values() if parser.has_values]
        fits = {parser: [name for name in family if name in parser.spellings] for parser in parsers}
        shown = {names[0] for names in fits.values() if len(names) == 1}
        for parser, names in fits.items():
            if len(names) < 2 or (cell := parser.ambiguous) is None:
                continue
            if len(shown) == 1:
                parser.chosen = next(iter(shown))
            elif family == DECIMALS and self.request.commas_separate and "," not in cell.text:
                parser.chosen = "."
            else:
                raise unreadable(f"{cell.text!r} {_QUESTIONS[family]}", cell.line, parser.name)

    def _warn_of_guesses(self) -> None:
        """Warn of each column whose kind was a guess, since it has no schema."""
        chosen = {parser.chosen for parser in self.parsers.values() if not parser.ambiguous}
        for name, parser in self.parsers.items():
            if not self.expected and parser.has_values and parser.chosen in _DATES:
                self.request.warn(
                    f"column {name!r} is read as dates. If the model takes text there, pass --text."
                )
            if parser.column or self.typed:
                continue
            if parser.chosen == "," and "." in chosen and self.request.commas_separate:
                self.request.warn(
                    f"column {name!r} is read as numbers with a decimal comma. "
                    "If it holds text, pass --text."
                )
            if parser.chosen:
                continue
            if words := parser.markers - self.markers:
                self.request.warn(
                    f"{min(words)!r} in column {name!r} is read as text. "
                    f"If it means a missing value, pass --na {min(words)}."
                )
            if parser.misfit and parser.misfit[0] >= 0.5:
                cell = parser.misfit[1]
                self.request.warn(
                    f"column {name!r} is read as text because of {cell.text!r} on line "
                    f"{cell.line}. If that means a missing value, name it with --na."
                )


def _may_hold_text(cells: pd.Series[Any]) -> bool:
    return cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)
