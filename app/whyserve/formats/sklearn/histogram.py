"""Histogram gradient boosting."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.formats.sklearn.trees import CategoricalEstimator
from whyserve.formats.tabular.forest import FLOAT64_TOLERANCE, NodeArrays, members, truncating_to
from whyserve.structure.trees import LEAF


class HistogramTrees(CategoricalEstimator):
    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._trees = [tree for stage in estimator._predictors for tree in stage]
        self._base = estimator._baseline_prediction.ravel()
        self._categories = estimator._bin_mapper.make_known_categories_bitsets()

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        table = encoded.take(self.order, axis=1)
        scores = np.tile(self._base[:, None], len(table))
        per_score = list(scores)
        for at, tree in enumerate(self._trees):
            per_score[at % len(scores)] += tree.predict(table, *self._categories, n_threads=1)
        if raw:
            return scores.T
        loss = self.estimator._loss
        return loss.predict_proba(scores.T) if self.classes else loss.link.inverse(scores.T)

    def forest(self) -> NodeArrays:
        nodes = np.concatenate([tree.nodes for tree in self._trees])
        sizes = np.array([len(tree.nodes) for tree in self._trees])
        tree_of = np.arange(len(sizes)).repeat(sizes)
        leaf = nodes["is_leaf"] > 0
        categorical = (nodes["is_categorical"] > 0) & ~leaf
        exceptions = {}
        for at in np.flatnonzero(categorical).tolist():
            bitset = self._trees[tree_of[at]].raw_left_cat_bitsets[nodes["bitset_idx"][at]]
            exceptions[at] = truncating_to(members(bitset), float32=False)
        return NodeArrays(
            sizes=sizes,
            left=np.where(leaf, LEAF, nodes["left"].astype(np.intp)),
            right=nodes["right"].astype(np.intp),
            feature=self.order[nodes["feature_idx"]],
            threshold=np.where(categorical, np.nan, nodes["num_threshold"]),
            missing_left=nodes["missing_go_to_left"],
            cover=nodes["count"],
            gain=nodes["gain"],
            value=nodes["value"][:, None],
            first_score=np.arange(len(sizes)) % len(self._base),
            base=self._base,
            tolerance=FLOAT64_TOLERANCE,
            exceptions=exceptions,
        )
