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
    Failures,
    Floats1,
    Floats2,
    Indices1,
    Ints1,
    Ints2,
    inlined,
    kernel,
)
from whyserve.methods.tree_shap.paths import Paths
from whyserve.methods.tree_shap.vectors import WIDTH, load, spread, store, vectors

_ROWS_AT_ONCE = 16  # so that their products stay in the first-level cache
_RATIO, _CREDIT, _FACTORS = 0, 3, 6  # vectors of one level, each followed by its states
_STATES, _BROKEN, _PLAYER = range(3)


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
        np.zeros((levels, 3), dtype=np.int64),
        np.ones(levels),
        vectors(levels * _FACTORS),
        vectors(2 * levels * lanes),
        vectors(paths.players * lanes),
        values,
    )


@lru_cache(maxsize=64)
def _quadrature(passes: int) -> Floats:
    """For each pass, a vector each of points on [0, 1], weights, and weights / (point − 1)."""
    points, weights = (each.reshape(passes, WIDTH) / 2 for each in roots_legendre(passes * WIDTH))
    return np.hstack([points + 0.5, weights, weights / (points - 0.5)])


@inlined
def _set_factors(
    factors: Floats2, level: int, rule: Floats2, turn: int, z: float, share: float
) -> None:
    one, t, weight = spread(1.0), load(rule, 3 * turn), load(rule, 3 * turn + 1)
    failing, old = spread(z * share) * (one - t), spread(z) * (one - t) + t
    passing = failing + t
    both = one / (old * passing)  # one division for two
    undo = both * passing
    given = spread(1 - z) * undo
    at = level * _FACTORS
    store(factors, at + _RATIO, passing * undo)
    store(factors, at + _RATIO + 1, failing * undo)
    store(factors, at + _RATIO + 2, spread(share))
    store(factors, at + _CREDIT, weight * (spread(1 - z * share) * both * old - given))
    store(factors, at + _CREDIT + 1, load(rule, 3 * turn + 2) - weight * given)


@inlined
def _descend(states: int, factors: Floats2, sums: Floats2, level: int, lanes: int) -> None:
    """`sums` has a product, and the sum of the leaves so far, for each level and lane."""
    for lane in range(lanes):
        at, own = 2 * (level * lanes + lane), level * _FACTORS + (states & 3)
        store(sums, at, load(sums, at - 2 * lanes) * load(factors, own + _RATIO))
        store(sums, at + 1, spread(0.0))
        states >>= 2


@inlined
def _ascend(
    states: int,
    player: int,
    factors: Floats2,
    sums: Floats2,
    totals: Floats2,
    level: int,
    lanes: int,
    leaf: float | None,
) -> None:
    for lane in range(lanes):
        parent, own = 2 * ((level - 1) * lanes + lane), level * _FACTORS + (states & 3)
        if leaf is None:
            below = load(sums, parent + 2 * lanes + 1)
        else:
            below = load(sums, parent) * load(factors, own + _RATIO) * spread(leaf)
        store(sums, parent + 1, load(sums, parent + 1) + below)
        at = player * lanes + lane
        store(totals, at, load(totals, at) + load(factors, own + _CREDIT) * below)
        states >>= 2


@inlined
def _spaced(bits: int) -> int:
    """The low 16 bits, with a zero after each, so that two such sets add up lane by lane."""
    bits &= 0xFFFF
    bits = (bits | bits << 8) & 0x00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F
    bits = (bits | bits << 2) & 0x33333333
    return (bits | bits << 1) & 0x55555555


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
    state: Ints2,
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
                at = np.uint64(node)
                level, above, own = depth[at], previous[at], edge[at]
                was = state[above, _BROKEN]
                broken = was | _spaced(failures[own, first >> 6] >> (first & 63))
                who, states = np.int64(player[own]), was + broken
                _set_factors(factors, np.int64(level), rule, turn, z[above], share[at])
                if end[at] > node + 1:
                    state[level, _STATES], state[level, _BROKEN] = states, broken
                    state[level, _PLAYER], z[level] = who, z[above] * share[at]
                    _descend(states, factors, sums, np.int64(level), lanes)
                    continue
                leaf = value[column[tree], at]
                _ascend(states, who, factors, sums, totals, np.int64(level), lanes, leaf)
                following = np.int64(depth[node + 1]) if node + 1 < stop else 1
                for done in range(level - 1, following - 1, -1):
                    states, who = state[done, _STATES], state[done, _PLAYER]
                    _ascend(states, who, factors, sums, totals, done, lanes, None)
        for at in range(players * lanes):
            for point in range(WIDTH):
                values[first + at % lanes, at // lanes] += totals[at, point]
                totals[at, point] = 0.0
