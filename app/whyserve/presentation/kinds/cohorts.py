"""Cohorts as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.wording import Json, counted, number, said
from whyserve.presentation.charts.contrasts import cohort_map
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import CHARTED_ENTRIES, Listing, Presenter
from whyserve.presentation.wording import with_error
from whyserve.results.cohorts import with_rows

_COLUMNS = {
    "cohort": object,
    "rows": int,
    "feature": str,
    "output": str,
    "importance": float,
    "stderr": float,
    "mean": float,
}


class CohortsPresenter(Presenter):
    section = "cohorts"
    noun = "cohort"

    def columns(self, result: Json) -> Columns:
        lines = [
            {**entry, "cohort": cohort["value"]}
            for cohort in result[self.section]
            for entry in with_rows(cohort)
        ]
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        outputs = dict.fromkeys(entry["output"] for entry in result["importances"])
        return [cohort_map(result, output) for output in list(outputs)[:CHARTED_ENTRIES]]

    def listings(self, result: Json) -> Iterator[Listing]:
        for cohort in result[self.section]:
            rows = [
                (
                    e["feature"],
                    e["output"],
                    f"{e['rows']:,}",
                    with_error(e["importance"], e["stderr"], ""),
                    "" if e["mean"] is None else number(e["mean"], sign="+"),
                )
                for e in with_rows(cohort)
            ]
            column, size = result["request"]["group_by"], counted(cohort["rows"], "row")
            title = f"{column} = {said(cohort['value'])}: {size}"
            yield Listing(title, ("Feature", "Output", "#Rows", "#Mean size", "#Mean"), rows)
