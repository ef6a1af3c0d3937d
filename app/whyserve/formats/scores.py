"""What the numbers of a model that we can't look into mean, and their other units."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import MAX_FAULTS, InvalidInput
from whyserve.core.units import Units
from whyserve.formats.meaning import (
    Evidence,
    is_distribution,
    is_mirrored,
    read_meaning,
    within_zero_and_one,
)
from whyserve.model.spec import Spec, Task


class Unusable(Exception):
    """The model's answer holds no scores. The message completes "The model answered with"."""


class Labels(Unusable):
    def __init__(self) -> None:
        super().__init__("class labels in place of scores")


@dataclass(frozen=True)
class ScoreMeaning:
    task: Task
    outputs: tuple[str, ...]
    units: tuple[Units, ...]
    given: Units  # of the model's own numbers; `log_odds` also stands for softmax logits
    mirrored: bool  # a binary margin m comes as (-m, m), which is not two logits
    classes: tuple[str, ...]  # the outputs as the model itself names them

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        sequences = {name: tuple(data[name]) for name in ("outputs", "units", "classes")}
        return cls(**{**data, **sequences})

    def convert(self, scores: Floats, units: Units) -> Floats:
        """The model's own numbers in the asked units, with a column for each output."""
        if self.task == "regression":
            return scores if units == self.given else np.exp(scores)
        if self.given == "probability":
            return _from_probabilities(scores, units, each_alone=self.task == "multilabel")
        if self.task == "multilabel":
            return _sigmoid(scores) if units == "probability" else scores
        scores = scores[:, 1:] if self.mirrored else scores
        if len(self.outputs) == 2 and (self.given == "log_odds" or scores.shape[1] == 1):
            margin = scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]
            scores = np.column_stack([-margin, margin])
            return _sigmoid(scores) if units == "probability" else scores
        if units == "probability":
            return np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        return scores


def _sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))


def _from_probabilities(scores: Floats, units: Units, *, each_alone: bool) -> Floats:
    if not within_zero_and_one(scores):
        raise Unusable("probabilities outside 0 to 1")
    if scores.shape[1] == 1 and not each_alone:
        scores = np.hstack([1 - scores, scores])
    if units == "probability":
        return scores
    others = 1 - scores if each_alone else scores[:, ::-1]
    if (np.minimum(scores, others) <= 0).any():
        raise InvalidInput.at(
            ["units"],
            "the model gives a probability of exactly 0 or 1 here, whose log-odds are infinite; "
            "ask for probability",
            code="non_finite_prediction",
        )
    return np.log(scores) - np.log(others)


def infer_scale(scores: Floats, spec: Spec, evidence: Evidence | None = None) -> ScoreMeaning:
    """The meaning of a model's scores for a sample, shape (rows, width)."""
    evidence, width = evidence or Evidence(), scores.shape[1]
    task, given = read_meaning(scores, spec, evidence)
    count = max(width, 2) if task == "classification" else width
    if spec.outputs and not len(spec.outputs) == len(set(spec.outputs)) == count:
        raise InvalidInput.at(["outputs"], f"the model needs {count} different names")
    names = evidence.names
    if not names or len(names) != count:
        names = _default_names(task, count)
    outputs, units = tuple(spec.outputs or names), _offered(scores, task, given)
    return ScoreMeaning(task, outputs, units, given, is_mirrored(scores), tuple(names))


def _default_names(task: Task, count: int) -> list[str]:
    if task == "classification":
        return [str(at) for at in range(count)]
    return ["y"] if count == 1 else [f"y{at}" for at in range(count)]


def _offered(scores: Floats, task: Task, given: Units) -> tuple[Units, ...]:
    each_alone = task == "multilabel" or scores.shape[1] == 1
    if given == "probability":
        complementary = each_alone or (scores.shape[1] == 2 and is_distribution(scores))
        has_odds = complementary and ((scores > 0) & (scores < 1)).all()
        return ("probability", "log_odds") if has_odds else ("probability",)
    if given == "log_odds":
        return ("log_odds" if each_alone or scores.shape[1] == 2 else "margin", "probability")
    return ("log_value", "value") if given == "log_value" else (given,)


def choose_scores(outputs: Mapping[str, np.ndarray], field: str) -> list[str]:
    """Which numeric outputs, each of shape (rows, width), to explain side by side.

    `field` is where the user can name one.
    """
    if not outputs:
        raise Labels
    if len(likely := [name for name in outputs if is_distribution(outputs[name])]) == 1:
        return likely
    if len(outputs) == 1 or all(values.shape[1] == 1 for values in outputs.values()):
        return list(outputs)
    raise Unusable(f"several outputs of scores ({listed(outputs)}); name one in {field}")


def listed(names: Iterable[str]) -> str:
    return ", ".join(repr(name[:80]) for name in islice(names, MAX_FAULTS))
