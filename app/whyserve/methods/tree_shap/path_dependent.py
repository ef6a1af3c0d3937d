"""Path-dependent TreeSHAP without tables, by quadrature.

With z the share of the cover that passes a player's edges, and o whether the row does, the
player gains leaf · (o − z) ∫₀¹ Π (z + (o − z) t) dt, over the path's other players. That is
a polynomial, so Gauss–Legendre is exact, and it is stable at any depth since no factor is
ever divided out of a sum. The product goes down the tree and the leaves' sum comes back up.
"""

from functools import lru_cache

import numpy as np
from scipy.special import roots_legendre

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.tree_shap.forest import Forest
from whyserve.methods.tree_shap.jit import LANES, Indices, Words, kernel
from whyserve.methods.tree_shap.paths import Paths

_POINTS_AT_ONCE = 16  # bounds the memory of a very deep tree


def walk_path_dependent(
    paths: Paths, forest: Forest, failures: Words, rows: int, totals: Floats
) -> None:
    """Add each row's Shapley values to `totals`."""
    layout = paths.layout
    levels, lanes = forest.depth.max() + 1, totals.shape[2]
    points, weights = _quadrature(int(forest.distinct.max()))
    for start in range(0, len(points), _POINTS_AT_ONCE):
        some = slice(start, start + _POINTS_AT_ONCE)
        shape = (levels, len(points[some]))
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
            rows,
            points[some],
            weights[some],
            np.zeros((levels, 3), dtype=np.int64),
            np.ones(levels),
            np.ones((*shape, 2)),
            np.ones((*shape, lanes)),
            np.zeros((*shape, lanes)),
            totals,
        )


@lru_cache(maxsize=64)
def _quadrature(players: int) -> tuple[Floats, Floats]:
    points, weights = roots_legendre((players + 1) // 2)
    return (points + 1) / 2, weights / 2


@kernel("i1 i1 u1 u1 u1 f1 f2 u1 u1 i2 i f1 f1 i2 f1 f3 f3 f3 f3")
def _walk(
    roots,
    column,
    end,
    depth,
    edge,
    share,
    value,
    player,
    previous,
    failures,
    rows,
    points,
    weights,
    state,
    z,
    coef,
    product,
    below,
    totals,
):
    for tree in range(len(roots)):
        root = roots[tree]
        stop = np.int64(end[root])
        col = column[tree]
        for word in range(failures.shape[1]):
            lanes = min(LANES, rows - word * LANES)
            top = 0
            for node in range(root + 1, stop + 1):
                level = np.int64(depth[node]) if node < stop else 1
                while top >= level:
                    was, broken, who = state[top, 0], state[top, 1], state[top, 2]
                    for q in range(len(points)):
                        kept, lost = coef[top, q, 0], coef[top, q, 1]
                        for lane in range(lanes):
                            bit = 1 << lane
                            s = below[top, q, lane]
                            k = (0.0 if was & bit else lost) if broken & bit else kept
                            totals[word, who, lane] += k * s
                            below[top - 1, q, lane] += s
                    top -= 1
                if node == stop:
                    break
                top = level
                above = previous[node]
                was = state[above, 1]
                broken = was | failures[edge[node], word]
                state[level, 0], state[level, 1], state[level, 2] = was, broken, player[edge[node]]
                r = share[node]
                z_old = z[above]
                z_new = z[level] = z_old * r
                leaf = value[col, node]
                for q in range(len(points)):
                    t = points[q]
                    old = 1.0 / (z_old * (1 - t) + t)
                    new = z_new * (1 - t) + t
                    coef[level, q, 0] = weights[q] * ((1 - z_new) / new - (1 - z_old) * old)
                    coef[level, q, 1] = weights[q] * (-1 / (1 - t) - (1 - z_old) * old)
                    kept, lost = new * old, z_new * (1 - t) * old
                    for lane in range(lanes):
                        bit = 1 << lane
                        k = (r if was & bit else lost) if broken & bit else kept
                        p = product[level - 1, q, lane] * k
                        product[level, q, lane] = p
                        below[level, q, lane] = p * leaf
