"""Anchor rules as a table, charts and listings."""

from __future__ import annotations

from collections.abc import Iterator

from whyserve.core.wording import Json, counted
from whyserve.presentation.charts.answers import rule_bars
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of
from whyserve.presentation.kinds.base import CHARTED_ENTRIES, Listing, Presenter
from whyserve.presentation.wording import row_name

_COLUMNS = {
    "instance": int,
    "output": str,
    "decision": str,
    "text": str,
    "precision": float,
    "precision_low": float,
    "coverage": float,
    "reached": bool,
    "perturbed_precision": float,
    "rows": int,
}


_GUIDE = (
    "Precision is how often the rule is right: of the stored rows that meet it, the share that get "
    "this answer.",
    "Precision on perturbed rows is the same share, of stored rows that were changed to meet the "
    "rule. “At least” is the lower of the two, with 95% confidence.",
    "Coverage is how widely the rule applies: the share of all stored rows that meet it.",
)


class RulesPresenter(Presenter):
    section = "rules"
    noun = "rule"

    def columns(self, result: Json) -> Columns:
        return columns_of(result[self.section], _COLUMNS)

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return self.noting_the_rest(
            result, [rule_bars(result, e) for e in result[self.section][:CHARTED_ENTRIES]]
        )

    def listings(self, result: Json) -> Iterator[Listing]:
        for entry in result[self.section]:
            facts = {
                "If": entry["text"],
                "Then": entry.get("decision") or entry["output"],
                "Precision": f"{entry['precision']:.1%}, and at least {entry['precision_low']:.1%}",
                "Coverage": f"{entry['coverage']:.1%}",
            }
            if "rows" in entry:
                facts["Coverage"] += f" ({counted(entry['rows'], 'stored row')})"
                facts["Precision on perturbed rows"] = f"{entry['perturbed_precision']:.1%}"
            note = "It doesn't reach the precision that was asked." * (not entry["reached"])
            yield Listing(row_name(entry), facts=facts, note=note, guide=_GUIDE)
