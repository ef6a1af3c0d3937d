"""Disparities between groups, and performance: metrics with their intervals."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json
from whyserve.results.differences import ByName, differences, rounding_of
from whyserve.results.kind import DatasetKind

if TYPE_CHECKING:
    from whyserve.core.batch import Batch
    from whyserve.model.method import Context, Measured
    from whyserve.results.answers import Answers


class Interval(BaseModel):
    """A figure with its 95% interval. Null where the rows don't define it."""

    value: float | None
    low: float | None
    high: float | None


class Driver(BaseModel):
    feature: str
    shift: float = Field(description="The group's mean attribution, less the reference's.")
    stderr: float | None


class Disparity(BaseModel):
    attribute: str
    value: Any
    rows: int
    is_reference: bool
    is_small: bool = Field(description="Whether it has too few rows for its figures to say much.")
    metrics: dict[str, Interval]
    prediction_gap: float | None = Field(description="Its mean prediction, less the reference's.")
    drivers: list[Driver] = Field(description="They add up to `prediction_gap`.")
    rest: float | None = Field(None, description="The sum of the drivers that `top_k` left out.")


class Slice(BaseModel):
    by: str | None = Field(description="`period`, `version` or a column; null for all the rows.")
    value: Any = Field(description="A period's start, a version's number or a cohort's value.")
    rows: int
    queries: int | None = Field(None, description="A ranker's: those with an order to judge.")
    is_small: bool
    metrics: dict[str, Interval]


class _Measured(DatasetKind):
    def answers(self, context: Context, batch: Batch, found: Measured) -> Answers:
        from whyserve.results.answers import Answers

        shared = {"details": found.details, "warnings": found.warnings}
        return Answers.of_notes([{"entries": found.entries}], shared)

    def rounding(self, entry: Json) -> float:
        return rounding_of([each["value"] for each in entry["metrics"].values()])


class Disparities(_Measured):
    section = "disparities"
    entry = Disparity

    def top(self, entries: list[Json], count: int) -> list[Json]:
        return [
            {
                **entry,
                "drivers": entry["drivers"][:count],
                "rest": sum(driver["shift"] for driver in entry["drivers"][count:]) + 0.0,
            }
            for entry in entries
        ]

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        """Rounding may swap drivers that are all but equal."""

        def named(entries: Sequence[Json]) -> list[Json]:
            return [
                {**e, "drivers": ByName({d["feature"]: d for d in e["drivers"]})} for e in entries
            ]

        sizes = [1.0, *(driver["shift"] for entry in now for driver in entry["drivers"])]
        return differences(self.section, named(saved), named(now), rounding_of(sizes))


class PerformanceSlices(_Measured):
    section = "performance"
    entry = Slice
