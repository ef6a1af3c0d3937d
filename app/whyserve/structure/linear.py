"""Margins that are weighted sums of a model's encoded columns."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Floats  # (encoded columns, margins)
    intercept: Floats  # (margins,)
    tolerance: float  # relative to the model's own predictions, which may be float32

    def margins(self, encoded: Floats) -> Floats:
        """A column with no weight may be missing, as are those of trees beside the weights."""
        is_read = self.weights.any(axis=1)
        read = encoded if is_read.all() else np.where(is_read, encoded, 0.0)
        return read @ self.weights + self.intercept

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        """Rows far outside the data, where a model that clips or curves shows it."""
        return encoded * rng.normal(scale=5, size=encoded.shape)
