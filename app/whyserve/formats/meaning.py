"""Read what a model's numbers mean from the spec, the model itself, its values and the labels.

What none of them shows is never assumed. The numbers are then explained as they are, with no
`probability` made from them, or the registration is refused with the field to set.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.endings import Ending
from whyserve.model.labels import task_of_labels
from whyserve.model.spec import Spec, Task

ROUNDING = 1e-3  # servers round their probabilities

_VALUES = ("value", "log_value")
_PROBED_ROWS, _STRETCH = 8, 10
_ENOUGH_SCORES = 20  # for some logit to be negative
_TASKS = '"classification" if one class is right, "multilabel" if several can be'


@dataclass(frozen=True)
class Evidence:
    """What a model shows of its outputs beyond a sample of them. None where it shows nothing."""

    task: Task | None = None  # as its configuration or its loss declares
    units: Units | None = None  # the same; `log_odds` also stands for the logits of a softmax
    names: Sequence[str] | None = None
    ending: Ending | None = None  # of a network
    usual: tuple[Task, Units] | None = None  # for its kind of model, if nothing else tells
    probe: Callable[[], Floats] | None = None  # its scores for rows unlike the sample's


def read_meaning(scores: Floats, spec: Spec, evidence: Evidence) -> tuple[Task, Units]:
    """The task, and the units of the model's own numbers. `scores` is (rows, width)."""
    if evidence.task and spec.task not in (None, evidence.task):
        raise InvalidInput.at(["task"], f"the model itself says {evidence.task}; leave task out")
    task, told = spec.task or evidence.task, spec.output_units
    if task and told and (task == "regression") != (told in _VALUES):
        kind = "regression" if told in _VALUES else "classification"
        raise InvalidInput.at(["task"], f"outputs in {told} are those of a {kind}")
    labelled = task_of_labels(spec.given_labels, scores.shape[1])
    if task == "regression" or told in _VALUES or (labelled == "regression" and not (task or told)):
        return "regression", told or "value"
    shown = evidence.units or _units_shown(scores, evidence)
    if shown == "probability" and told not in (None, shown):
        raise _ask("output_units", f"the model gives probabilities, not {told}; leave this out")
    if told == "probability" and not within_zero_and_one(scores):
        raise _ask("output_units", "the outputs are not between 0 and 1")
    if task == "multilabel" and _is_log_distribution(scores):
        raise _ask("task", "the model ends in a log-softmax, so it is a classification")
    given = told or shown
    if not (task := task or _task_shown(scores, spec, given, labelled)):
        return _unstated(scores, spec, evidence, labelled)
    return task, given or _units_of_classes(scores, evidence)


def _units_shown(scores: Floats, evidence: Evidence) -> Units | None:
    if is_distribution(scores) or (
        evidence.ending == "probability" and within_zero_and_one(scores)
    ):
        return "probability"
    return "log_odds" if _is_log_distribution(scores) else None


def _task_shown(
    scores: Floats, spec: Spec, given: Units | None, labelled: Task | None
) -> Task | None:
    width, names = scores.shape[1], len(spec.outputs or ())
    is_one_of = is_distribution(scores) or _is_log_distribution(scores)
    if is_one_of or labelled == "classification" or (width, names) == (1, 2):
        return "classification"
    if given is None:
        return None
    if width == 1:
        return "multilabel" if names == 1 else "classification"
    if given == "probability" or labelled == "multilabel":
        return "multilabel"
    return "classification" if is_mirrored(scores) else None


def _unstated(
    scores: Floats, spec: Spec, evidence: Evidence, labelled: Task | None
) -> tuple[Task, Units]:
    """Nothing says whether a sigmoid, a softmax or neither follows, so none is applied."""
    width, is_bounded = scores.shape[1], within_zero_and_one(scores)
    if labelled == "multilabel" and not is_bounded:  # they rank labels, and don't estimate them
        return "multilabel" if width > 1 or spec.outputs else "classification", "margin"
    if spec.output_units:
        return "classification", "margin"
    if evidence.usual and width > 1:
        return evidence.usual
    rule = spec.decision
    threshold = rule.threshold if rule and not rule.units else None
    if evidence.ending and threshold and 0 < threshold < 1 and not is_bounded:
        raise _ask(
            "task",
            f"the network doesn't show whether the threshold of {threshold:g} is a "
            f'probability. If its outputs are logits, give {_TASKS}; otherwise "regression"',
        )
    return "regression", "value"


def _units_of_classes(scores: Floats, evidence: Evidence) -> Units:
    """Logits or probabilities, for a model that is known to score classes."""
    if evidence.ending == "linear":
        return "log_odds"
    if evidence.ending in ("log_probability", "mixed"):
        said = "are logarithms of" if evidence.ending != "mixed" else "are partly"
        raise _ask(
            "output_units",
            f"the network's outputs {said} probabilities, so they are not logits. Make it return "
            'only logits or only probabilities, or give "margin" to explain them as they are',
        )
    seen = scores
    if evidence.probe and (scores >= -ROUNDING).all():
        with suppress(Exception), np.errstate(all="ignore"):  # it may refuse such rows
            seen = np.vstack([scores, evidence.probe()])
    if within_zero_and_one(seen):
        return "probability"
    choices = 'Give "probability" or "log_odds", or "margin" for any other score'
    if within_zero_and_one(scores):
        found = "lie from 0 to 1 on the data, but not on other rows"
        raise _ask("output_units", f"the model's outputs {found}. {choices}")
    if seen.size >= _ENOUGH_SCORES and not (seen < 0).any():
        found = f"reach {np.nanmax(scores):.3g} and are never negative, as logits would be"
        raise _ask("output_units", f"the model's outputs {found}. {choices}")
    return "log_odds"


def stretched(schema: Schema, rows: Floats) -> Floats:
    """Some rows with each quantity far out on either side, where a logit leaves 0 to 1."""
    middle, some = np.ma.masked_invalid(rows).mean(axis=0).filled(0), rows[:_PROBED_ROWS]
    sides = [middle + factor * (some - middle) for factor in (_STRETCH, -_STRETCH)]
    kinds = np.array([schema.column_at(at).kind for at in range(schema.width)])
    moves = np.isin(kinds, ["number", "tensor"]) & ~schema.discrete
    return np.where(moves, np.vstack(sides), np.vstack([some, some]))


def within_zero_and_one(scores: Floats) -> bool:
    return not ((scores < -ROUNDING) | (scores > 1 + ROUNDING)).any()


def is_distribution(scores: Floats) -> bool:
    slack = ROUNDING * min(scores.shape[1], 50)
    adds_to_one = np.allclose(scores.sum(axis=1), 1, rtol=0, atol=slack)
    return scores.shape[1] > 1 and adds_to_one and within_zero_and_one(scores)


def is_mirrored(scores: Floats) -> bool:
    return scores.shape[1] == 2 and np.array_equal(scores[:, 0], -scores[:, 1])


def _is_log_distribution(scores: Floats) -> bool:
    return bool((scores <= ROUNDING).all()) and is_distribution(np.exp(scores))


def _ask(field: str, message: str) -> InvalidInput:
    return InvalidInput.at([field], message)
