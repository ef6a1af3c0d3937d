"""Estimators that are made of others: a calibrator, a vote, a stack or a transformed target."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.units import Units
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.forest import FLOAT64_TOLERANCE
from whyserve.formats.tabular.outputs import EstimatorOutputs, infer_scales
from whyserve.formats.tabular.pipeline import transformed
from whyserve.model.spec import Spec
from whyserve.structure.linear import Linear
from whyserve.structure.links import Link


@dataclass(frozen=True, eq=False)
class Member:
    """A model inside a wrapper. It takes the wrapper's inputs, through steps of its own."""

    transformers: list[Any]
    final: FinalEstimator
    scales: EstimatorOutputs

    @classmethod
    def of(cls, transformers: list[Any], final: FinalEstimator, example: Any) -> "Member":
        """`example` is some of the wrapper's inputs."""
        inputs = _through(transformers, example)
        final.fit_to(inputs)
        return cls(transformers, final, infer_scales(final, inputs, Spec()))

    def predict(self, inputs: Any, units: Units) -> Floats:
        raw = self.scales.is_raw(units)
        scores = self.final.scores(_through(self.transformers, inputs), raw=raw)
        return self.scales.to_outputs(scores, units)

    def units_of(self, method: str) -> Units:
        """The units in which it gives what this method of its estimator does."""
        known: dict[str, Units | None] = {
            "decision_function": self.scales.raw_units,
            "predict_proba": "probability",
            "predict": "value",
        }
        if (units := known.get(method)) is None or units not in self.scales.units:
            raise Unsupported(f"it reads the {method} of a model inside it, which gives no scores")
        return units


class Combination(NamedTuple):
    """How a wrapper gives one of its units."""

    member_units: list[Units]  # in which each member is read
    link: Link  # from all the members' outputs, side by side


class Wrapper(FinalEstimator):
    has_uncalibrated = False  # whether `uncalibrated` works, and so is one of the model's units

    @abstractmethod
    def take_apart(self, example: Any) -> tuple[list[Member], dict[Units, Combination]]:
        """`example` is some of its inputs."""

    def uncalibrated(self, inputs: Any, *, encoded: bool) -> Floats:
        """Its members' mean outputs, from inputs or from the result of `with_missing`."""
        raise NotImplementedError


class Passthrough(FinalEstimator):
    """A member whose outputs are its inputs, as in a stack with `passthrough`."""

    has_raw = False

    def fit_to(self, inputs: Any) -> None:
        self._columns = inputs.shape[1]

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        return np.asarray_chkfinite(to_floats(inputs))  # as a weighted sum would refuse them

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return encoded

    def weights(self) -> Linear:
        return Linear(np.eye(self._columns), np.zeros(self._columns), FLOAT64_TOLERANCE)


def _through(transformers: list[Any], table: Any) -> Any:
    return transformed(table.copy() if transformers else table, transformers)  # steps may write
