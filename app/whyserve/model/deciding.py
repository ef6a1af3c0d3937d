"""Apply a version's decision to rows."""

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.model.method import Context
from whyserve.model.profile import Profile
from whyserve.model.ranges import Bounds, TrainingRanges


def decisions_of(context: Context, rows: Floats) -> list[dict[str, str | float]]:
    """Each row's `decision` and `decision_score`, from the model's own prediction."""
    if (decision := context.profile.decision) is None:
        return [{} for _ in rows]
    assert decision.units is not None
    output = context.profile.outputs.index(str(decision.output))
    return [
        {
            "decision": decision.above if score >= decision.threshold else decision.below,
            "decision_score": score,
        }
        for score in context.model.score_rows(rows, decision.units)[:, output].tolist()
    ]


def outside_of(context: Context, rows: Floats) -> list[list[str]]:
    """Each row's columns that lie outside what registration saw."""
    schema, seen = context.profile.schema, context.profile.seen
    bounds = context.model.prepared(
        "bounds", lambda: Bounds(schema, seen or TrainingRanges.of(schema, context.sample))
    )
    return bounds.outside(rows)


def usual_outputs(profile: Profile) -> Ints:
    """The decision's, the positive class, or else all."""
    if profile.decision:
        return np.array([profile.outputs.index(str(profile.decision.output))])
    is_binary = profile.task == "classification" and len(profile.outputs) == 2
    return np.arange(is_binary, len(profile.outputs))
