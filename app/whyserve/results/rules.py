"""Rules: conditions that a row meets, under which the model nearly always answers the same."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, row_name
from whyserve.results.kind import CHARTED_ENTRIES, EntryKind, Listing, RowEntry

if TYPE_CHECKING:
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.columns import Columns

_COLUMNS = {
    "instance": int,
    "output": str,
    "decision": str,
    "text": str,
    "precision": float,
    "precision_low": float,
    "coverage": float,
    "reached": bool,
}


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
    noun = "rule"
    entry = Rule

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

        return columns_of(result[self.section], _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts.answers import rule_bars

        return self.noting_the_rest(
            result, [*map(rule_bars, result[self.section][:CHARTED_ENTRIES])]
        )

    def listings(self, result: Json) -> Iterator[Listing]:
        for entry in result[self.section]:
            facts = {
                "If": entry["text"],
                "Then": entry.get("decision") or entry["output"],
                "Precision": f"{entry['precision']:.1%}, and at least {entry['precision_low']:.1%}",
                "Coverage": f"{entry['coverage']:.1%}",
            }
            note = "It doesn't reach the precision that was asked." * (not entry["reached"])
            yield Listing(row_name(entry), facts=facts, note=note)
