"""Turn a file's texts into values, with what each column shows about the others."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from whyserve.core.heavy import pd
from whyserve.readers.request import Request, fold, unreadable
from whyserve.readers.survey import DATE_ORDERS, DECIMALS, LenientSurvey, Survey

_DATES = (*DATE_ORDERS, "ymd", "zoned")
_QUESTIONS = {
    DECIMALS: "could have a decimal mark or a thousands mark; pass --decimal . or --decimal ,",
    DATE_ORDERS: "could have the day or the month first; pass --date-order dmy or --date-order mdy",
}


class Meaning:
    """Surveys all the chunks of a file, and then converts any of them.

    `typed` says that the format has numbers and missing values of its own: its texts are texts.
    """

    def __init__(self, request: Request, chunks: Iterable[pd.DataFrame], *, typed: bool) -> None:
        self.request, self.typed = request, typed
        self.surveys: dict[Any, Survey] = {}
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
        for survey in self.surveys.values():
            if survey.chosen is None and (survey.column or survey.has_values or not typed):
                survey.chosen = next(iter(survey.parsers), None)
        parsed = [survey for survey in self.surveys.values() if survey.chosen and survey.has_values]
        self.markers = set().union(*(survey.markers for survey in parsed))
        self._warn_of_guesses()

    def convert(self, chunk: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for name, cells in chunk.reindex(columns=list(self.names)).items():
            if name in self.surveys and _may_hold_text(cells):
                columns[name] = self.surveys[name].convert(cells, self.markers)
            elif self.typed:
                columns[name] = cells.infer_objects()
            else:
                columns[name] = pd.Series(cells.astype(object).mask(cells == ""))
        frame = pd.DataFrame(columns, copy=False).infer_objects()
        frame.attrs = {"warnings": list(self.request.warnings), "total_rows": self.row_count}
        return frame

    def _observe(self, chunk: pd.DataFrame) -> None:
        self.row_count += len(chunk)
        for name, cells in chunk.items():
            if name not in self.names:
                self.names[name] = None
                self._start_survey(name)
            if name in self.surveys and _may_hold_text(cells):
                self.surveys[name].observe(cells)

    def _start_survey(self, name: Any) -> None:
        """Columns that the model doesn't have stay as they are, and can't cause an error."""
        schema, column = self.request.schema, self.expected.get(name)
        as_written = self.request.as_written
        if schema and schema.tensor_shape and name not in (*self.request.columns, *as_written):
            column = schema.columns[0]
        if column and column.kind == "image":
            return
        asked = schema is None or name in self.request.wanted
        if column or (asked and fold(name) not in self.verbatim and name not in as_written):
            kind = LenientSurvey if column and self.request.lenient else Survey
            self.surveys[name] = kind(name, column, self.request.dialect, self.typed)

    def _settle(self, family: tuple[str, str]) -> None:
        """A column that two spellings fit follows the columns that only one of them fits."""
        surveys = [survey for survey in self.surveys.values() if survey.has_values]
        fits = {survey: [name for name in family if name in survey.parsers] for survey in surveys}
        shown = {names[0] for names in fits.values() if len(names) == 1}
        for survey, names in fits.items():
            if len(names) < 2 or (cell := survey.ambiguous) is None:
                continue
            if len(shown) == 1:
                survey.chosen = next(iter(shown))
            elif family == DECIMALS and self.request.commas_separate and "," not in cell.text:
                survey.chosen = "."
            else:
                raise unreadable(f"{cell.text!r} {_QUESTIONS[family]}", cell.line, survey.name)

    def _warn_of_guesses(self) -> None:
        """Without a schema, nothing says whether a column was meant as text."""
        chosen = {survey.chosen for survey in self.surveys.values() if not survey.ambiguous}
        for name, survey in self.surveys.items():
            if survey.column is None and survey.has_values and survey.chosen in _DATES:
                self.request.warn(
                    f"column {name!r} is read as dates. If the model takes text there, pass --text."
                )
            if survey.column or self.typed:
                continue
            if survey.chosen == "," and "." in chosen and self.request.commas_separate:
                self.request.warn(
                    f"column {name!r} is read as numbers with a decimal comma. "
                    "If it holds text, pass --text."
                )
            if survey.chosen:
                continue
            if words := survey.markers - self.markers:
                self.request.warn(
                    f"{min(words)!r} in column {name!r} is read as text. "
                    f"If it means a missing value, pass --na {min(words)}."
                )
            if survey.misfit and survey.misfit[0] >= 0.5:
                cell = survey.misfit[1]
                self.request.warn(
                    f"column {name!r} is read as text because of {cell.text!r} on line "
                    f"{cell.line}. If that means a missing value, name it with --na."
                )


def _may_hold_text(cells: pd.Series[Any]) -> bool:
    return cells.dtype == object or isinstance(cells.dtype, pd.StringDtype)
