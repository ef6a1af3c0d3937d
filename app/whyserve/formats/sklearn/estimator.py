"""A scikit-learn estimator as a final estimator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.heavy import pd
from whyserve.formats.tabular.estimator import FinalEstimator, is_float32, is_sparse, to_floats
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.model.labels import class_name


class SklearnEstimator(FinalEstimator):
    def __init__(self, estimator: Any) -> None:
        super().__init__()
        self.estimator = estimator
        if getattr(estimator, "decision_function_shape", None) == "ovo":
            estimator.decision_function_shape = "ovr"  # one score per class, not per pair
        self.width = getattr(estimator, "n_features_in_", None)
        self.gives_probabilities = hasattr(estimator, "predict_proba")
        self._raw = _raw_method(estimator)
        self.has_raw = self._raw is not None
        self.has_response = self.gives_probabilities or self._raw != "decision_function"
        classes = getattr(estimator, "classes_", None)
        if classes is not None and np.ndim(classes[0]):
            # Targets with other classes, or with labels and no scores, are explained as numbers.
            is_scored = self.gives_probabilities or self.has_raw
            are_labels = is_scored and all([*each] == [0, 1] for each in classes)
            self.task = "multilabel" if are_labels else "regression"
            self.output_names = _label_names(classes)
        elif classes is not None and _is_multilabel(estimator):
            self.task = "multilabel"
        elif classes is not None or self.gives_probabilities:
            self.task = "classification"
            self.classes = None if classes is None else list(classes)
        else:
            self.task = "regression"

    def fit_to(self, inputs: Any) -> None:
        self.dtype = np.float32 if is_float32(inputs) else np.float64
        self._restore: Callable[[Any], Any] = np.asarray
        self._all_numbers = True
        if isinstance(inputs, pd.DataFrame):
            self._restore = partial(pd.DataFrame, columns=inputs.columns, copy=False)
            self._all_numbers = all(dtype.kind in "biuf" for dtype in inputs.dtypes)
        elif is_sparse(inputs):
            self._restore = type(inputs)
        else:
            try:
                to_floats(inputs)
            except (TypeError, ValueError):  # an array of objects may hold texts
                self._all_numbers = False

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        response = "predict_proba" if self.gives_probabilities else "predict"
        scores = getattr(self.estimator, self._raw if raw and self._raw else response)(inputs)
        if isinstance(scores, list) and np.ndim(scores[0]) == 2:
            return self.join_targets(scores)
        return to_floats(scores)

    @staticmethod
    def join_targets(scores: list[Floats]) -> Floats:
        """With several targets, a binary one has one output and any other has one per class."""
        return np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in scores])

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return self._all_numbers and (bool(steps) or is_stock(self.estimator, "sklearn"))

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return self.scores(self.restored(encoded), raw=raw)

    def restored(self, encoded: Floats) -> Any:
        return self._restore(encoded.astype(self.dtype))


def _raw_method(estimator: Any) -> str | None:
    if hasattr(estimator, "decision_function"):
        return "decision_function"
    if is_stock(estimator, "sklearn", "_GeneralizedLinearRegressor"):
        return "_linear_predictor"
    return "_raw_predict" if is_stock(estimator, "sklearn", "BaseHistGradientBoosting") else None


def _is_multilabel(estimator: Any) -> bool:
    for name in ("label_binarizer_", "_label_binarizer"):
        if getattr(getattr(estimator, name, None), "y_type_", None) == "multilabel-indicator":
            return True
    return False


def _label_names(classes: list[Any]) -> list[str]:
    return [
        f"y{target}" if len(labels) == 2 else f"y{target}={class_name(label)}"
        for target, labels in enumerate(classes)
        for label in (labels[1:] if len(labels) == 2 else labels)
    ]
