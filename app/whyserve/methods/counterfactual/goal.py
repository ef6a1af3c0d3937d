"""What a changed row's prediction must do."""

import math
from dataclasses import dataclass, replace

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.units import Units
from whyserve.core.wording import in_full
from whyserve.methods.counterfactual.options import CounterfactualOptions
from whyserve.model.deciding import label_cutoffs
from whyserve.model.method import Context

_RESCORED_ROWS = 8
_FLOAT64_NOISE, _FLOAT32_NOISE = 1e-9, 2.0**-19  # relative


@dataclass(frozen=True)
class Goal:
    units: Units
    output: int
    text: str
    low: float = -math.inf  # both ends are allowed
    high: float = math.inf
    # In place of a range: the class that must come first or, with `leaves`, must no longer.
    first: int | None = None
    leaves: bool = False
    margin: float = 0.0  # by which it must do so

    def distance(self, scores: Floats) -> Floats:
        """How far scores (rows, all outputs) are from the goal: 0 or less if met, but for a tie."""
        if self.first is None:
            return np.maximum(self.low - scores[:, self.output], scores[:, self.output] - self.high)
        lead: Floats = scores[:, self.first] - np.delete(scores, self.first, axis=1).max(axis=1)
        return (lead if self.leaves else -lead) + self.margin

    def is_met(self, scores: Floats) -> Bools:
        if self.first is None or self.margin:
            return self.distance(scores) <= 0
        return np.asarray((scores.argmax(axis=1) == self.first) != self.leaves)


def with_margin(context: Context, goal: Goal) -> Goal:
    """A goal that a plan still meets when the model rounds it otherwise, in another batch."""
    key = ("batch noise", goal.units)
    noise, size = context.model.prepared(key, lambda: _noise(context, goal.units)).tolist()
    if goal.first is not None:
        return replace(goal, margin=noise * size)
    least = 0.0 if goal.units == "probability" else size  # a small probability keeps its digits
    low, high = (
        min(noise * max(abs(end), least), (goal.high - goal.low) / 4) if math.isfinite(end) else 0.0
        for end in (goal.low, goal.high)
    )
    return replace(goal, low=goal.low + low, high=goal.high - high)


def _noise(context: Context, units: Units) -> Floats:
    """A bound on how much a row's score depends on its batch, relative to the usual size of scores;
    and that size. Matrix products in float32 do.
    """
    rows = context.sample[: _RESCORED_ROWS**2]
    together = context.model.score_rows(rows, units)
    alone = np.vstack([context.model.score_rows(row[None], units) for row in rows[:_RESCORED_ROWS]])
    size = float(abs(together).mean()) or 1.0
    seen = abs(alone - together[: len(alone)]).max() / size
    noise = max(_FLOAT32_NOISE, 2 ** np.ceil(np.log2(4 * seen))) if seen > _FLOAT64_NOISE else 0.0
    return np.array([noise, size])


def goal_for(context: Context, options: CounterfactualOptions, row: Floats, output: int) -> Goal:
    profile, target = context.profile, options.target
    named, decision = target and target.class_, profile.decision
    if target and named is None:
        ends = {"at least": target.min, "at most": target.max}
        text = " and ".join(
            f"{word} {in_full(end)}" for word, end in ends.items() if end is not None
        )
        low = -math.inf if target.min is None else target.min
        return Goal(
            context.units, output, text, low, math.inf if target.max is None else target.max
        )
    if decision and decision.units and named in (None, decision.above, decision.below):
        own, threshold = profile.outputs.index(str(decision.output)), decision.threshold
        if named == decision.below or (
            named is None
            and context.model.score_rows(row[None], decision.units)[0, own] >= threshold
        ):
            return Goal(
                decision.units, own, decision.below, high=math.nextafter(threshold, -math.inf)
            )
        return Goal(decision.units, own, decision.above, low=threshold)
    if isinstance(named, str) and profile.task == "multilabel":
        (units, cutoffs), own = label_cutoffs(profile), profile.outputs.index(named)
        return Goal(units, own, named, low=float(cutoffs[own]))
    if isinstance(named, str):
        return Goal(profile.units[0], output, named, first=profile.outputs.index(named))
    first = int(context.model.score_rows(row[None], profile.units[0]).argmax())
    text = (
        profile.outputs[1 - first]
        if len(profile.outputs) == 2
        else f"any but {profile.outputs[first]}"
    )
    return Goal(profile.units[0], output, text, first=first, leaves=True)
