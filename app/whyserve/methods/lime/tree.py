"""The tree surrogate: a player gets the changes in the mean at its splits on the row's path."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.pacing import checkpoint
from whyserve.methods.intervals import widened_stderr
from whyserve.methods.lime.neighborhood import (
    Fit,
    Neighborhood,
    centred_scores,
    replicates,
    reported,
)
from whyserve.methods.lime.options import REPLICATES

SMALLEST_LEAF = 0.002  # as a share of the weight

Bounds = dict[int, tuple[float, float]]


def fit_tree(
    around: Neighborhood, max_depth: int, max_features: int | None, sums: Floats | None
) -> Fit:
    mean_score, targets = centred_scores(around)
    # The library's thresholds for "no difference" are absolute, so both sides are made of size 1.
    size = float(np.abs(around.features).max()) or 1.0
    features = np.divide(around.features.T, size, dtype=np.float32, order="F")
    origin = np.full((1, features.shape[1]), around.origin / size, np.float32)
    depth = min(max_depth, max_features or max_depth)
    values = np.zeros_like(around.contrasts.values)
    strays = np.zeros((REPLICATES - 1, *values.shape))
    diagnostics = []
    for output, target in enumerate(targets.T):
        spread = float(np.abs(target).max()) or 1.0
        target = target / spread
        tree = _grow(features, target, around.weights, depth)
        changes, bounds = _follow(tree, origin)
        # A tree on half of the sample strays as far from this one as this one does from the
        # limit. New trees also show when another feature could have won a split.
        halves = (_grow(features, target, half, depth) for half in _half_samples(around.weights))
        strays[:, output] = [(_follow(half, origin)[0] - changes) * spread for half in halves]
        values[output] = changes * spread
        rule = [around.describe(at, low * size, high * size) for at, (low, high) in bounds.items()]
        diagnostics.append(
            {
                "r2": float(tree.score(features, target, sample_weight=around.weights)),
                "rule": " and ".join(rule),
                "rule_prediction": float(mean_score[output] + values[output].sum()),
            }
        )
    return Fit(
        *reported(around, values, strays, _spread, max_features, sums), mean_score, diagnostics
    )


def _spread(strays: Floats) -> Floats:
    return widened_stderr((strays**2).mean(axis=0), len(strays))


def _grow(features: Any, target: Floats, weights: Floats, depth: int) -> Any:
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(
        max_depth=depth,
        min_weight_fraction_leaf=SMALLEST_LEAF,
        min_impurity_decrease=1e-12,  # rounding in a pure node is no reason to split it
        random_state=0,
    )
    return tree.fit(features, target, sample_weight=weights)


def _follow(tree: Any, origin: Any) -> tuple[Floats, Bounds]:
    """Each player's part of the way from the root's mean to the leaf's, and its bounds there."""
    nodes = tree.tree_
    changes = np.zeros(origin.shape[1])
    bounds: Bounds = {}
    for node, child in pairwise(nodes.decision_path(origin).indices):
        player, threshold = int(nodes.feature[node]), float(nodes.threshold[node])
        changes[player] += nodes.value[child, 0, 0] - nodes.value[node, 0, 0]
        low, high = bounds.get(player, (-np.inf, np.inf))
        went_left = child == nodes.children_left[node]
        bounds[player] = (low, threshold) if went_left else (threshold, high)
    return changes, bounds


def _half_samples(weights: Floats) -> Iterator[Floats]:
    """Weights that keep half of the replicates, in balanced and orthogonal choices."""
    from scipy.linalg import hadamard

    sizes = [part.stop - part.start for part in replicates(len(weights))]
    for signs in hadamard(REPLICATES)[1:]:
        checkpoint()
        yield np.maximum(weights, 1e-100) * np.repeat(signs > 0, sizes)
