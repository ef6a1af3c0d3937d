"""What a model's scores mean: its task, the names of its outputs, and its units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.units import Units
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.model.labels import class_name
from whyserve.model.spec import Spec, Task


@dataclass(frozen=True)
class EstimatorOutputs:
    task: Task
    outputs: tuple[str, ...]
    units: tuple[Units, ...]
    raw_units: (
        Units | None
    )  # what the final estimator's raw scores are, unless they are its responses
    classes: tuple[str, ...]  # the outputs as the model itself names them

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        sequences = {name: tuple(stored[name]) for name in ("outputs", "units", "classes")}
        return cls(**{**stored, **sequences})

    def is_raw(self, units: Units) -> bool:
        return units == self.raw_units

    def to_outputs(self, scores: Floats, units: Units) -> Floats:
        """Scores in these units, with a column for each class of a binary model."""
        if scores.shape[1] < len(self.outputs):
            first = -scores if self.is_raw(units) else 1 - scores
            scores = np.concatenate([first, scores], axis=1)
        if units == "log_odds" and not self.is_raw(units):
            with np.errstate(divide="ignore"):
                logs = np.log(scores)
            return logs - logs[:, ::-1]
        return scores

    def spread(self, score_count: int) -> Floats:
        """The matrix that does `to_outputs` for additive scores."""
        return np.array([[-1.0, 1.0]]) if score_count < len(self.outputs) else np.eye(score_count)


def infer_scales(final: FinalEstimator, inputs: Any, spec: Spec) -> EstimatorOutputs:
    """Name each scale by how the model's own scores relate, which no parameter list can outdate."""
    if final.task and spec.task and final.task != spec.task:
        raise InvalidInput.at(["task"], f"the model itself says {final.task}; leave task out")
    raw = final.scores(inputs, raw=True) if final.has_raw else None
    response = final.scores(inputs, raw=False) if final.has_response else None
    count = next(scores for scores in (response, raw) if scores is not None).shape[1]
    task = final.task or spec.task or "regression"
    names = _own_names(final, task, count)
    outputs = names if spec.outputs is None else tuple(spec.outputs)
    if not len(set(outputs)) == len(outputs) == len(names):
        raise InvalidInput.at(["outputs"], f"give {len(names)} different names, one per output")
    if task != "regression" and not final.gives_probabilities:
        response = None  # a booster that was trained on an objective of the user's own
    raw_units = None if raw is None else _raw_units(raw, response, task)
    units: list[Units] = [raw_units] if raw_units else []
    if response is not None:
        units.append("probability" if final.gives_probabilities else "value")
        binary = task == "classification" and len(outputs) == 2
        if binary and "log_odds" not in units and ((response > 0) & (response < 1)).all():
            units.append("log_odds")
    return EstimatorOutputs(task, outputs, tuple(units), raw_units, names)


def _raw_units(raw: Floats, response: Floats | None, task: Task) -> Units | None:
    if response is None:
        return "margin"

    def matches(linked: Floats) -> bool:
        own = response[:, -raw.shape[1] :]
        return np.allclose(linked, own, rtol=1e-4, atol=1e-7 * np.abs(own).max(), equal_nan=True)

    if task == "classification" and raw.shape[1] > 1:
        return "margin"
    if task == "regression" and matches(raw):
        return None
    with np.errstate(over="ignore"):
        if task == "regression" and np.allclose(np.exp(raw), response, rtol=1e-4, atol=0):
            return "log_value"
        return "log_odds" if matches(1 / (1 + np.exp(-raw))) else "margin"


def _own_names(final: FinalEstimator, task: Task, count: int) -> tuple[str, ...]:
    if task == "classification":
        names = [class_name(label) for label in final.classes or range(max(count, 2))]
        if count != len(names) and (count, len(names)) != (1, 2):
            raise InvalidInput(
                f"The model gives {count} scores for {len(names)} classes.",
                code="unsupported_model",
            )
    else:
        names = final.output_names or (["y"] if count == 1 else [f"y{at}" for at in range(count)])
    return tuple(names)
