"""Estimators that are made of other estimators."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.units import Units
from whyserve.formats.sklearn.estimator import SklearnEstimator


class WrappingEstimator(SklearnEstimator):
    wraps_models = True


class CalibratedEstimator(WrappingEstimator):
    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._inner = [fold.estimator for fold in estimator.calibrated_classifiers_]
        self._members: list[Any] = []
        if all(
            len(getattr(each, "classes_", ())) == len(estimator.classes_) for each in self._inner
        ):
            self.more_units = ("uncalibrated",)

    def fit_to(self, inputs: Any) -> None:
        super().fit_to(inputs)
        self._example = inputs

    def more_scores(self, inputs: Any, units: Units, *, encoded: bool) -> Floats:
        from whyserve.formats.additive.members import open_member

        self._members = self._members or [open_member(each, self._example) for each in self._inner]
        table = self.restored(inputs) if encoded else inputs
        return np.mean(
            [each.predict(table, each.scales.units[0]) for each in self._members], axis=0
        )
