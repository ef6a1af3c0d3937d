"""Importances: how much each feature matters over many rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, number, said, with_error
from whyserve.results.differences import ByName, differences, rounding_of
from whyserve.results.kind import DatasetKind, Listing

if TYPE_CHECKING:
    from whyserve.core.batch import Batch
    from whyserve.model.method import Context, Importance
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.answers import Answers
    from whyserve.results.columns import Columns

_COLUMNS = {"feature": str, "output": str, "importance": float, "stderr": float}


class FeatureImportance(BaseModel):
    feature: str
    output: str | None = Field(description="Null for the model as a whole.")
    importance: float
    stderr: float | None
    elements: list[Any] | None = None


class Importances(DatasetKind):
    section = "importances"
    noun = "importance"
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

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

        entries = result[self.section]
        if "drifted" in (details := result["details"]):
            notes = [
                {"psi": details["psi"][e["feature"]], "drifted": e["feature"] in details["drifted"]}
                for e in entries
            ]
            return columns_of(entries, _COLUMNS) | columns_of(
                notes, {"psi": float, "drifted": bool}
            )
        if "selected" not in result["details"]:
            return columns_of(entries, _COLUMNS)
        selected = set(result["details"]["selected"])
        marked = [entry | {"selected": entry["feature"] in selected} for entry in entries]
        return columns_of(marked, _COLUMNS | {"selected": bool})

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts import charts_of

        return charts_of(result)

    def listings(self, result: Json) -> Iterator[Listing]:
        if "drifted" in result["details"]:
            yield _drift_listing(result)
            return
        rows = [
            (e["feature"], e["output"] or "all", with_error(e["importance"], e["stderr"], ""))
            for e in result[self.section]
        ]
        yield Listing("Importances", ("Feature", "Output", "#Importance"), rows)

    def differences(self, saved: Sequence[Json], now: Sequence[Json]) -> Iterator[str]:
        """Rounding may swap importances that are all but equal."""

        def named(entries: Sequence[Json]) -> ByName:
            return ByName(
                {e["feature"] + (f" for {e['output']}" if e["output"] else ""): e for e in entries}
            )

        tolerance = rounding_of([entry["importance"] for entry in now])
        return differences(self.section, named(saved), named(now), tolerance)


def _drift_listing(result: Json) -> Listing:
    details = result["details"]
    rows = [
        (
            entry["feature"],
            entry["output"],
            with_error(entry["importance"], entry["stderr"]),
            number(details["psi"][entry["feature"]], 2),
            said(entry["feature"] in details["drifted"]),
        )
        for entry in result["importances"]
    ]
    facts = {
        "Shift in the mean score": said(details["prediction_shift"]),
        "Rows": f"{details['rows']:,}",
    }
    return Listing("Drift", ("Feature", "Output", "#Shift", "#PSI", "Past chance"), rows, facts)
