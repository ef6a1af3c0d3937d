"""Check the estimators of an untrusted file before any of them predicts."""

from typing import Any

import numpy as np
from sklearn.ensemble._forest import BaseForest
from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors._base import NeighborsBase
from sklearn.svm._base import BaseLibSVM
from sklearn.tree import BaseDecisionTree
from sklearn.tree._tree import Tree

from whyserve.formats.base import comes_from
from whyserve.formats.lightgbm import files as lightgbm_files
from whyserve.formats.tabular.integrity import check_splits, ensure, within
from whyserve.formats.tabular.pipeline import reachable
from whyserve.formats.xgboost import files as xgboost_files
from whyserve.formats.xgboost import ubjson

_BITSET_WORDS = 8


class Sealed:
    """The stored state of a native object, which is rebuilt only after a check."""

    def __setstate__(self, state: Any) -> None:
        self.state = state


def check_estimators(model: Any) -> None:
    """Raise if one is unsound, and unseal their boosters and search trees."""
    parts = list(reachable(model))
    for part in parts:
        if isinstance(part, Tree):
            _check_tree(part)
        elif hasattr(part, "check_format") and not isinstance(part, type):
            part.check_format(full_check=True)  # a sparse matrix
    for part in parts:
        _check_estimator(part)
    for part in parts:  # last, since this has a model predict
        if isinstance(part, BaseGradientBoosting) and hasattr(part, "estimators_"):
            start = part._raw_predict_init(np.zeros((1, part.n_features_in_), np.float32))
            ensure(start.shape == (1, part.estimators_.shape[1]), "its trees have other classes")


def _check_estimator(part: Any) -> None:
    if isinstance(part, BaseDecisionTree) and hasattr(part, "tree_"):
        _check_width(part, [part])
    elif isinstance(part, BaseForest | BaseGradientBoosting) and hasattr(part, "estimators_"):
        _check_width(part, np.ravel(part.estimators_))
    elif isinstance(part, BaseHistGradientBoosting):
        for stage in getattr(part, "_predictors", ()):
            for tree in stage:
                _check_histogram_tree(tree, part)
    elif isinstance(part, BaseLibSVM) and hasattr(part, "support_"):
        _check_support_vectors(part)
    elif isinstance(part, CountVectorizer | HashingVectorizer):
        ensure(part.input == "content", "a vectorizer would open the files that rows name")
    elif isinstance(part, NeighborsBase) and getattr(part, "_tree", None) is not None:
        kind = KDTree if part._fit_method == "kd_tree" else BallTree
        metric = {"metric": part.effective_metric_, **part.effective_metric_params_}
        part._tree = kind(part._fit_X, part.leaf_size, **metric)
    elif isinstance(getattr(part, "_Booster", None), Sealed):
        part._Booster = _unsealed_booster(part, part._Booster.state)


def _check_tree(tree: Tree) -> None:
    ensure(tree.node_count == tree.capacity and tree.value.size, "a tree's nodes are miscounted")
    splits = tree.children_left != -1
    left, right, feature = tree.children_left, tree.children_right, tree.feature
    check_splits(left[splits], right[splits], feature[splits], tree.node_count, tree.n_features)


def _check_width(estimator: Any, members: Any) -> None:
    """Inputs are validated against the estimator's width, and then indexed by its trees."""
    widths = {member.tree_.n_features for member in members}
    ensure(widths == {estimator.n_features_in_}, "its trees are for other columns")


def _check_histogram_tree(tree: Any, estimator: Any) -> None:
    splits = tree.nodes[tree.nodes["is_leaf"] == 0]
    categorical = np.asarray(estimator._bin_mapper.is_categorical_)
    width = min(estimator.n_features_in_, len(categorical))
    check_splits(splits["left"], splits["right"], splits["feature_idx"], len(tree.nodes), width)
    listed, sets = splits[splits["is_categorical"] > 0], tree.raw_left_cat_bitsets
    sound = within(listed["bitset_idx"], 0, len(sets)) and sets.shape[1] == _BITSET_WORDS
    ensure(sound and categorical[listed["feature_idx"]].all(), "a category split has no list")


def _check_support_vectors(machine: Any) -> None:
    classes, vectors = len(machine._n_support), len(machine.support_)
    pairs = classes * (classes - 1) // 2
    sound = (
        within(machine._n_support, 0, vectors + 1)
        and within(machine.support_, 0, machine.shape_fit_[0])
        and machine._dual_coef_.shape == (classes - 1, vectors)
        and machine._intercept_.shape == (pairs,)
        and len(machine._probA) == len(machine._probB) in (0, pairs)
        and (
            machine.kernel == "precomputed"
            or machine.support_vectors_.shape == (vectors, machine.n_features_in_)
        )
    )
    ensure(sound, "its support vectors don't fit together")


def _unsealed_booster(estimator: Any, state: dict[str, Any]) -> Any:
    if comes_from(estimator, "xgboost"):
        return xgboost_files.load_checked(ubjson.decode(bytes(state["handle"]))["Model"])
    return lightgbm_files.load_checked(state["_handle"])
