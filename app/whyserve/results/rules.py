"""Rules: conditions that a row meets, under which the model nearly always answers the same."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.results.kind import EntryKind, RowEntry

if TYPE_CHECKING:
    pass


class Condition(BaseModel):
    feature: str
    min: Any = Field(None, description="Inclusive, or null.")
    max: Any = None
    values: list[Any] | None = Field(None, description="In place of the bounds.")


class Rule(RowEntry):
    decision: str | None = Field(None, description="What the rule holds, if the model has one.")
    conditions: list[Condition]
    text: str
    precision: float
    precision_low: float = Field(description="A 95% bound, from samples that the search never saw.")
    coverage: float = Field(description="The share of the stored rows that obey the rule.")
    reached: bool = Field(description="Whether `precision_low` is at least what was asked.")


class Rules(EntryKind):
    section = "rules"
    entry = Rule
