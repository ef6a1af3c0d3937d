"""Interactions as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.wording import Json, number, said
from whyserve.presentation.charts.answers import interaction_bars
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import CHARTED_ENTRIES, Listing, Presenter
from whyserve.presentation.wording import (
    entry_label,
    row_name,
    units_name,
    with_error,
)

_COLUMNS = {
    "instance": int,
    "output": str,
    "feature": str,
    "other_feature": str,
    "value": object,
    "attribution": float,
    "stderr": float,
    "prediction": float,
    "base_value": float,
    "rest": float,
    "residual": float,
    "exact": bool,
}


class InteractionsPresenter(Presenter):
    section = "interactions"
    noun = "explanation"

    def columns(self, result: Json) -> Columns:
        lines = []
        for entry in result[self.section]:
            shared = {name: entry[name] for name in _COLUMNS if name in entry}
            lines += [shared | each for each in entry["main"]]
            for pair in entry["pairs"]:
                names = dict(zip(("feature", "other_feature"), pair["features"], strict=True))
                lines.append(
                    shared | names | {"attribution": pair["interaction"], "stderr": pair["stderr"]}
                )
        return columns_of(lines, _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return self.noting_the_rest(
            result, [interaction_bars(result, e) for e in result[self.section][:CHARTED_ENTRIES]]
        )

    def listings(self, result: Json) -> Iterator[Listing]:
        for entry in result[self.section]:
            terms = [
                (entry_label(e), "alone", e["attribution"], e["stderr"]) for e in entry["main"]
            ]
            terms += [
                (*pair["features"], pair["interaction"], pair["stderr"]) for pair in entry["pairs"]
            ]
            terms.sort(key=lambda term: -abs(term[2]))
            rows = [
                (first, second, with_error(value, error)) for first, second, value, error in terms
            ]
            facts = {
                "Prediction": number(entry["prediction"]),
                "Base value": number(entry["base_value"]),
                "Exact": said(entry["exact"]),
            }
            title = f"{row_name(entry)}: {entry['output']}"
            yield Listing(title, ("Feature", "With", "#Effect"), rows, facts, guide=_guide(result))


def _guide(result: Json) -> tuple[str, ...]:
    return (
        f"Effects are in {units_name(result)}. A positive one raises the prediction, and a "
        "negative one lowers it.",
        "A pair's effect is what its two features do together, beyond what each does alone.",
        "The base value is the background's mean prediction. With all the effects, it adds up to "
        "this row's prediction.",
    )
