"""The one thing that a model is judged on: a yes or a no, a class, a number, or an order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.cached import cached_property
from whyserve.core.units import Units
from whyserve.core.wording import Json
from whyserve.model.profile import Outputs, Profile
from whyserve.model.spec import DecisionSpec

_NATURAL: tuple[Units, ...] = ("probability", "value")


@dataclass(frozen=True)
class Target:
    """For a classifier it is one class against the rest, or else the likeliest of several."""

    profile: Profile | Outputs
    output: int | None  # None for the likeliest class

    @classmethod
    def of(cls, profile: Profile | Outputs, output: int | None = None) -> Target:
        """By default the decision's output, the positive class, or the first output."""
        if output is None and profile.decision and profile.decision.output is not None:
            output = profile.outputs.index(str(profile.decision.output))
        if output is None and (profile.task != "classification" or len(profile.outputs) == 2):
            output = int(profile.task == "classification")
        return cls(profile, output)

    @property
    def kind(self) -> Literal["binary", "classes", "number"]:
        """What its score is. A ranker's is a number, even where a classifier gives it."""
        if self.profile.task == "regression" or self.profile.ranking:
            return "number"
        return "classes" if self.output is None else "binary"

    @property
    def name(self) -> str | None:
        return None if self.output is None else self.profile.outputs[self.output]

    @property
    def units(self) -> Units:
        """Those of its scores: what labels can be compared with."""
        return next((u for u in _NATURAL if u in self.profile.units), self.profile.units[0])

    @cached_property
    def rule(self) -> DecisionSpec | None:
        """The version's decision, if it is about this output."""
        if (rule := self.profile.decision) is None or self.name is None:
            return None
        if rule.output is None:
            return rule.on(self.name)
        return rule if rule.output == self.name else None

    def judge(self, scores: Floats, decision_scores: Floats | float) -> tuple[Floats, Floats]:
        """Each row's score and answer, from its scores (rows, outputs) in `units`.

        The answer is 1 above the threshold and 0 below it, a class's position, or else NaN.
        """
        if self.output is None:
            return scores.max(axis=1), scores.argmax(axis=1).astype(np.float64)
        return scores[:, self.output], self._answers(
            scores[:, self.output], np.ravel(decision_scores)
        )

    def judge_row(self, entries: Sequence[Json], units: str, chosen: bool) -> tuple[float, float]:
        """`judge`, as far as one row's explanations show it. `chosen` says that their outputs were
        the request's choice, and not the likeliest class.
        """
        profile, has_classes = self.profile, self.profile.task == "classification"
        if self.output is None:
            likeliest = max(entries, key=lambda each: each["prediction"])["output"]
            is_known = not chosen or len(entries) == len(profile.outputs)
            return math.nan, profile.outputs.index(likeliest) if is_known else math.nan
        entry = next((each for each in entries if each["output"] == self.name), entries[0])
        is_one_of_many = has_classes and len(profile.outputs) > 2
        if entry["output"] != self.name and profile.decision and profile.decision.output is None:
            return math.nan, math.nan  # its decision is another label's

        def converted(score: float, given: Any) -> float:
            return score if given == self.units else natural(score, given, is_one_of_many)

        score, rule = converted(entry["prediction"], units), self.rule
        if entry["output"] != self.name:
            is_other_class = has_classes and not is_one_of_many
            score = (self.units == "probability") - score if is_other_class else math.nan
        if rule and (rule.units == self.units or math.isnan(score)):
            score = converted(entry["decision_score"], rule.units)
        return score, float(self._answers(score, entry.get("decision_score")))

    def _answers(self, scores: Any, decision_scores: Any) -> Any:
        if self.rule:
            return (decision_scores >= self.rule.threshold) * 1.0
        if self.kind == "number":
            return scores * np.nan
        return np.where(np.isnan(scores), np.nan, scores > 0.5 * (self.units == "probability"))

    def truths(self, labels: Floats) -> Floats:
        """What happened, in the terms of `judge`, from labels as `parse_labels` gives them."""
        if self.profile.ranking and labels.shape[1] == 1:
            is_other_class = self.profile.task == "classification" and self.output == 0
            return (labels[:, 0] == 0) * 1.0 if is_other_class else labels[:, 0]
        if labels.ndim > 1:
            return labels[:, self.output]
        return labels if self.output is None else (labels == self.output).astype(np.float64)


def natural(score: float, units: str, is_one_of_many: bool) -> float:
    """A score as a probability or a value. NaN where only the model could turn it into one."""
    if units in _NATURAL:
        return score
    if units == "log_value":
        return math.exp(min(score, 700))
    if units == "log_odds" and not is_one_of_many:
        return 1 / (1 + math.exp(min(-score, 700)))
    return math.nan
