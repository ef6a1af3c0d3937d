"""Interventional TreeSHAP without tables: one walk per row, over many background rows at once.

A mix of the row and a background row can reach a leaf unless some player fails in both. If
the background row fails a players and the row fails c, each of the a gains the leaf's value
times (a − 1)! c! / (a + c)!, and each of the c loses it times a! (c − 1)! / (a + c)!.

The walk carries a bit set of the background rows that are still alive, and skips a subtree
once it is empty. Leaves add to running totals. The edge where a player first fails credits
it with the growth of those totals between entering the subtree and leaving it.
"""

from functools import lru_cache

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats
from whyserve.trees.forest import Forest, shapley_weights
from whyserve.trees.jit import (
    LANES,
    Failures,
    Floats1,
    Floats2,
    Floats3,
    Indices1,
    Ints1,
    Ints2,
    inlined,
    kernel,
)
from whyserve.trees.paths import Paths

BACKGROUND_ROWS = 2 * LANES  # in one walk

# The state of each level. The first three are sets of background rows, of two words each:
# those alive, those that fail the edge's player, and the living that do so for the first time.
_ALIVE, _FAILED, _FRESH = 0, 2, 4
_BROKEN, _LOSES, _C, _PLAYER, _FIELDS = range(6, 11)  # _LOSES: the row first fails it here


def walk_interventional(
    paths: Paths,
    forest: Forest,
    failures: Failures,
    background: Failures,
    background_rows: int | None,
    values: Floats,
) -> None:
    """Add the sum of each row's Shapley values against each background row to `values`.

    Where `background_rows` is None, each row has one: the background row in its own place.
    """
    layout = paths.layout
    everyone = np.packbits(np.arange(BACKGROUND_ROWS) < (background_rows or 0), bitorder="little")
    state = np.zeros((forest.levels, _FIELDS), dtype=np.int64)
    state[0, _ALIVE : _ALIVE + 2] = everyone.view("<i8")
    _walk(
        forest.roots,
        forest.column,
        layout.end,
        layout.depth,
        layout.edge,
        layout.value,
        paths.player,
        paths.previous,
        failures,
        background,
        int(background_rows is None),
        _leaf_weights(forest.most_players),
        state,
        np.zeros(forest.levels),
        np.zeros(BACKGROUND_ROWS, dtype=np.uint32),
        np.zeros(BACKGROUND_ROWS),
        values,
    )


@lru_cache(maxsize=8)
def _leaf_weights(players: int) -> Floats:
    """[c, a] is the gain and the loss."""
    weights = np.zeros((players + 1, players + 1, 2))
    weights[:, 1:, 0] = shapley_weights(players)[:, :-1]
    weights[1:, :, 1] = shapley_weights(players)[:-1]
    return weights


@inlined
def _pop(low: int, high: int) -> tuple[np.uint64, int, int]:
    """A set's first member, and the rest. One loop over both words mispredicts half as often."""
    in_high = np.int64(low == 0)
    member = trailing_zeros(low | high & -in_high) + LANES * in_high
    return np.uint64(member), low & low - 1, high & high - in_high


@inlined
def _recount(low: int, high: int, change: int, a: Indices1, gains: Floats1) -> float:
    """Change how many players these background rows fail, and sum their gains so far."""
    total = 0.0
    while low | high:
        member, low, high = _pop(low, high)
        a[member] += change
        total += gains[member]
    return total


@inlined
def _reach_leaf(
    state: Ints2, level: int, leaf: float, weights: Floats3, a: Indices1, gains: Floats1
) -> tuple[float, float]:
    """What the leaf's own edge gains, and what each player that the row fails loses."""
    low, high, c = state[level, _ALIVE], state[level, _ALIVE + 1], np.uint64(state[level, _C])
    gained = lost = 0.0
    while low | high:
        member, low, high = _pop(low, high)
        fresh = state[level, _FRESH + (np.int64(member) >> 6)] >> (np.int64(member) & 63) & 1
        failed = np.uint64(a[member] + fresh)
        gain = leaf * weights[c, failed, 0]
        gains[member] += gain
        gained += gain * fresh
        lost += weights[c, failed, 1]
    return gained, leaf * lost


@inlined
def _enter(
    state: Ints2, level: int, above: int, row_fails: int, low_fails: int, high_fails: int
) -> bool:
    """Set a level's state from its parent's and from that of its player's last edge."""
    broken = state[above, _BROKEN] | row_fails
    for word, fails in enumerate((low_fails, high_fails)):
        before = state[above, _FAILED + word]
        alive = state[level - 1, _ALIVE + word] & ~((before | fails) & -broken)
        state[level, _ALIVE + word] = alive
        state[level, _FAILED + word] = before | fails
        state[level, _FRESH + word] = alive & fails & ~before
    state[level, _LOSES] = broken - state[above, _BROKEN]
    state[level, _BROKEN] = broken
    state[level, _C] = state[level - 1, _C] + state[level, _LOSES]
    return (state[level, _ALIVE] | state[level, _ALIVE + 1]) != 0


@kernel
def _walk(
    roots: Ints1,
    column: Ints1,
    end: Indices1,
    depth: Indices1,
    edge: Indices1,
    value: Floats2,
    player: Indices1,
    previous: Indices1,
    failures: Failures,
    background: Failures,
    is_paired: int,
    weights: Floats3,
    state: Ints2,
    before: Floats1,
    a: Indices1,
    gains: Floats1,
    values: Floats2,
) -> None:
    for walk in range(len(roots) * len(values)):
        tree, row = divmod(walk, len(values))
        node, stop, top, loss = roots[tree] + 1, np.int64(end[roots[tree]]), 0, 0.0
        if is_paired:
            state[0, _ALIVE] = state[0, _ALIVE + 1] = 0
            state[0, _ALIVE + (row >> 6)] = 1 << (row & 63)
        for member in range(BACKGROUND_ROWS):
            gains[member] = 0.0
        while True:
            level = np.int64(depth[node]) if node < stop else 1
            while top >= level:
                after = _recount(state[top, _FRESH], state[top, _FRESH + 1], -1, a, gains)
                values[row, state[top, _PLAYER]] += after - loss * state[top, _LOSES] - before[top]
                top -= 1
            if node == stop:
                break
            own, above, past = edge[node], np.int64(previous[node]), np.int64(end[node])
            fails = failures[own, row >> 6] >> (row & 63) & 1
            if not _enter(state, level, above, fails, background[own, 0], background[own, -1]):
                node = past
                continue
            if past == node + 1:
                leaf = value[column[tree], node]
                gained, lost = _reach_leaf(state, level, leaf, weights, a, gains)
                values[row, player[own]] += gained - lost * state[level, _LOSES]
                loss += lost
            else:
                top, state[level, _PLAYER] = level, player[own]
                seen = _recount(state[top, _FRESH], state[top, _FRESH + 1], 1, a, gains)
                before[top] = seen - loss * state[top, _LOSES]
            node += 1
