"""Interactions: each feature's effect alone, and what each pair adds to that."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from whyserve.core.wording import Json
from whyserve.results.differences import ByName, rounding_of, with_verbatim
from whyserve.results.kind import EntryKind, Presentation, RowEntry

if TYPE_CHECKING:
    from whyserve.results.answers import Answers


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

    def comparable(self, entry: Json) -> Json:
        """By name, since rounding may swap terms, or leave out a pair that is all but zero."""
        tiny = self.rounding(entry)
        pairs = {repr(p["features"]): p for p in entry["pairs"] if abs(p["interaction"]) > tiny}
        main = {each["feature"]: with_verbatim(each, "value") for each in entry["main"]}
        return {**super().comparable(entry), "main": ByName(main), "pairs": ByName(pairs)}

    def rounding(self, entry: Json) -> float:
        values = [each["attribution"] for each in entry["main"]]
        return rounding_of(values, [entry["prediction"], entry["base_value"]])
