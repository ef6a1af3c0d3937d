"""Path-dependent TreeSHAP without tables, by quadrature.

With z the share of the cover that passes a player's edges, and o whether the row does, the
player gains leaf · (o − z) ∫₀¹ Π (z + (o − z) t) dt, over the path's other players. That is
a polynomial, so Gauss–Legendre is exact, and it is stable at any depth since no factor is
ever divided out of a sum. The product goes down the tree and the leaves' sum comes back up.

At an edge a row has one of three states: it still passes the player, fails it now, or failed
it before. Each state has a ratio, by which the edge changes the product, and a credit: the part
of the leaves' sum that the player gets, less what its last edge above is going to give it.
A vector holds one such number for each of eight points.
"""

from functools import lru_cache

import numpy as np
from scipy.special import roots_legendre

from whyserve.core.arrays import Floats
from whyserve.methods.tree_shap.forest import Forest
from whyserve.methods.tree_shap.jit import (
    LANES,
    Failures,
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Ints1,
    inlined,
    kernel,
)
from whyserve.methods.tree_shap.paths import Paths
from whyserve.methods.tree_shap.vectors import WIDTH, load, spread, store, vectors

_ROWS_AT_ONCE = LANES // 4  # so that their products stay in the first-level cache
_RATIO, _CREDIT, _FACTORS = 0, 3, 6  # vectors of one level, each followed by its states
_WAS, _BROKEN, _PLAYER = range(3)


def walk_path_dependent(paths: Paths, forest: Forest, failures: Failures, values: Floats) -> None:
    """Add each row's Shapley values to `values`."""
    layout, levels = paths.layout, forest.levels
    lanes = min(len(values), _ROWS_AT_ONCE)
    _walk(
        forest.roots,
        forest.column,
        layout.end,
        layout.depth,
        layout.edge,
        layout.share,
        layout.value,
        paths.player,
        paths.previous,
        failures,
        _quadrature(-(-forest.most_players // (2 * WIDTH))),
        np.zeros((levels, 3), dtype=np.uint32),
        np.ones(levels),
        vectors(levels * _FACTORS),
        vectors(2 * levels * lanes),
        vectors(paths.players * lanes),
        values,
    )


@lru_cache(maxsize=64)
def _quadrature(passes: int) -> Floats:
    """A vector of points on [0, 1] and then one of weights, for each pass."""
    points, weights = roots_legendre(passes * WIDTH)
    return np.hstack([(points + 1).reshape(-1, WIDTH), weights.reshape(-1, WIDTH)]) / 2


@inlined
def _set_factors(
    factors: Floats2, level: int, rule: Floats2, turn: int, z: float, share: float
) -> None:
    one, t, weight = spread(1.0), load(rule, 2 * turn), load(rule, 2 * turn + 1)
    failing = spread(z * share) * (one - t)
    passing, undo = failing + t, one / (spread(z) * (one - t) + t)
    given = spread(1 - z) * undo
    at = level * _FACTORS
    store(factors, at + _RATIO, passing * undo)
    store(factors, at + _RATIO + 1, failing * undo)
    store(factors, at + _RATIO + 2, spread(share))
    store(factors, at + _CREDIT, weight * (spread(1 - z * share) / passing - given))
    store(factors, at + _CREDIT + 1, weight / (t - one) - weight * given)


@inlined
def _state(state: Indices2, level: int, lane: int) -> int:
    return (state[level, _WAS] >> lane & 1) + (state[level, _BROKEN] >> lane & 1)


@inlined
def _descend(state: Indices2, factors: Floats2, sums: Floats2, level: int, lanes: int) -> None:
    """`sums` has a product, and the sum of the leaves so far, for each level and lane."""
    for lane in range(lanes):
        at = 2 * (level * lanes + lane)
        ratio = load(factors, level * _FACTORS + _RATIO + _state(state, level, lane))
        store(sums, at, load(sums, at - 2 * lanes) * ratio)
        store(sums, at + 1, spread(0.0))


@inlined
def _ascend(
    state: Indices2,
    factors: Floats2,
    sums: Floats2,
    totals: Floats2,
    level: int,
    lanes: int,
    leaf: float | None,
) -> None:
    first = np.int64(state[level, _PLAYER]) * lanes
    for lane in range(lanes):
        own = level * _FACTORS + _state(state, level, lane)
        parent = 2 * ((level - 1) * lanes + lane)
        if leaf is None:
            below = load(sums, parent + 2 * lanes + 1)
        else:
            below = load(sums, parent) * load(factors, own + _RATIO) * spread(leaf)
        store(sums, parent + 1, load(sums, parent + 1) + below)
        credit = load(factors, own + _CREDIT)
        store(totals, first + lane, load(totals, first + lane) + credit * below)


@kernel
def _walk(
    roots: Ints1,
    column: Ints1,
    end: Indices1,
    depth: Indices1,
    edge: Indices1,
    share: Floats1,
    value: Floats2,
    player: Indices1,
    previous: Indices1,
    failures: Failures,
    rule: Floats2,
    state: Indices2,
    z: Floats1,
    factors: Floats2,
    sums: Floats2,
    totals: Floats2,
    values: Floats2,
) -> None:
    rows, players = values.shape
    for first in range(0, rows, _ROWS_AT_ONCE):
        lanes = min(_ROWS_AT_ONCE, rows - first)
        for lane in range(lanes):
            store(sums, 2 * lane, spread(1.0))
        for walk in range(len(rule) * len(roots)):
            tree, turn = divmod(walk, len(rule))
            stop = np.int64(end[roots[tree]])
            for node in range(roots[tree] + 1, stop):
                level, above = np.int64(depth[node]), previous[node]
                failed = failures[edge[node], first // LANES] >> first % LANES
                state[level, _WAS] = state[above, _BROKEN]
                state[level, _BROKEN] = state[above, _BROKEN] | failed
                state[level, _PLAYER] = player[edge[node]]
                z[level] = z[above] * share[node]
                _set_factors(factors, level, rule, turn, z[above], share[node])
                if end[node] > node + 1:
                    _descend(state, factors, sums, level, lanes)
                    continue
                _ascend(state, factors, sums, totals, level, lanes, value[column[tree], node])
                following = np.int64(depth[node + 1]) if node + 1 < stop else 1
                for done in range(level - 1, following - 1, -1):
                    _ascend(state, factors, sums, totals, done, lanes, None)
        for at in range(players * lanes):
            for point in range(WIDTH):
                values[first + at % lanes, at // lanes] += totals[at, point]
                totals[at, point] = 0.0
