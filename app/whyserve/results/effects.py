"""Effects: how the prediction responds to one column, or to two."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, quoted
from whyserve.results.differences import rounding_of, with_verbatim
from whyserve.results.kind import DatasetKind

if TYPE_CHECKING:
    from whyserve.core.batch import Batch
    from whyserve.model.method import Context
    from whyserve.results.answers import Answers


class Effect(BaseModel):
    features: list[str]
    output: str
    grid: list[Any] = Field(description="The points; for a surface, a list for each column.")
    values: list[Any] = Field(description="In the grid's shape.")
    counts: list[Any] = Field(description="How many rows are nearest to each point.")
    categorical: list[bool] = Field(description="For each column, whether its points are labels.")
    omitted: list[int] = Field([], description="For each column, the categories with no point.")
    ice: list[Any] | None = Field(None, description="The first rows' own values.")


class Effects(DatasetKind):
    section = "effects"
    entry = Effect

    def answers(self, context: Context, batch: Batch, found: Any) -> Answers:
        from whyserve.results.answers import Answers

        warnings = [*context.model.predictor.notices, *filter(None, map(omitted_said, found))]
        shared = {"details": {"rows": len(batch)}, "warnings": warnings}
        return Answers.of_notes([{"entries": found}], shared)

    def top(self, entries: list[Json], count: int) -> list[Json]:
        return sorted(entries, key=_range, reverse=True)[:count]

    def comparable(self, entry: Json) -> Json:
        return with_verbatim(entry, "grid")

    def rounding(self, entry: Json) -> float:
        return rounding_of(entry["values"]) + 1e-7


def flattened(entry: Json, table: list[Any]) -> list[Any]:
    """An effect's values or counts as one list, which for a surface goes row by row."""
    return table if len(entry["features"]) == 1 else [cell for line in table for cell in line]


def omitted_said(entry: Json) -> str:
    """Which categories an effect leaves out, in words; empty if none."""
    counts = zip(entry["features"], entry.get("omitted", ()), strict=False)
    return " ".join(
        f"The categories of {quoted(name)} with the weakest effects are left out: {count:,} more."
        for name, count in counts
        if count
    )


def _range(entry: Json) -> float:
    values = flattened(entry, entry["values"])
    return float(max(values) - min(values))
