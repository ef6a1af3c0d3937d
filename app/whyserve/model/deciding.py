"""Apply a version's decision to rows."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Floats, Ints, of_outputs
from whyserve.core.batch import Batch
from whyserve.core.units import Units
from whyserve.model.method import Context
from whyserve.model.profile import Profile
from whyserve.model.ranges import Bounds
from whyserve.model.spec import DecisionSpec


def decision_scores(context: Context, batch: Batch, outputs: Ints | None = None) -> Floats | float:
    """What each row's decision is made on, shape (rows, 1); NaN if the version has no decision.

    Where each label is decided for itself, these are the scores of `outputs`, (rows, k).
    """
    if (decision := context.profile.decision) is None:
        return np.nan
    assert decision.units is not None
    scores = context.model.score_rows(batch.values, decision.units)
    if decision.output is None:
        assert outputs is not None
        return of_outputs(scores, outputs)
    return scores[:, [context.profile.outputs.index(decision.output)]]


def thresholds_of(decision: DecisionSpec, outputs: Sequence[str]) -> Floats:
    return np.array([*map(decision.threshold_of, outputs)])


def decided(context: Context, batch: Batch) -> list[dict[str, Any]]:
    """Each row's `decision` and `decision_score`; nothing if the version has no decision."""
    if (rule := context.profile.decision) is None:
        return [{}] * len(batch)
    return [
        {"decision": rule.above if score >= rule.threshold else rule.below, "decision_score": score}
        for score in np.ravel(decision_scores(context.with_texts(batch.texts), batch)).tolist()
    ]


def sample_scores(context: Context) -> Floats:
    """What the decision is made on, for each row of the stored sample."""
    return context.model.prepared(
        ("sample scores", repr(context.profile.decision)),
        lambda: np.ravel(decision_scores(context, Batch(context.sample))),
    )


def adverse_side(context: Context) -> Literal["above", "below"]:
    """The decision's `adverse`. Where a version doesn't say, the rarer outcome in its sample."""
    decision = context.profile.decision
    assert decision
    if decision.adverse:
        return decision.adverse
    return "above" if np.mean(sample_scores(context) >= decision.threshold) <= 0.5 else "below"


def label_cutoffs(profile: Profile) -> tuple[Units, Floats]:
    """For a multi-label model, the score from which each label is given, and its units."""
    if (rule := profile.decision) and rule.units and rule.output is None:
        return rule.units, thresholds_of(rule, profile.outputs)
    units: Units = "probability" if "probability" in profile.units else profile.units[0]
    return units, np.full(len(profile.outputs), 0.5 if units == "probability" else 0.0)


def outside_of(context: Context, rows: Floats) -> list[list[str]]:
    """Each row's columns that lie outside what registration saw."""
    schema, seen = context.profile.schema, context.profile.seen
    bounds = context.model.prepared("bounds", lambda: Bounds(schema, seen or context.ranges))
    return bounds.outside(rows)


def usual_outputs(profile: Profile) -> Ints:
    """The decision's, the positive class, or else all."""
    if profile.decision and profile.decision.output:
        return np.array([profile.outputs.index(profile.decision.output)])
    is_binary = profile.task == "classification" and len(profile.outputs) == 2
    return np.arange(is_binary, len(profile.outputs))
