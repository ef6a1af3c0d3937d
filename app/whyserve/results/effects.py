"""Effects: how the prediction responds to one column, or to two."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, number, said
from whyserve.results.differences import rounding_of, with_verbatim
from whyserve.results.kind import DatasetKind, Listing

if TYPE_CHECKING:
    from whyserve.core.batch import Batch
    from whyserve.model.method import Context
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.answers import Answers
    from whyserve.results.columns import Columns

_COLUMNS = {
    "feature": str,
    "value": object,
    "other_feature": str,
    "other_value": object,
    "output": str,
    "effect": float,
    "rows": int,
    "ice_row": int,
}
_CHARTED = {True: 60, False: 8}  # by whether the reader can choose among them


class Effect(BaseModel):
    features: list[str]
    output: str
    grid: list[Any] = Field(description="The points; for a surface, a list for each column.")
    values: list[Any] = Field(description="In the grid's shape.")
    counts: list[Any] = Field(description="How many rows are nearest to each point.")
    categorical: list[bool] = Field(description="For each column, whether its points are labels.")
    ice: list[Any] | None = Field(None, description="The first rows' own values.")


class Effects(DatasetKind):
    section = "effects"
    noun = "effect"
    entry = Effect

    def answers(self, context: Context, batch: Batch, found: Any) -> Answers:
        from whyserve.results.answers import Answers

        shared = {"details": {"rows": len(batch)}, "warnings": context.model.predictor.notices}
        return Answers.of_notes([{"entries": found}], shared)

    def top(self, entries: list[Json], count: int) -> list[Json]:
        return sorted(entries, key=_range, reverse=True)[:count]

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

        lines = []
        for entry in result[self.section]:
            names = dict(zip(("feature", "other_feature"), entry["features"], strict=False))
            for row, values in [(None, entry["values"]), *enumerate(entry.get("ice", ()))]:
                for point, effect, rows in _points(entry, values):
                    at = dict(zip(("value", "other_value"), point, strict=False))
                    lines.append(
                        names
                        | at
                        | {
                            "output": entry["output"],
                            "effect": effect,
                            "rows": rows,
                            "ice_row": row,
                        }
                    )
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts.effects import effect_chart

        widest = self.top(result[self.section], _CHARTED[dependences])
        return self.noting_the_rest(result, [effect_chart(result, entry) for entry in widest])

    def listings(self, result: Json) -> Iterator[Listing]:
        for entry in result[self.section]:
            rows = [
                (*map(said, at), number(value), f"{count:,}")
                for at, value, count in _points(entry, entry["values"])
            ]
            title = f"{' and '.join(entry['features'])}, for {entry['output']}"
            yield Listing(title, (*entry["features"], "#Effect", "#Rows"), rows)

    def comparable(self, entry: Json) -> Json:
        return with_verbatim(entry, "grid")

    def rounding(self, entry: Json) -> float:
        return rounding_of(entry["values"]) + 1e-7


def _flat(entry: Json, table: list[Any]) -> list[Any]:
    return table if len(entry["features"]) == 1 else [cell for line in table for cell in line]


def _points(entry: Json, values: list[Any]) -> Iterator[tuple[tuple[Any, ...], float, int]]:
    grids = entry["grid"] if len(entry["features"]) > 1 else [entry["grid"]]
    return zip(product(*grids), _flat(entry, values), _flat(entry, entry["counts"]), strict=True)


def _range(entry: Json) -> float:
    values = _flat(entry, entry["values"])
    return float(max(values) - min(values))
