"""Multi-layer perceptrons."""

from copy import copy
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.tabular.estimator import to_floats


class MlpEstimator(SklearnEstimator):
    """A multi-layer perceptron, whose raw scores are its last layer's before the activation."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.has_raw = True
        self._without_activation = copy(estimator)
        self._without_activation.out_activation_ = "identity"

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        network = self._without_activation if raw else self.estimator
        return to_floats(network._forward_pass_fast(inputs))

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        network = self._without_activation if raw else self.estimator
        return to_floats(network._forward_pass_fast(encoded.astype(self.dtype), check_input=False))

    def perceptron(self) -> Any:
        return self.estimator
