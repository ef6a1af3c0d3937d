"""AdaBoost and IsolationForest, whose trees don't simply add up to their scores."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.formats.sklearn.isolation import relative_depths
from whyserve.formats.sklearn.trees import forest_of
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.structure.links import Affine, Bend, chain
from whyserve.structure.trees import LEAF


def bent_forest(estimator: Any) -> tuple[NodeArrays, Bend] | None:
    """Trees that add up to margins, and the bend from those to the estimator's raw scores."""
    for name, parse in _PARSERS.items():
        if is_stock(estimator, "sklearn", name):
            for member in estimator.estimators_:
                if not is_stock(member, "sklearn", "BaseDecisionTree"):
                    raise Unsupported(f"its members are of {type(member).__name__}, not trees")
            return parse(estimator, [member.tree_ for member in estimator.estimators_])
    return None


def _boosted_votes(estimator: Any, trees: list[Any]) -> tuple[NodeArrays, Bend]:
    """Each tree gives its weight to one class, and takes it evenly from the others (SAMME)."""
    count, weights = estimator.n_classes_, estimator.estimator_weights_
    values = []
    for member, weight in zip(estimator.estimators_, weights / weights.sum(), strict=False):
        votes = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        values.append(weight * np.where(votes[:, None] == estimator.classes_, 1, -1 / (count - 1)))
    value = np.concatenate(values)
    if count == 2:
        value = value[:, 1:] - value[:, :1]
    return forest_of(trees, value, np.zeros(value.shape[1])), Affine.of(np.eye(value.shape[1]))


def _boosted_median(estimator: Any, trees: list[Any]) -> tuple[NodeArrays, Bend]:
    """Each tree is a margin of its own."""
    value = np.concatenate([tree.value[:, 0] for tree in trees])
    median = partial(_weighted_median, weights=estimator.estimator_weights_)
    return forest_of(trees, value, np.zeros(len(trees))), median


def _weighted_median(values: Floats, weights: Floats) -> Floats:
    values = np.ascontiguousarray(values)
    order = values.argsort(axis=1)
    running = weights[order].cumsum(axis=1)
    middle = (running >= running[:, -1:] / 2).argmax(axis=1)
    rows = np.arange(len(values))
    return values[rows, order[rows, middle], None]


def _isolation(estimator: Any, trees: list[Any]) -> tuple[NodeArrays, Bend]:
    forest = forest_of(trees, np.concatenate(relative_depths(estimator))[:, None], np.zeros(1))
    if len(estimator.estimators_features_[0]) < estimator.n_features_in_:
        chosen = zip(trees, estimator.estimators_features_, strict=True)
        feature = np.concatenate([own[tree.feature.clip(0)] for tree, own in chosen])
        forest = replace(forest, feature=np.where(forest.left == LEAF, 0, feature))
    minus = Affine.of(-np.eye(1))
    return forest, chain(minus, np.exp2, Affine.of(-np.eye(1), -estimator.offset_))


_PARSERS = {
    "AdaBoostClassifier": _boosted_votes,
    "AdaBoostRegressor": _boosted_median,
    "IsolationForest": _isolation,
}
