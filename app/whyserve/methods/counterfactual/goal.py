"""What a changed row's prediction must do."""

import math
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.units import Units
from whyserve.core.wording import number
from whyserve.methods.counterfactual.options import CounterfactualOptions
from whyserve.model.method import Context


@dataclass(frozen=True)
class Goal:
    units: Units
    output: int
    text: str
    low: float = -math.inf  # both ends are allowed
    high: float = math.inf
    leaves: int | None = None  # the class that must no longer be the first, in place of a range

    def distance(self, scores: Floats) -> Floats:
        """How far scores (rows, all outputs) are from the goal: 0 or less if met, but for a tie."""
        if self.leaves is None:
            return np.maximum(self.low - scores[:, self.output], scores[:, self.output] - self.high)
        return scores[:, self.leaves] - np.delete(scores, self.leaves, axis=1).max(axis=1)

    def is_met(self, scores: Floats) -> Bools:
        if self.leaves is None:
            return self.distance(scores) <= 0
        return np.asarray(scores.argmax(axis=1) != self.leaves)


def goal_for(context: Context, options: CounterfactualOptions, row: Floats, output: int) -> Goal:
    profile, target = context.profile, options.target
    if target:
        ends = {"at least": target.min, "at most": target.max}
        text = " and ".join(
            f"{word} {number(end)}" for word, end in ends.items() if end is not None
        )
        low = -math.inf if target.min is None else target.min
        return Goal(
            context.units, output, text, low, math.inf if target.max is None else target.max
        )
    if (decision := profile.decision) and decision.units:
        own, threshold = profile.outputs.index(str(decision.output)), decision.threshold
        if context.model.score_rows(row[None], decision.units)[0, own] >= threshold:
            return Goal(
                decision.units, own, decision.below, high=math.nextafter(threshold, -math.inf)
            )
        return Goal(decision.units, own, decision.above, low=threshold)
    first = int(context.model.score_rows(row[None], profile.units[0]).argmax())
    text = (
        profile.outputs[1 - first]
        if len(profile.outputs) == 2
        else f"any but {profile.outputs[first]}"
    )
    return Goal(profile.units[0], output, text, leaves=first)
