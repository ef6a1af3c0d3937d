"""Work out what one column's texts mean, from all of them.

A column starts with every spelling that it might use. Each text rules out those that can't
read it, so the outcome doesn't depend on how the file is cut into chunks.
"""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.cached import cached_property
from whyserve.core.columns import Column
from whyserve.core.heavy import pd
from whyserve.readers import spellings
from whyserve.readers.dialect import Dialect
from whyserve.readers.request import fold, unreadable
from whyserve.readers.spellings import Parser
from whyserve.readers.total_rows import LABEL

DECIMALS = (".", ",")
DATE_ORDERS = ("dmy", "mdy")
MARKERS = frozenset(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"]
)
MAX_KNOWN_TEXTS = 10_000
_SPACES = re.compile(r"[\s\u200b\ufeff]+")


@dataclass(frozen=True)
class Cell:
    line: int
    text: str

    @classmethod
    def first(cls, texts: pd.Series[str]) -> Cell:
        return cls(texts.index[0], texts.iloc[0][:60])


class ColumnParser:
    """Infers and parses one column. `column` is what the schema expects, if there is one."""

    def __init__(self, name: Any, column: Column | None, dialect: Dialect, typed: bool) -> None:
        self.name, self.column, self.typed = name, column, typed
        self.missing = {"", *dialect.na}
        self.is_verbatim = typed or fold(name) in map(fold, dialect.text)
        self.spellings = _candidates(column, dialect, typed)
        self.chosen: str | None = None
        self.has_values = False
        self.markers: set[str] = set()  # the words for a missing value that occur here
        self.known: set[str] = set()
        self.ambiguous: Cell | None = None  # a text that two spellings read differently
        self.misfit: tuple[float, Cell] | None = None  # where the likeliest spelling failed

    def observe(self, cells: pd.Series[Any]) -> None:
        verbatim = _texts(cells).drop_duplicates()
        texts = verbatim.str.strip()
        self.markers |= set(texts[texts.isin(MARKERS - self.missing)])
        if self.column is None:
            self.known.update(verbatim.iloc[: MAX_KNOWN_TEXTS - len(self.known)])
        texts = texts[~texts.isin(MARKERS | self.missing)]
        if texts.empty:
            return
        self.has_values = True
        if self.column is None and texts.str.fullmatch(r"0\d+").any():
            self.spellings, self.misfit = {}, None  # codes such as 007
        if self.spellings:
            self._rule_out(texts)

    def _rule_out(self, texts: pd.Series[str]) -> None:
        readings = {name: parse(texts) for name, parse in self.spellings.items()}
        fitting = [values for values in readings.values() if values.notna().all()]
        self.spellings = {k: v for k, v in self.spellings.items() if readings[k].notna().all()}
        if not fitting:
            read = max((values.notna() for values in readings.values()), key=np.count_nonzero)
            self.misfit = (read.mean(), Cell.first(texts[~read]))
            if self.column:
                line, text = self.misfit[1].line, self.misfit[1].text
                message = f"{text!r} is not {_EXPECTED[self.column.kind]}"
                if re.fullmatch(LABEL, text):
                    message = f"{text!r} looks like the label of a row of totals; delete that row"
                raise unreadable(message, line, self.name)
        elif self.ambiguous is None and (differs := fitting[0] != fitting[-1]).any():
            self.ambiguous = Cell.first(texts[differs])

    def convert(self, cells: pd.Series[Any], markers: set[str]) -> pd.Series[Any]:
        """The cells' values. `markers` are the words that this file uses for a missing value."""
        if self.column and self.column.kind == "text" and cells.dtype == object:
            cells = pd.Series(map(_written, cells.tolist()), cells.index, object)
        texts = _texts(cells)
        if self.chosen is None:
            values = self._as_text(texts, markers)
        else:
            texts = texts.str.strip()
            values = self.spellings[self.chosen](texts[~texts.isin(MARKERS | self.missing)])
        if cells.dtype != object or len(texts) == cells.count():
            return values.reindex(cells.index)
        merged = cells.where(cells.notna(), np.nan)
        merged[texts.index] = values.astype(object).reindex(texts.index)
        return merged.infer_objects()

    def _as_text(self, texts: pd.Series[str], markers: set[str]) -> pd.Series[Any]:
        """Texts, each as the one known text that it stands for, if there is one."""
        known, tidied, folded = self._vocabulary
        missing = self.missing if self.column and self.typed else self.missing | markers

        def meaning(text: str) -> str | float:
            if text in known:
                return text
            meant = tidied.get(tidy := _tidy(text))
            if meant in known and (tidy or self.typed):
                return str(meant)
            if tidy in missing:
                return text if self.typed and not tidy else np.nan
            meant = meant or folded.get(_folded(text))
            is_marker = self.column and not self.typed and tidy in MARKERS
            return meant or (np.nan if is_marker else text)

        positions, distinct = texts.factorize()
        meanings = np.array([meaning(str(text)) for text in distinct.tolist()], dtype=np.object_)
        return pd.Series(meanings[positions], index=texts.index)

    @cached_property
    def _vocabulary(self) -> tuple[set[str], dict[str, str], dict[str, str]]:
        """The model's categories; known texts by their tidy form; and by their folded one.

        People type `dream` for `Dream`. A program's `dream` is what the model would have got,
        and in a column of ids or free text it may well be another value.
        """
        if self.column is None:
            return set(), {text: text for text in self.known}, {}
        known = set(self.column.categories or ()) - (set() if self.typed else {""})
        is_closed = not (self.is_verbatim or self.column.open_ended or self.column.free_text)
        return known, _by_form(known, _tidy), _by_form(known, _folded) if is_closed else {}


class LenientColumnParser(ColumnParser):
    """Takes the spellings that read most cells. The cells that they can't read stay texts."""

    def __init__(self, name: Any, column: Column | None, dialect: Dialect, typed: bool) -> None:
        super().__init__(name, column, dialect, typed)
        self._candidates = self.spellings
        self._misfits = dict.fromkeys(self.spellings, 0)

    def observe(self, cells: pd.Series[Any]) -> None:
        self._counts = _texts(cells).str.strip().value_counts()
        super().observe(cells)

    def _rule_out(self, texts: pd.Series[str]) -> None:
        texts = texts.drop_duplicates()
        readings = {name: parse(texts) for name, parse in self._candidates.items()}
        for name, values in readings.items():
            self._misfits[name] += int(self._counts[texts[values.isna()].tolist()].sum())
        fewest = min(self._misfits.values())
        self.spellings = {k: v for k, v in self._candidates.items() if self._misfits[k] == fewest}
        for family in (DECIMALS, DATE_ORDERS):
            if self.ambiguous is None and readings.keys() >= set(family):
                first, second = (readings[name] for name in family)
                if (differs := first.notna() & second.notna() & (first != second)).any():
                    self.ambiguous = Cell.first(texts[differs])

    def convert(self, cells: pd.Series[Any], markers: set[str]) -> pd.Series[Any]:
        values, texts = super().convert(cells, markers), _texts(cells).str.strip()
        unread = texts[values[texts.index].isna() & ~texts.isin(MARKERS | self.missing)]
        if self.chosen is None or unread.empty:
            return values
        values = values.astype(object)
        values[unread.index] = unread.astype(object)
        return values


_NUMBER = (
    "a number like the others. Leave a missing value empty, or name its marker with --na; "
    "--decimal sets the decimal mark"
)
_EXPECTED = {
    "number": _NUMBER,
    "integer": _NUMBER,
    "tensor": _NUMBER,
    "boolean": "true or false",
    "datetime": "a date like the others. Write it as 2024-03-31, or pass --date-order",
}


def _candidates(column: Column | None, dialect: Dialect, typed: bool) -> dict[str, Parser]:
    """The spellings that a column might use, by name. A typed format leaves only dates."""
    expected = column is not None
    decimals: Iterable[str] = [dialect.decimal] if dialect.decimal else DECIMALS
    orders: Iterable[str] = [dialect.date_order] if dialect.date_order else DATE_ORDERS
    booleans: dict[str, Parser] = {"boolean": partial(spellings.booleans, expected=expected)}
    numbers: dict[str, Parser] = {m: partial(spellings.numbers, decimal=m) for m in decimals}
    dates: dict[str, Parser] = {
        order: partial(spellings.dates, order=order, expected=expected or bool(dialect.date_order))
        for order in orders
    }
    dates["zoned"] = spellings.zoned_dates
    if column is None:
        return dates if typed else numbers | booleans | dates
    by_kind: dict[str, dict[str, Parser]] = {"text": {}, "boolean": booleans, "datetime": dates}
    return by_kind.get(column.kind, numbers)


def _texts(cells: pd.Series[Any]) -> pd.Series[str]:
    if cells.dtype == object:
        cells = cells[np.array([type(cell) is str for cell in cells.tolist()], dtype=bool)]
    return cells.dropna().astype(pd.StringDtype("pyarrow"))


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _folded(text: str) -> str:
    """A text without its case, its spaces, and the width and coding of its letters."""
    return _SPACES.sub("", unicodedata.normalize("NFKC", text).casefold())


def _by_form(texts: set[str], form: Callable[[str], str]) -> dict[str, str]:
    """The texts that are alone in having their form."""
    counts = Counter(map(form, texts))
    return {form(text): text for text in texts if counts[form(text)] == 1}


def _written(cell: Any) -> Any:
    """A number as the text that was typed: spreadsheets store a code such as 60601 as one."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell) if isinstance(cell, int | float) and cell == cell else cell
