"""IsolationForest (Liu, Ting and Zhou, 2008), whose score is a bend of a row's mean depth."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.formats.sklearn.estimator import SklearnEstimator


class IsolationTrees(SklearnEstimator):
    """Its own `decision_function` takes 10 ms to start, so encoded rows ask its trees directly."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._depths = relative_depths(estimator)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        model, depth = self.estimator, np.zeros(len(encoded))
        table = np.ascontiguousarray(encoded, dtype=np.float32)
        members = zip(model.estimators_, model.estimators_features_, self._depths, strict=True)
        for member, columns, depths in members:
            own = table if len(columns) == table.shape[1] else table.take(columns, axis=1)
            depth += depths[member.tree_.apply(own)]
        return (-np.exp2(-depth) - model.offset_)[:, None]


def relative_depths(estimator: Any) -> list[Floats]:
    """By tree and node. They add up to a row's mean depth, over that of a typical row."""
    trees = [member.tree_ for member in estimator.estimators_]
    typical = len(trees) * _depth_to_go(np.array(estimator.max_samples_))
    return [(t.compute_node_depths() - 1 + _depth_to_go(t.n_node_samples)) / typical for t in trees]


def _depth_to_go(rows: np.ndarray) -> Floats:
    """The mean depth of a failed search in a random binary tree of this many rows."""
    many = 2 * (np.log(np.maximum(rows, 2) - 1.0) + np.euler_gamma) - 2 * (rows - 1.0) / rows
    return np.where(rows > 2, many, rows - 1.0)
