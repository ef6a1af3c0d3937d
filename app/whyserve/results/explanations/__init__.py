"""Explanations: how far each feature moved one row's prediction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from whyserve.core.wording import Json
from whyserve.results.differences import ByName, rounding_of, with_verbatim
from whyserve.results.explanations.schema import Explanation
from whyserve.results.kind import Presentation, RowKind

if TYPE_CHECKING:
    from whyserve.core.arrays import Ints
    from whyserve.core.batch import Batch
    from whyserve.model.method import Context
    from whyserve.results.answers import Answers
    from whyserve.results.part import Part
    from whyserve.results.totals import Totals

_DEEP = 2


class Explanations(RowKind):
    section = "explanations"
    entry = Explanation
    in_every_result = True
    ranks_features = True

    def answers(
        self, context: Context, method: Any, batch: Batch, outputs: Ints, found: Any
    ) -> Answers:
        from whyserve.results.explanations.answers import packed

        return packed(context, method, batch, outputs, found)

    def entries(
        self, answers: Answers, shown: list[dict[str, Any]], asked: Presentation
    ) -> Iterator[tuple[list[dict[str, Any]], list[str]]]:
        from whyserve.results.explanations.entries import explanations

        return explanations(answers, shown, asked)

    def add_totals(self, totals: Totals, part: Part, asked: Presentation) -> None:
        if asked.summarize:
            from whyserve.results.explanations.sums import add_sums

            add_sums(totals, part, asked)
        if asked.reasoner:
            from whyserve.results.explanations.entries import reason_warnings

            warned = reason_warnings(part.answers, part.inputs.batch, asked)
            for instance, texts in zip(part.inputs.instances.tolist(), warned, strict=False):
                for text in texts:
                    totals.warn(text, [instance])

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
        from whyserve.core.pixel_maps import by_pixel

        values = [each.get("elements", each["attribution"]) for each in entry["attributions"]]
        values += [
            part["attribution"] for each in entry["attributions"] for part in each.get("parts", ())
        ]
        if "map" in entry["attributions"][0]:  # a deep network's gradients round far more
            values.append(_DEEP * abs(by_pixel(entry["attributions"][0])).sum())
        scores = [entry["prediction"], entry["base_value"], entry.get("decision_score")]
        return rounding_of(values, scores) + entry["diagnostics"].get("rounding", 0.0)


def predictions_of(explanations: Iterable[Json]) -> list[dict[str, float]]:
    """For each instance, its explained outputs by name."""
    predictions: dict[int, dict[str, float]] = {}
    for entry in explanations:
        own = predictions.setdefault(entry["instance"], {})
        name = "answer" if "answer" in entry else entry["output"]  # its sentences add up to it
        own[name] = own.get(name, 0.0) + entry["prediction"]
    return list(predictions.values())
