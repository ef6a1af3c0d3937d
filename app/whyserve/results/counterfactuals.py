"""Counterfactuals: the changes that would give a row another answer."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, Field

from whyserve.results.kind import EntryKind, RowEntry


class Change(BaseModel):
    feature: str
    from_: Any = Field(alias="from")
    to: Any
    computed: bool = Field(False, description="Whether it only follows from other changes.")


class ChangePlan(BaseModel):
    changes: list[Change]
    prediction: float = Field(description="The model's own, for the changed row.")
    cost: float = Field(description="Σ|change| / scale, plus 1 for each category or filled value.")


class Counterfactual(RowEntry):
    prediction: float
    status: Literal["optimal", "found", "impossible", "not_found", "already"]
    goal: str = Field(description="The target, in words.")
    plans: list[ChangePlan]
    limits: list[Literal["max_changes", "mutable", "constraints", "actions", "ranges"]] = Field(
        [],
        description="With no plan: what is in the way. `ranges` if lifting the rest didn't help.",
    )
    changes_needed: int | None = Field(None, description="In a plan that was found without those.")


class Counterfactuals(EntryKind):
    section = "counterfactuals"
    entry = Counterfactual
