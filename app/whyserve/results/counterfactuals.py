"""Counterfactuals: the changes that would give a row another answer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from whyserve.results.kind import EntryKind, RowEntry

if TYPE_CHECKING:
    pass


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
    entry = Counterfactual
