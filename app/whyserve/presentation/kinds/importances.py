"""Importances as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.wording import Json, number, said
from whyserve.presentation.charts import charts_of
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import Listing, Presenter
from whyserve.presentation.wording import (
    with_error,
)

_COLUMNS = {"feature": str, "output": str, "importance": float, "stderr": float}


class ImportancesPresenter(Presenter):
    section = "importances"
    noun = "importance"

    def columns(self, result: Json) -> Columns:
        entries = result[self.section]
        if "drifted" in (details := result["details"]):
            notes = [
                {"psi": details["psi"][e["feature"]], "drifted": e["feature"] in details["drifted"]}
                for e in entries
            ]
            return columns_of(entries, _COLUMNS) | columns_of(
                notes, {"psi": float, "drifted": bool}
            )
        if "selected" not in result["details"]:
            return columns_of(entries, _COLUMNS)
        selected = set(result["details"]["selected"])
        marked = [entry | {"selected": entry["feature"] in selected} for entry in entries]
        return columns_of(marked, _COLUMNS | {"selected": bool})

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return charts_of(result)

    def listings(self, result: Json) -> Iterator[Listing]:
        if "drifted" in result["details"]:
            yield _drift_listing(result)
            return
        rows = [
            (e["feature"], e["output"] or "all", with_error(e["importance"], e["stderr"], ""))
            for e in result[self.section]
        ]
        yield Listing("Importances", ("Feature", "Output", "#Importance"), rows)


def _drift_listing(result: Json) -> Listing:
    details = result["details"]
    rows = [
        (
            entry["feature"],
            entry["output"],
            with_error(entry["importance"], entry["stderr"]),
            number(details["psi"][entry["feature"]], 2),
            said(entry["feature"] in details["drifted"]),
        )
        for entry in result["importances"]
    ]
    facts = {
        "Shift in the mean score": said(details["prediction_shift"]),
        "Rows": f"{details['rows']:,}",
    }
    return Listing("Drift", ("Feature", "Output", "#Shift", "#PSI", "Past chance"), rows, facts)
