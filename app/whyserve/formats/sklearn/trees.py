"""Single trees, forests, bagged trees and classic gradient boosting."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import Unsupported
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.tabular.estimator import to_floats
from whyserve.formats.tabular.forest import (
    FLOAT64_TOLERANCE,
    NodeArrays,
    last_rounding_to,
    members,
    truncating_to,
)

_BITSET_SPLIT, _HASH_SPLIT = 1, 2  # values of `split_kind`, from scikit-learn 1.10 on


class CategoricalEstimator(SklearnEstimator):
    """An estimator that may code some columns itself, and then moves them to the front."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._preprocessor = getattr(estimator, "_preprocessor", None)
        self.order: Ints = np.arange(estimator.n_features_in_)
        if self._preprocessor is not None:
            self.order = np.argsort(~estimator.is_categorical_, kind="stable")
            encoder = self._preprocessor.transformers_[0][1]
            self.labels = dict(
                zip(self.order.tolist(), map(list, encoder.categories_), strict=False)
            )

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return True

    def coded(self, inputs: Any) -> Floats:
        if self._preprocessor is None:
            return to_floats(inputs)
        return to_floats(self._preprocessor.transform(inputs))[:, np.argsort(self.order)]


class AveragedTrees(CategoricalEstimator):
    """One tree, or the mean of several."""

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self._trees = [each.tree_ for each in getattr(estimator, "estimators_", [estimator])]

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        table = np.ascontiguousarray(encoded, dtype=np.float32)
        total = sum(tree.predict(table) for tree in self._trees) / len(self._trees)
        return self._by_output(np.reshape(total, (len(table), self._trees[0].n_outputs, -1)))

    def forest(self) -> NodeArrays:
        value = self._by_output(np.concatenate([tree.value for tree in self._trees]))
        return forest_of(self._trees, value / len(self._trees), np.zeros(value.shape[1]))

    def _by_output(self, values: Floats) -> Floats:
        """Values come as (rows, targets, most classes of any target)."""
        if values.shape[1] == 1:
            return values[:, 0]
        counts = self._trees[0].n_classes
        return self.join_targets([values[:, at, :count] for at, count in enumerate(counts)])


class BaggedTrees(SklearnEstimator):
    """Each tree sees its own choice of the columns, and maybe not every class."""

    def forest(self) -> NodeArrays:
        bagged = self.estimator.estimators_
        if any(getattr(each, "is_categorical_", None) is not None for each in bagged):
            raise Unsupported("each of its trees codes the categories in its own way")
        width = len(self.classes) if self.classes else bagged[0].n_outputs_
        values = [np.zeros((each.tree_.node_count, width)) for each in bagged]
        for each, value in zip(bagged, values, strict=True):
            places = each.classes_.astype(np.intp) if self.classes else slice(None)
            value[:, places] = each.tree_.value.reshape(len(value), -1) / len(bagged)
        forest = forest_of([each.tree_ for each in bagged], np.concatenate(values), np.zeros(width))
        chosen = zip(bagged, self.estimator.estimators_features_, strict=True)
        forest.feature[:] = np.concatenate(
            [own[each.tree_.feature.clip(0)] for each, own in chosen]
        )
        return forest


class BoostedTrees(SklearnEstimator):
    def __init__(self, estimator: Any) -> None:
        from sklearn.dummy import DummyClassifier, DummyRegressor
        from sklearn.ensemble._gradient_boosting import predict_stages

        super().__init__(estimator)
        self._predict_stages = predict_stages
        self._base: Floats | None = None
        if isinstance(estimator.init_, DummyClassifier | DummyRegressor | str):
            self._base = estimator._raw_predict_init(np.zeros((1, self.width or 0), np.float32))[0]

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        if self._base is None:
            return super().scores_encoded(encoded, raw=raw)
        model, scores = self.estimator, np.tile(self._base, (len(encoded), 1))
        table = np.ascontiguousarray(encoded, dtype=np.float32)
        self._predict_stages(model.estimators_, table, model.learning_rate, scores)
        return scores if raw or not self.classes else model._loss.predict_proba(scores)

    def forest(self) -> NodeArrays:
        if self._base is None:
            raise Unsupported("its trees start from another model's predictions")
        trees = [each.tree_ for each in self.estimator.estimators_.ravel()]
        value = np.concatenate([tree.value[:, 0] for tree in trees])
        return forest_of(trees, value * self.estimator.learning_rate, self._base)


def forest_of(trees: Sequence[Any], value: Floats, base: Floats) -> NodeArrays:
    nodes = np.concatenate([tree.__getstate__()["nodes"] for tree in trees])
    sizes = np.array([tree.node_count for tree in trees])
    root = (np.cumsum(sizes) - sizes).repeat(sizes)
    left, right, cover = nodes["left_child"], nodes["right_child"], nodes["weighted_n_node_samples"]
    loss = cover * nodes["impurity"]
    threshold = last_rounding_to(nodes["threshold"])
    exceptions = {}
    if "split_kind" in (nodes.dtype.names or ()):
        for at in np.flatnonzero(np.isin(nodes["split_kind"], (_BITSET_SPLIT, _HASH_SPLIT))):
            threshold[at] = np.nan
            exceptions[int(at)] = truncating_to(_left_codes(nodes[at], trees[0]), float32=True)
    return NodeArrays(
        sizes=sizes,
        left=left,
        right=right,
        feature=nodes["feature"],
        threshold=threshold,
        missing_left=nodes["missing_go_to_left"],
        cover=cover,
        gain=loss - loss[root + left] - loss[root + right],
        value=value,
        first_score=np.arange(len(trees)) % (len(base) // value.shape[1]),
        base=base,
        tolerance=FLOAT64_TOLERANCE,
        exceptions=exceptions,
    )


def _left_codes(node: np.void, tree: Any) -> Ints:
    """A random split keeps only a seed, and sends a category left if their hash is odd."""
    if node["split_kind"] == _BITSET_SPLIT:
        return members(node["left_cat_bitset"])
    hashed = np.arange(tree._n_categories[node["feature"]], dtype=np.uint32)
    hashed ^= node["left_cat_bitset"][0]
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        hashed = (hashed ^ hashed >> shift) * np.uint32(factor)
    return np.flatnonzero(hashed & 1)
