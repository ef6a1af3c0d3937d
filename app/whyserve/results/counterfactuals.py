"""Counterfactuals: the changes that would give a row another answer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, changes_said, number, row_name, status_said
from whyserve.results.kind import CHARTED_ENTRIES, EntryKind, Listing, RowEntry

if TYPE_CHECKING:
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.columns import Columns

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
}


class Change(BaseModel):
    feature: str
    from_: Any = Field(alias="from")
    to: Any


class ChangePlan(BaseModel):
    changes: list[Change]
    prediction: float = Field(description="The model's own, for the changed row.")
    cost: float = Field(description="Σ|change| / scale, plus 1 for each category or filled value.")


class Counterfactual(RowEntry):
    prediction: float
    status: Literal["optimal", "found", "impossible", "not_found", "already"]
    goal: str = Field(description="The target, in words.")
    plans: list[ChangePlan]


class Counterfactuals(EntryKind):
    section = "counterfactuals"
    noun = "counterfactual"
    entry = Counterfactual

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

        return columns_of(
            [line for entry in result[self.section] for line in _lines(entry)], _COLUMNS
        )

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts.answers import plan_bars

        return self.noting_the_rest(
            result, [plan_bars(result, e) for e in result[self.section][:CHARTED_ENTRIES]]
        )

    def listings(self, result: Json) -> Iterator[Listing]:
        for entry in result[self.section]:
            rows = [
                (changes_said(p), number(p["prediction"]), number(p["cost"], 3))
                for p in entry["plans"]
            ]
            facts = {f"Prediction for {entry['output']}": number(entry["prediction"])}
            yield Listing(
                row_name(entry),
                ("Changes", "#Prediction", "#Cost"),
                rows,
                facts,
                status_said(entry),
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
        }
        for rank, plan in enumerate(entry["plans"], 1)
        for change in plan["changes"]
    ] or [entry]
