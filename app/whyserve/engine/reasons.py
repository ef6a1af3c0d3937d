"""Work out what a row's reasons need from the model itself, beyond its attributions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from whyserve.core.arrays import Bools, digest
from whyserve.core.batch import Batch
from whyserve.core.wording import quoted
from whyserve.engine.plan import Plan
from whyserve.engine.sides import Sides
from whyserve.methods.auto import choose_method
from whyserve.methods.running import run_rows
from whyserve.model.deciding import adverse_side, sample_scores
from whyserve.model.method import Attribution, Context
from whyserve.results.answers import (
    BASE_VALUE,
    DECISION_SCORE,
    OUTPUT,
    Answers,
    as_json,
    read_note,
)
from whyserve.results.reasons import GROUNDS, Grounds, Reasoner, ReasonsRequest

_FEWEST_OTHER_ROWS = 20
_ASSUMED = (
    "This version doesn't say which outcome is adverse, so its reasons' texts are used for {}, the "
    "rarer one in its sample. Register it again with decision.adverse."
)


def with_grounds(context: Context, plan: Plan, batch: Batch, answers: Answers) -> Answers:
    """The same answers, with each row's `Grounds` in its note."""
    if np.isnan(answers.table[..., BASE_VALUE]).any():  # such values give no reasons
        return answers
    terms, shared = plan.version.terms, read_note(answers.shared)
    decision, grounds = context.profile.decision, [Grounds() for _ in range(len(batch))]
    if decision and decision.output is None:  # several labels, so a row has no one outcome
        return answers
    if any(spec.has_adverse_text for spec in terms.reasons.values()):
        is_adverse = np.ones(len(batch), dtype=bool)
        if decision:
            side = adverse_side(context)
            is_adverse = _is_above(context, answers) == (side == "above")
            if decision.adverse is None:
                shared["warnings"].append(_ASSUMED.format(quoted(getattr(decision, side))))
        for at in np.flatnonzero(is_adverse):
            grounds[at]["texts"] = Sides.of(context, terms.reasons).texts(batch.values[at])
    # A text or an image is measured from a blank one, whatever the background.
    if decision and context.profile.media is None:
        reasoner = Reasoner(ReasonsRequest(**plan.resolved.reasons or {}), terms)
        lacking = _lack_reasons(context, plan, reasoner, answers)
        for above in (decision.adverse == "above",) if decision.adverse else (True, False):
            if len(some := np.flatnonzero(lacking & (_is_above(context, answers) == above))):
                found = _from_other_outcome(context, batch.take(some), answers.take(some), above)
                for place, at in enumerate(some):
                    grounds[at]["values"] = found.values[place].tolist()
                    if found.stderr is not None:
                        grounds[at]["stderr"] = found.stderr[place].tolist()
    notes = [
        as_json(read_note(note) | {GROUNDS: own}) if own else note
        for note, own in zip(answers.notes, grounds, strict=True)
    ]
    return replace(answers, notes=notes, shared=as_json(shared))


def _is_above(context: Context, answers: Answers) -> Bools:
    assert context.profile.decision
    return answers.table[:, 0, DECISION_SCORE] >= context.profile.decision.threshold


def _lack_reasons(context: Context, plan: Plan, reasoner: Reasoner, answers: Answers) -> Bools:
    """The rows that no feature pushes towards their decision, as the request counts features."""
    features = plan.features
    first_positions = np.unique(context.players.of_position, return_index=True)[1]
    values = features.total(answers.values, first_positions)
    signs = np.zeros(values.shape[:2])
    outputs, is_above = answers.table[..., OUTPUT].astype(np.intp), _is_above(context, answers)
    for output in np.unique(outputs):
        sign = reasoner.sign_towards_above(context.profile.outputs[output])
        signs += sign * (outputs == output) * np.where(is_above, 1, -1)[:, None]
    has_none = ~reasoner.has_any(features.names, values * signs[..., None])
    return np.asarray((has_none & (signs != 0)).any(axis=1))


def _from_other_outcome(
    context: Context, batch: Batch, answers: Answers, is_above: bool
) -> Attribution:
    """Shapley values against the stored rows of the other outcome, or else the nearest to it.

    They add up to the gap between a row and those rows, so some must point towards its decision.
    """
    profile, decision, scores = context.profile, context.profile.decision, sample_scores(context)
    assert decision
    assert decision.units
    is_other = (scores >= decision.threshold) != is_above
    if not is_other.any():
        is_other = scores == (scores.min() if is_above else scores.max())
    others = context.sample[is_other][: max(len(context.background), _FEWEST_OTHER_ROWS)]
    # Among several classes, a class's margin can fall while its probability rises.
    has_classes = profile.task == "classification" and len(profile.outputs) > 2
    units = decision.units if has_classes else context.units
    key = digest(context.key, units.encode(), others.tobytes())
    context = replace(
        context, units=units, background=others, population=others, key=key, by_default=False
    )
    method, outputs = choose_method(context), answers.table[..., OUTPUT].astype(np.intp)
    options = method.resolve(context, method.options(), False)
    found: Attribution = run_rows(context, method, options, batch, outputs)
    return found
