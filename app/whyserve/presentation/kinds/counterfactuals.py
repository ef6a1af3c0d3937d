"""Counterfactuals as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.wording import Json, number
from whyserve.presentation.charts.answers import plan_bars
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import CHARTED_ENTRIES, Listing, Presenter
from whyserve.presentation.wording import (
    changes_said,
    prediction_said,
    row_name,
    status_said,
    units_name,
)

_COLUMNS = {
    "instance": int,
    "output": str,
    "status": str,
    "prediction": float,
    "plan": int,
    "feature": str,
    "from": object,
    "to": object,
    "plan_prediction": float,
    "cost": float,
    "computed": bool,
    "limits": str,
}


class CounterfactualsPresenter(Presenter):
    section = "counterfactuals"
    noun = "counterfactual"

    def columns(self, result: Json) -> Columns:
        return columns_of(
            [line for entry in result[self.section] for line in _lines(entry)], _COLUMNS
        )

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return self.noting_the_rest(
            result, [plan_bars(result, e) for e in result[self.section][:CHARTED_ENTRIES]]
        )

    def listings(self, result: Json) -> Iterator[Listing]:
        for entry in result[self.section]:
            rows = [
                (changes_said(p), prediction_said(result, p["prediction"]), number(p["cost"], 3))
                for p in entry["plans"]
            ]
            facts = {f"Prediction for {entry['output']}": number(entry["prediction"])}
            facts |= {"Decision": entry["decision"]} if entry.get("decision") else {}
            yield Listing(
                row_name(entry),
                ("Changes", "#Prediction", "#Cost"),
                rows,
                facts,
                status_said(result, entry),
                _guide(result) if rows else (),
            )


def _guide(result: Json) -> tuple[str, ...]:
    return (
        f"A plan's prediction is the model's own, in {units_name(result)}, after all its changes.",
        "The cost says how large a plan is. A number adds its change, divided by that column's "
        "usual spread in the stored sample. A changed category or a filled value adds 1.",
        "A plan describes the model. It promises nothing of what such a change does in the world.",
    )


def _lines(entry: Json) -> list[Json]:
    """One for each change; and one for a row with no plan, which must not go missing."""
    return [
        {
            **entry,
            **change,
            "plan": rank,
            "plan_prediction": plan["prediction"],
            "cost": plan["cost"],
            "limits": None,
        }
        for rank, plan in enumerate(entry["plans"], 1)
        for change in plan["changes"]
    ] or [{**entry, "limits": ", ".join(entry.get("limits", ())) or None}]
