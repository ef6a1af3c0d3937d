"""Path-dependent TreeSHAP without tables, by quadrature.

With z the share of the cover that passes a player's edges, and o whether the row does, the
player gains leaf · (o − z) ∫₀¹ Π (z + (o − z) t) dt, over the path's other players. That is
a polynomial, so Gauss–Legendre is exact, and it is stable at any depth since no factor is
ever divided out of a sum. The product goes down the tree and the leaves' sum comes back up.

At an edge a row has one of three states: it still passes the player, fails it now, or failed
it before. Each state has a ratio, by which the edge changes the product, and a credit: the part
of the leaves' sum that the player gets, less what its last edge above is going to give it.
A vector holds one such number for each of eight points.

Each level has a slot for its left node and one for its right. Both edges of a split have one
player, so the two nodes go up together, which halves the writes that bound the speed.
"""

from functools import lru_cache

import numpy as np
from scipy.special import roots_legendre

from whyserve.core.arrays import Floats
from whyserve.trees.forest import Forest
from whyserve.trees.jit import (
    Failures,
    Floats1,
    Floats2,
    Indices1,
    Ints1,
    Ints2,
    inlined,
    kernel,
)
from whyserve.trees.paths import Paths
from whyserve.trees.vectors import WIDTH, load, spread, store, vectors

_ROWS_AT_ONCE = 32  # their states fill one word, at two bits each
_RATIO, _CREDIT, _FACTORS = 0, 3, 6  # vectors of one slot, each followed by its states
_STATES, _IS_LEAF, _PLAYER = range(3)  # of a slot
_SLOT, _BROKEN = range(2)  # of a level of the current path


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
        np.zeros((2 * levels, 3), dtype=np.int64),
        np.zeros((levels, 2), dtype=np.int64),
        np.ones(levels),
        vectors(2 * levels * _FACTORS),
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
    factors: Floats2, slot: int, rule: Floats2, turn: int, z: float, share: float, leaf: float
) -> None:
    """A leaf's value is folded into its ratios. For a split, `leaf` is 1."""
    one, t, weight = spread(1.0), load(rule, 3 * turn), load(rule, 3 * turn + 1)
    failing, old = spread(z * share) * (one - t), spread(z) * (one - t) + t
    passing = failing + t
    both = one / (old * passing)  # one division for two
    undo = both * passing
    given = spread(1 - z) * undo
    at, scale = slot * _FACTORS, spread(leaf) * undo
    store(factors, at + _RATIO, passing * scale)
    store(factors, at + _RATIO + 1, failing * scale)
    store(factors, at + _RATIO + 2, spread(share * leaf))
    store(factors, at + _CREDIT, weight * (spread(1 - z * share) * both * old - given))
    store(factors, at + _CREDIT + 1, load(rule, 3 * turn + 2) - weight * given)


@inlined
def _descend(
    states: int, factors: Floats2, sums: Floats2, parent: int, slot: int, lanes: int
) -> None:
    """`sums` has a split's product for each lane, until the sum of its leaves replaces that."""
    for lane in range(lanes):
        ratio = load(factors, slot * _FACTORS + _RATIO + (states & 3))
        store(sums, slot * lanes + lane, load(sums, parent * lanes + lane) * ratio)
        states >>= 2


@inlined
def _ascend(
    slots: Ints2,
    factors: Floats2,
    sums: Floats2,
    totals: Floats2,
    parent: int,
    right: int,
    lanes: int,
) -> None:
    left, player = right - 1, slots[right, _PLAYER]
    left_states, left_is_leaf = slots[left, _STATES], slots[left, _IS_LEAF]
    right_states, right_is_leaf = slots[right, _STATES], slots[right, _IS_LEAF]
    for lane in range(lanes):
        product = load(sums, parent * lanes + lane)
        of_left = left * _FACTORS + (left_states & 3)
        of_right = right * _FACTORS + (right_states & 3)
        if left_is_leaf:
            left_sum = product * load(factors, of_left + _RATIO)
        else:
            left_sum = load(sums, left * lanes + lane)
        if right_is_leaf:
            right_sum = product * load(factors, of_right + _RATIO)
        else:
            right_sum = load(sums, right * lanes + lane)
        store(sums, parent * lanes + lane, left_sum + right_sum)
        at = player * lanes + lane
        total = load(totals, at) + load(factors, of_left + _CREDIT) * left_sum
        store(totals, at, total + load(factors, of_right + _CREDIT) * right_sum)
        left_states, right_states = left_states >> 2, right_states >> 2


@inlined
def _spaced(bits: int) -> int:
    """The low 32 bits, with a zero after each, which leaves room for a state in each lane."""
    bits &= 0xFFFFFFFF
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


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
    slots: Ints2,
    path: Ints2,
    z: Floats1,
    factors: Floats2,
    sums: Floats2,
    totals: Floats2,
    values: Floats2,
) -> None:
    rows, players = values.shape
    for first in range(0, rows, _ROWS_AT_ONCE):
        lanes = min(_ROWS_AT_ONCE, rows - first)
        for walk in range(len(rule) * len(roots)):
            tree, turn = divmod(walk, len(rule))
            for lane in range(lanes):
                store(sums, lane, spread(1.0))
            for node in range(roots[tree] + 1, np.int64(end[roots[tree]])):
                at = np.uint64(node)
                level, above = np.int64(depth[at]), previous[at]
                slot = 2 * level + (edge[at] & 1)  # a right edge is odd
                is_leaf = end[at] == node + 1
                was = path[above, _BROKEN]
                broken = was | _spaced(failures[edge[at], first >> 6] >> (first & 63))
                states = was << 1 | (broken ^ was)  # their sum, which would overflow in lane 31
                slots[slot, _STATES], slots[slot, _IS_LEAF] = states, is_leaf
                slots[slot, _PLAYER] = player[edge[at]]
                leaf = value[column[tree], at] if is_leaf else 1.0
                _set_factors(factors, slot, rule, turn, z[above], share[at], leaf)
                if not is_leaf:
                    path[level, _SLOT], path[level, _BROKEN] = slot, broken
                    z[level] = z[above] * share[at]
                    _descend(states, factors, sums, path[level - 1, _SLOT], slot, lanes)
                    continue
                while slot & 1:
                    parent = path[(slot >> 1) - 1, _SLOT]
                    _ascend(slots, factors, sums, totals, parent, slot, lanes)
                    slot = parent
        for at in range(players * lanes):
            for point in range(WIDTH):
                values[first + at % lanes, at // lanes] += totals[at, point]
                totals[at, point] = 0.0
