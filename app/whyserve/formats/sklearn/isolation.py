"""IsolationForest (Liu, Ting and Zhou, 2008), whose score is a function of a row's mean depth."""

from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.sklearn.trees import forest_of
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.structure.links import Affine, Link, chain
from whyserve.structure.trees import LEAF


class IsolationTrees(SklearnEstimator):
    """An IsolationForest. Its `decision_function` takes 10 ms to start, so encoded rows ask its
    trees directly.
    """

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._depths = _relative_depths(estimator)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        model, depth = self.estimator, np.zeros(len(encoded))
        table = np.ascontiguousarray(encoded, dtype=np.float32)
        members = zip(model.estimators_, model.estimators_features_, self._depths, strict=True)
        for member, columns, depths in members:
            own = table if len(columns) == table.shape[1] else table.take(columns, axis=1)
            depth += depths[member.tree_.apply(own)]
        return (-np.exp2(-depth) - model.offset_)[:, None]

    def forest(self) -> NodeArrays:
        model, trees = self.estimator, [member.tree_ for member in self.estimator.estimators_]
        forest = forest_of(trees, np.concatenate(self._depths)[:, None], np.zeros(1))
        if len(model.estimators_features_[0]) == model.n_features_in_:
            return forest
        chosen = zip(trees, model.estimators_features_, strict=True)
        feature = np.concatenate([own[tree.feature.clip(0)] for tree, own in chosen])
        return replace(forest, feature=np.where(forest.left == LEAF, 0, feature))

    def forest_link(self) -> Link:
        minus = -np.eye(1)
        return chain(Affine.of(minus), np.exp2, Affine.of(minus, -self.estimator.offset_))


def _relative_depths(estimator: Any) -> list[Floats]:
    """Each tree's node values, which add up to a row's mean depth over that of a typical row."""
    trees = [member.tree_ for member in estimator.estimators_]
    typical = len(trees) * _depth_to_go(np.array(estimator.max_samples_))
    return [(t.compute_node_depths() - 1 + _depth_to_go(t.n_node_samples)) / typical for t in trees]


def _depth_to_go(rows: np.ndarray) -> Floats:
    """The mean depth of a failed search in a random binary tree of this many rows."""
    many = 2 * (np.log(np.maximum(rows, 2) - 1.0) + np.euler_gamma) - 2 * (rows - 1.0) / rows
    return np.where(rows > 2, many, rows - 1.0)
