"""Importances: how much each feature matters over many rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json
from whyserve.results.differences import ByName, differences, rounding_of
from whyserve.results.kind import DatasetKind

if TYPE_CHECKING:
    from whyserve.core.batch import Batch
    from whyserve.model.method import Context, Importance
    from whyserve.results.answers import Answers


class FeatureImportance(BaseModel):
    feature: str
    output: str | None = Field(description="Null for the model as a whole.")
    importance: float
    stderr: float | None
    elements: list[Any] | None = None


class Importances(DatasetKind):
    section = "importances"
    entry = FeatureImportance
    in_every_result = True
    shows_values = False

    def answers(self, context: Context, batch: Batch, found: Importance) -> Answers:
        from whyserve.results.answers import Answers
        from whyserve.results.explanations.answers import require_finite

        require_finite(found.values)
        entries: list[Json] = [
            {
                "feature": name,
                "output": output,
                "importance": float(found.values[k, player]),
                "stderr": None if found.stderr is None else found.stderr[k, player],
            }
            for k, output in enumerate(found.outputs)
            for player, name in enumerate(context.players.names)
        ]
        entries.sort(key=lambda entry: -(abs if found.signed else float)(entry["importance"]))
        shared = {"details": found.details, "warnings": found.warnings}
        return Answers.of_notes([{"entries": entries}], shared)

    def top(self, entries: list[Json], count: int) -> list[Json]:
        kept, ranks = [], Counter[str | None]()
        for entry in entries:
            ranks[entry["output"]] += 1
            if ranks[entry["output"]] <= count:
                kept.append(entry)
        return kept

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        """Rounding may swap importances that are all but equal."""

        def named(entries: Sequence[Json]) -> ByName:
            return ByName(
                {e["feature"] + (f" for {e['output']}" if e["output"] else ""): e for e in entries}
            )

        tolerance = rounding_of([entry["importance"] for entry in now])
        return differences(self.section, named(saved), named(now), tolerance)
