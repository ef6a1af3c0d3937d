"""Changes: what another version does with the same rows."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json
from whyserve.results.differences import ByName, rounding_of, with_verbatim
from whyserve.results.kind import ResultKind


class Shift(BaseModel):
    feature: str
    value: Any
    shift: float = Field(description="The second version's attribution, less the first's.")
    stderr: float | None


class VersionChange(BaseModel):
    instance: int
    id: int | str | None = None
    output: str
    predictions: tuple[float, float]
    decisions: tuple[str, str] | None = Field(description="Without a decision, the classes.")
    changed: bool
    base_shift: float = Field(description="With `shifts` and `rest`, the change in prediction.")
    shifts: list[Shift]
    rest: float
    warnings: list[str] | None = None


class Changes(ResultKind):
    section = "changes"
    entry = VersionChange

    def comparable(self, entry: Json) -> Json:
        return {
            **super().comparable(entry),
            "shifts": ByName({s["feature"]: with_verbatim(s, "value") for s in entry["shifts"]}),
        }

    def rounding(self, entry: Json) -> float:
        return 2 * rounding_of(
            [entry["predictions"], [shift["shift"] for shift in entry["shifts"]]]
        )
