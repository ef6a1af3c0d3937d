"""AdaBoost over trees, whose leaves are votes, or the terms of a weighted median."""

from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.sklearn.trees import forest_of
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.structure.links import Affine, Link


class BoostedVotes(SklearnEstimator):
    """Each tree gives its weight to one class, and takes it evenly from the others (SAMME)."""

    def forest(self) -> NodeArrays:
        model, trees, values = self.estimator, _trees(self.estimator), []
        count, weights = model.n_classes_, model.estimator_weights_
        for member, weight in zip(model.estimators_, weights / weights.sum(), strict=False):
            votes = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
            values.append(weight * np.where(votes[:, None] == model.classes_, 1, -1 / (count - 1)))
        value = np.concatenate(values)
        if count == 2:
            value = value[:, 1:] - value[:, :1]
        return forest_of(trees, value, np.zeros(value.shape[1]))

    def forest_link(self) -> Link:
        count = self.estimator.n_classes_
        return Affine.identity(1 if count == 2 else count)


class BoostedMedian(SklearnEstimator):
    """An AdaBoostRegressor. Each tree is a margin, and the link is their weighted median."""

    def forest(self) -> NodeArrays:
        trees = _trees(self.estimator)
        value = np.concatenate([tree.value[:, 0] for tree in trees])
        return forest_of(trees, value, np.zeros(len(trees)))

    def forest_link(self) -> Link:
        return partial(_weighted_median, weights=self.estimator.estimator_weights_)


def _trees(estimator: Any) -> list[Any]:
    for member in estimator.estimators_:
        if not is_stock(member, "sklearn", "BaseDecisionTree"):
            raise Unsupported(f"its members are of {type(member).__name__}, not trees")
    return [member.tree_ for member in estimator.estimators_]


def _weighted_median(values: Floats, weights: Floats) -> Floats:
    values = np.ascontiguousarray(values)
    order = values.argsort(axis=1)
    running = weights[order].cumsum(axis=1)
    middle = (running >= running[:, -1:] / 2).argmax(axis=1)
    rows = np.arange(len(values))
    return values[rows, order[rows, middle], None]
