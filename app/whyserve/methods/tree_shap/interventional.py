"""Interventional TreeSHAP without tables: one walk per row, over all background rows at once.

A mix of the row and a background row can reach a leaf unless some player fails in both. If
the background row fails a players and the row fails c, each of the a gains the leaf's value
times (a − 1)! c! / (a + c)!, and each of the c loses it times a! (c − 1)! / (a + c)!.

The walk carries a bit set of the background rows that are still alive, and skips a subtree
once it is empty. Leaves add to running totals. The edge where a player first fails credits
it with the growth of those totals between entering the subtree and leaving it.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.tree_shap.forest import Forest, shapley_weights
from whyserve.methods.tree_shap.jit import LANES, Indices, Words, kernel
from whyserve.methods.tree_shap.paths import Paths

BACKGROUND_ROWS = 2 * LANES  # in one walk


def walk_interventional(
    paths: Paths,
    forest: Forest,
    failures: Words,
    rows: int,
    background: Words,
    background_rows: int,
    weight: float,
    totals: Floats,
) -> None:
    """Add `weight` times the sum of each row's Shapley values against each background row."""
    layout = paths.layout
    levels = forest.depth.max() + 1
    everyone = np.zeros(BACKGROUND_ROWS, dtype=bool)
    everyone[:background_rows] = True
    state = np.zeros((levels, _FIELDS), dtype=np.int64)
    state[0, _ALIVE : _ALIVE + 2] = np.packbits(everyone, bitorder="little").view("<i8")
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
        rows,
        background,
        _leaf_weights(int(forest.distinct.max())),
        weight,
        state,
        np.zeros(levels),
        np.zeros(BACKGROUND_ROWS, dtype=np.uint32),
        np.zeros((BACKGROUND_ROWS, 2)),
        totals,
    )


def _leaf_weights(players: int) -> Floats:
    """[c, a] is the gain and the loss."""
    weights = np.zeros((players + 1, players + 1, 2))
    weights[:, 1:, 0] = shapley_weights(players)[:, :-1]
    weights[1:, :, 1] = shapley_weights(players)[:-1]
    return weights


_ALIVE, _FAILED, _FRESH, _BROKEN, _C, _PLAYER, _LOSES, _FIELDS = 0, 2, 4, 6, 7, 8, 9, 10


@njit(inline="always")
def _lowest(bits):
    return np.uint64(trailing_zeros(bits))


@kernel("i1 i1 u1 u1 u1 f2 u1 u1 i2 i i2 f3 f i2 f1 u1 f2 f3")
def _walk(
    roots,
    column,
    end,
    depth,
    edge,
    value,
    player,
    previous,
    failures,
    rows,
    background,
    weights,
    weight,
    state,
    before,
    a,
    gains,
    totals,
):
    last = background.shape[1] - 1
    for tree in range(len(roots)):
        root = roots[tree]
        stop = end[root]
        col = column[tree]
        for row in range(rows):
            word, lane = row >> 6, row & 63
            for b in range(len(gains)):
                gains[b, 0] = 0.0
            loss = 0.0
            node = np.uint32(root + 1)
            top = np.uint32(0)
            while True:
                level = depth[node] if node < stop else np.uint32(1)
                while top >= level:
                    credit = -before[top]
                    if state[top, _LOSES]:
                        credit -= loss
                    else:
                        for half in range(2):
                            bits = state[top, _FRESH + half]
                            while bits:
                                b = _lowest(bits) + np.uint64(half * 64)
                                bits &= bits - 1
                                a[b] -= 1
                                credit += gains[b, 0]
                    totals[word, np.uint32(state[top, _PLAYER]), lane] += credit * weight
                    top = np.uint32(top - 1)
                if node >= stop:
                    break
                e, above, up = edge[node], previous[node], np.uint32(level - 1)
                was = state[above, _BROKEN]
                broken = was | ((failures[e, word] >> lane) & 1)
                f0, f1 = (
                    state[above, _FAILED] | background[e, 0],
                    state[above, _FAILED + 1] | background[e, last],
                )
                a0, a1 = (
                    state[up, _ALIVE] & ~(f0 & -broken),
                    state[up, _ALIVE + 1] & ~(f1 & -broken),
                )
                if not (a0 | a1):
                    node = end[node]
                    continue
                top = level
                c = state[up, _C] + broken - was
                state[level, _FRESH] = a0 & f0 & ~state[above, _FAILED]
                state[level, _FRESH + 1] = a1 & f1 & ~state[above, _FAILED + 1]
                state[level, _ALIVE], state[level, _ALIVE + 1] = a0, a1
                state[level, _FAILED], state[level, _FAILED + 1] = f0, f1
                state[level, _BROKEN], state[level, _C] = broken, c
                state[level, _PLAYER], state[level, _LOSES] = player[e], broken - was
                seen = -loss if broken - was else 0.0
                for half in range(2):
                    bits = state[level, _FRESH + half]
                    while bits:
                        b = _lowest(bits) + np.uint64(half * 64)
                        bits &= bits - 1
                        a[b] += 1
                        seen += gains[b, 0]
                before[level] = seen
                if end[node] == node + 1:
                    leaf = value[col, node]
                    lost = 0.0
                    for half in range(2):
                        bits = state[level, _ALIVE + half]
                        while bits:
                            b = _lowest(bits) + np.uint64(half * 64)
                            bits &= bits - 1
                            gains[b, 0] += leaf * weights[np.uint32(c), a[b], 0]
                            lost += weights[np.uint32(c), a[b], 1]
                    loss += leaf * lost
                node = np.uint32(node + 1)
