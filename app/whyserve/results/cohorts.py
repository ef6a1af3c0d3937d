"""Cohorts: the importances among the rows that share a value of one column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from whyserve.core.wording import Json, counted, said, with_error
from whyserve.results.differences import differences
from whyserve.results.importances import FeatureImportance, Importances
from whyserve.results.kind import CHARTED_ENTRIES, Listing, ResultKind

if TYPE_CHECKING:
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.columns import Columns

_COLUMNS = {
    "cohort": object,
    "rows": int,
    "feature": str,
    "output": str,
    "importance": float,
    "stderr": float,
}


class Cohort(BaseModel):
    value: Any
    rows: int
    importances: list[FeatureImportance]


class Cohorts(ResultKind):
    section = "cohorts"
    noun = "cohort"
    entry = Cohort

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

        lines = [
            entry | {"cohort": cohort["value"], "rows": cohort["rows"]}
            for cohort in result[self.section]
            for entry in cohort["importances"]
        ]
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts.contrasts import cohort_map

        outputs = dict.fromkeys(entry["output"] for entry in result["importances"])
        return [cohort_map(result, output) for output in list(outputs)[:CHARTED_ENTRIES]]

    def listings(self, result: Json) -> Iterator[Listing]:
        for cohort in result[self.section]:
            rows = [
                (e["feature"], e["output"], with_error(e["importance"], e["stderr"], ""))
                for e in cohort["importances"]
            ]
            column, size = result["request"]["group_by"], counted(cohort["rows"], "row")
            title = f"{column} = {said(cohort['value'])}: {size}"
            yield Listing(title, ("Feature", "Output", "#Mean size"), rows)

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        sizes = [[[cohort["value"], cohort["rows"]] for cohort in each] for each in (saved, now)]
        yield from differences(self.section, sizes[0], sizes[1], 0)
        for before, after in zip(saved, now, strict=False):
            found = Importances().differences(before["importances"], after["importances"])
            yield from (f"cohort {said(before['value'])}, {text}" for text in found)
