"""Explanations: how far each feature moved one row's prediction."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from whyserve.core.wording import Json, quoted
from whyserve.results.differences import ByName, rounding_of, with_verbatim
from whyserve.results.explanations.schema import Explanation
from whyserve.results.kind import Presentation, RowKind

if TYPE_CHECKING:
    from whyserve.core.arrays import Ints
    from whyserve.core.batch import Batch
    from whyserve.model.method import Attribution, Context, RowMethod
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.columns import Columns
    from whyserve.results.totals import Totals

_UNCERTAIN_REASONS = (
    "The order of some reasons is within sampling error (see uncertain). "
    "Lower the tolerance, or use an exact method."
)
_DEEP = 2
_WITHHELD = "{} would have been a reason, and is excluded. The model still used it."


class Explanations(RowKind):
    section = "explanations"
    noun = "explanation"
    entry = Explanation
    in_every_result = True
    decides = True
    ranks_features = True

    def records(
        self,
        context: Context,
        method: RowMethod[Any],
        rows: Batch,
        outputs: Ints,
        found: Attribution,
    ) -> list[bytes]:
        from whyserve.results.explanations.records import row_records

        return row_records(context, method, rows, outputs, found)

    def present(
        self, entry: dict[str, Any], warnings: list[str], asked: Presentation, totals: Totals
    ) -> None:
        if asked.summarize:
            totals.add_values(entry, asked.method)
        if asked.reasoner:
            entry["reasons"], withheld = asked.reasoner.reasons(entry)
            notes = [_WITHHELD.format(quoted(name)) for name in withheld]
            notes += [_UNCERTAIN_REASONS] * any(reason["uncertain"] for reason in entry["reasons"])
            warnings += [note for note in notes if note not in warnings]
        if asked.top_k:
            keep_top(entry, asked.top_k)

    def columns(self, result: Json) -> Columns:
        from whyserve.results.explanations.table import attribution_columns

        return attribution_columns(result)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        from whyserve.presentation.charts import charts_of

        return charts_of(result, dependences=dependences)

    def comparable(self, entry: Json) -> Json:
        """Rounding may swap attributions that are all but equal. The order of reasons must hold."""
        from whyserve.results.media import comparable_media

        reasons = enumerate(entry.get("reasons") or (), start=1)
        entries = entry["attributions"]
        return {
            **super().comparable(entry),
            "attributions": ByName(
                {e["feature"]: with_verbatim(comparable_media(e), "value") for e in entries}
            ),
            "number of attributions": len(entries),
            "reasons": ByName({str(rank): with_verbatim(r, "value") for rank, r in reasons}),
        }

    def rounding(self, entry: Json) -> float:
        from whyserve.core.image_files import by_pixel

        values = [each.get("elements", each["attribution"]) for each in entry["attributions"]]
        values += [
            part["attribution"] for each in entry["attributions"] for part in each.get("parts", ())
        ]
        if "map" in entry["attributions"][0]:  # a deep network's gradients round far more
            values.append(_DEEP * abs(by_pixel(entry["attributions"][0])).sum())
        scores = [entry["prediction"], entry["base_value"], entry.get("decision_score")]
        return rounding_of(values, scores)


def keep_top(explanation: dict[str, Any], count: int) -> None:
    entries = explanation["attributions"]
    explanation["attributions"] = entries[:count]
    explanation["rest"] = math.fsum(entry["attribution"] for entry in entries[count:])


def predictions_of(explanations: Iterable[Json]) -> list[dict[str, float]]:
    """For each instance, its explained outputs by name."""
    predictions: dict[int, dict[str, float]] = {}
    for entry in explanations:
        predictions.setdefault(entry["instance"], {})[entry["output"]] = entry["prediction"]
    return list(predictions.values())
