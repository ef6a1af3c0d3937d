"""Rules: conditions that a row meets, under which the model nearly always answers the same."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from whyserve.results.kind import EntryKind, RowEntry


class Condition(BaseModel):
    feature: str
    min: Any = Field(None, description="Inclusive, or null.")
    max: Any = None
    values: list[Any] | None = Field(None, description="In place of the bounds.")


class Rule(RowEntry):
    decision: str | None = Field(None, description="What the rule holds, if the model has one.")
    conditions: list[Condition]
    text: str
    precision: float = Field(
        description="The share of the stored rows under the rule that get the same answer. If no "
        "row is under it, `perturbed_precision`."
    )
    perturbed_precision: float | None = Field(
        None, description="The same share, of stored rows that were changed to obey the rule."
    )
    precision_low: float = Field(description="The lower of the two shares' 95% bounds.")
    rows: int | None = Field(None, description="How many stored rows obey the rule.")
    coverage: float = Field(description="The share of the stored rows that obey the rule.")
    reached: bool = Field(description="Whether `precision_low` is at least what was asked.")


class Rules(EntryKind):
    section = "rules"
    entry = Rule
