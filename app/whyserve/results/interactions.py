"""Interactions: each feature's effect alone, and what each pair adds to that."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json, entry_label, number, row_name, said, with_error
from whyserve.results.differences import ByName, rounding_of, with_verbatim
from whyserve.results.kind import CHARTED_ENTRIES, EntryKind, Listing, Presentation, RowEntry

if TYPE_CHECKING:
    from whyserve.presentation.charts.style import Spec
    from whyserve.results.answers import Answers
    from whyserve.results.columns import Columns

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


class MainEffect(BaseModel):
    feature: str
    value: Any
    attribution: float = Field(description="The Shapley value, less half of each of its pairs.")
    stderr: float | None


class PairEffect(BaseModel):
    features: tuple[str, str]
    interaction: float = Field(description="The pair's whole Shapley interaction index.")
    stderr: float | None


class Interaction(RowEntry):
    prediction: float
    base_value: float
    main: list[MainEffect]
    pairs: list[PairEffect]
    rest: float = Field(description="The sum of the pairs that `top_k` left out.")
    residual: float
    exact: bool


class Interactions(EntryKind):
    section = "interactions"
    noun = "explanation"
    entry = Interaction

    def entries(
        self, answers: Answers, shown: list[dict[str, Any]], asked: Presentation
    ) -> Iterator[tuple[list[dict[str, Any]], list[str]]]:
        for entries, warnings in super().entries(answers, shown, asked):
            for entry in entries if asked.top_k else ():
                left_out = entry["pairs"][asked.top_k :]
                entry["rest"] = math.fsum(pair["interaction"] for pair in left_out)
                del entry["pairs"][asked.top_k :]
            yield entries, warnings

    def columns(self, result: Json) -> Columns:
        from whyserve.results.columns import columns_of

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
        from whyserve.presentation.charts.answers import interaction_bars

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
            yield Listing(
                f"{row_name(entry)}: {entry['output']}", ("Feature", "With", "#Effect"), rows, facts
            )

    def comparable(self, entry: Json) -> Json:
        """By name, since rounding may swap terms, or leave out a pair that is all but zero."""
        tiny = self.rounding(entry)
        pairs = {repr(p["features"]): p for p in entry["pairs"] if abs(p["interaction"]) > tiny}
        main = {each["feature"]: with_verbatim(each, "value") for each in entry["main"]}
        return {**super().comparable(entry), "main": ByName(main), "pairs": ByName(pairs)}

    def rounding(self, entry: Json) -> float:
        values = [each["attribution"] for each in entry["main"]]
        return rounding_of(values, [entry["prediction"], entry["base_value"]])
