"""A model that is a weighted sum of its encoded columns, on one scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.units import Units


@dataclass(frozen=True, eq=False)
class Linear:
    weights: Floats  # (encoded columns, outputs)
    intercept: Floats  # (outputs,)
    units: tuple[Units, ...]
    tolerance: float

    def predict(self, encoded: Floats, units: Units) -> Floats:
        return encoded @ self.weights + self.intercept

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        """Rows far outside the data, where a clipped or bent model shows itself."""
        return encoded * rng.normal(scale=5, size=encoded.shape)
