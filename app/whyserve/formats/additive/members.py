"""The estimators inside a calibrator, a vote, a stack or a transformed target."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.spec import Spec
from whyserve.core.units import Units
from whyserve.formats import format_of
from whyserve.formats.sklearn import SklearnFormat
from whyserve.formats.sklearn.estimators import estimator_for
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.forest import FLOAT64_TOLERANCE
from whyserve.formats.tabular.format import TabularFormat
from whyserve.formats.tabular.outputs import EstimatorOutputs, infer_scales
from whyserve.formats.tabular.pipeline import unwrap


@dataclass(frozen=True, eq=False)
class Member:
    """It takes the inputs of the estimator around it, through steps of its own."""

    transformers: list[Any]
    final: FinalEstimator
    scales: EstimatorOutputs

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


def open_member(estimator: Any, example: Any) -> Member:
    """`example` is some inputs of the estimator around it."""
    *transformers, last = unwrap(estimator)
    final, inputs = _final(last), _through(transformers, example)
    final.fit_to(inputs)
    return Member(transformers, final, infer_scales(final, inputs, Spec()))


def passing_through(example: Any) -> Member:
    """A member whose outputs are its inputs."""
    final = _Inputs()
    final.fit_to(example)
    return Member([], final, infer_scales(final, example, Spec()))


def _final(estimator: Any) -> FinalEstimator:
    """A booster is read from its library's own file."""
    format_ = format_of(estimator)
    if isinstance(format_, SklearnFormat) or not isinstance(format_, TabularFormat):
        return estimator_for(estimator)
    with TemporaryDirectory() as folder:
        return format_.load_estimator(
            Path(folder), format_.save_estimator(estimator, Path(folder), Spec())
        )


def _through(transformers: list[Any], table: Any) -> Any:
    table = table.copy() if transformers else table  # steps may write to it
    for transformer in transformers:
        table = transformer.transform(table)
    return table


class _Inputs(FinalEstimator):
    has_raw = False

    def fit_to(self, inputs: Any) -> None:
        self._columns = inputs.shape[1]

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        return np.asarray_chkfinite(to_floats(inputs))  # as a weighted sum would refuse them

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return encoded

    def weights(self) -> tuple[Floats, Floats, float]:
        return np.eye(self._columns), np.zeros(self._columns), FLOAT64_TOLERANCE
