"""Linear and generalised linear models."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.tabular.estimator import to_floats
from whyserve.formats.tabular.forest import FLOAT64_TOLERANCE
from whyserve.structure.linear import Linear

_FLOAT32_TOLERANCE = 1e-4  # large terms may cancel in the sum


class LinearEstimator(SklearnEstimator):
    def fit_to(self, inputs: Any) -> None:
        super().fit_to(inputs)
        coefficients = self.estimator.coef_
        self._weights = to_floats(coefficients.T)
        self._narrow = np.float32 in (coefficients.dtype, self.dtype)
        # Some estimators centre their input, so `intercept_` isn't always the score at zero.
        zeros = np.zeros((1, len(self._weights)))
        self._intercept = super().scores_encoded(zeros, raw=self.has_raw)[0]

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        if (raw or not self.has_raw) and not self._narrow:
            return encoded @ self._weights + self._intercept
        return super().scores_encoded(encoded, raw=raw)

    def weights(self) -> Linear:
        tolerance = _FLOAT32_TOLERANCE if self._narrow else FLOAT64_TOLERANCE
        return Linear(self._weights, self._intercept, tolerance)
