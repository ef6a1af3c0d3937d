"""Every column's curve from one pass over the trees.

Setting a column moves a row into a leaf exactly when the row passes the leaf's conditions on all
other columns, and the point passes those on this one. Both sets are kept as bits along the path.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats, batches, chunks
from whyserve.core.batch import Texts
from whyserve.structure.additive import Structure
from whyserve.trees.forest import forest_of
from whyserve.trees.jit import (
    LANES,
    Failures,
    Floats2,
    Floats3,
    Indices1,
    Ints1,
    Ints2,
    inlined,
    kernel,
)
from whyserve.trees.paths import Axes, paths_of, points_table

_NODES_AT_ONCE = 4_000
_ROWS_AT_ONCE = 4_096


class CurveWalker:
    """The margins of a column-wise structure's trees while one raw column at a time is set."""

    def __init__(self, structure: Structure, example: Floats, axes: Axes, texts: Texts) -> None:
        """`example` is any valid row, and `texts` has the codes of all the rows and axes."""
        assert structure.trees is not None
        self._encoding, self._trees, self._axes = structure.encoding, structure.trees, axes
        self._texts = texts
        self._paths = paths_of(structure, np.arange(len(example)))
        self._axis_of = np.full(len(example), -1, dtype=np.int64)
        self._axis_of[[position for position, _ in axes]] = range(len(axes))
        grid = points_table(example, axes)
        self._points = len(grid)
        self._grid = self._paths.layout.conditions.failures(self._encoding.encode(grid, texts))

    def mean(self, rows: Floats) -> list[Floats]:
        """For each axis, the margins' shape (points, margins)."""
        parts = self._paths.layout.conditions.chunks(len(rows), _ROWS_AT_ONCE)
        total = sum(self._sums(rows[part], 1) for part in parts)
        return [own[0] for own in self._by_axis(total / len(rows))]

    def each(self, rows: Floats) -> list[Floats]:
        """For each axis, shape (rows, points, margins)."""
        return self._by_axis(self._sums(rows, len(rows)))

    def _by_axis(self, sums: Any) -> list[Floats]:
        margins = np.moveaxis(sums, 0, -1) + self._trees.base
        return [margins[:, at, : len(points)] for at, (_, points) in enumerate(self._axes)]

    def _sums(self, rows: Floats, kept: int) -> Floats:
        """Shape (margins, kept, axes, points), without the base. One kept row is the sum of all."""
        paths, layout = self._paths, self._paths.layout
        encoded = np.concatenate(
            [self._encoding.encode(rows[b], self._texts) for b in batches(*rows.shape)]
        )
        failures, words = layout.conditions.failures(encoded), self._grid.shape[1]
        sums = np.zeros((len(self._trees.base), kept, len(self._axes), self._points))
        shape: Any = (
            layout.end,
            layout.depth,
            layout.edge,
            paths.player,
            paths.slot,
            paths.distinct,
            paths.previous,
        )
        for score, own in enumerate(sums):
            forest, adding = forest_of(self._trees, paths, score), self._trees.adding_to(score)
            roots = layout.roots[adding]  # a tree that is one leaf is in no forest
            own += (
                layout.value[score - self._trees.first_score[adding], roots].sum()
                * len(rows)
                / kept
            )
            if not len(forest):
                continue
            sets = forest.levels * (forest.most_players + 1)
            passing, points = (
                np.zeros((sets, failures.shape[1]), np.int64),
                np.zeros((sets, words), np.int64),
            )
            passing[0], path_axes = _first_bits(len(rows)), np.zeros(forest.most_players, np.int64)
            points[0], moved = _first_bits(self._points), np.zeros((kept, len(self._axes) + 1))
            for some in chunks(len(forest), max(1, int(_NODES_AT_ONCE / forest.nodes.mean()))):
                arguments: Any = (
                    forest.roots[some],
                    forest.column[some],
                    *shape,
                    layout.value,
                    failures,
                    self._grid,
                    self._axis_of,
                    passing,
                    points,
                    path_axes,
                    moved,
                    own,
                )
                _walk(*arguments)
            own += (moved[:, -1:] - moved[:, :-1])[..., None]
        return sums


def _first_bits(count: int) -> Any:
    return np.packbits(np.arange(-(-count // LANES) * LANES) < count, bitorder="little").view(
        np.int64
    )


@inlined
def _count(bits: Ints1) -> int:
    total = 0
    for word in bits:
        word -= word >> 1 & 0x5555555555555555
        word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333)
        total += ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56 & 127
    return total


@inlined
def _narrow(sets: Ints2, to: int, origin: int, failed: Ints1, applies: bool) -> None:
    mask = -1 if applies else 0
    for word in range(len(failed)):
        sets[to, word] = sets[origin, word] & ~(failed[word] & mask)


@inlined
def _add_at(bits: Ints1, amount: float, totals: Any) -> None:
    for word in range(len(bits)):
        rest = bits[word]
        while rest:
            totals[LANES * word + trailing_zeros(rest)] += amount
            rest &= rest - 1


@inlined
def _add_leaf(
    reaching: Ints1,
    others: Ints1,
    points: Ints1,
    axis: int,
    value: float,
    moved: Floats2,
    sums: Floats3,
) -> None:
    if len(sums) == 1:
        moved[0, axis] += value * _count(reaching)
        _add_at(points, value * _count(others), sums[0, axis])
        return
    _add_at(reaching, value, moved[:, axis])
    for word in range(len(others)):
        rest = others[word]
        while rest:
            _add_at(points, value, sums[LANES * word + trailing_zeros(rest), axis])
            rest &= rest - 1


@kernel
def _walk(
    roots: Ints1,
    columns: Ints1,
    end: Indices1,
    depth: Indices1,
    edge: Indices1,
    player: Indices1,
    slot: Indices1,
    distinct: Indices1,
    previous: Indices1,
    values: Floats2,
    failures: Failures,
    grid: Failures,
    axis_of: Ints1,
    passing: Ints2,
    points: Ints2,
    path_axes: Ints1,
    moved: Floats2,
    sums: Floats3,
) -> None:
    """A level has a set of rows that pass everything, then one for each path index that ignores it.

    `moved` gets what each row's own leaves add where they test an axis, and last what they all add.
    """
    stride = len(path_axes) + 1
    for tree in range(len(roots)):
        for node in range(roots[tree] + 1, end[roots[tree]]):
            here, index, count = (
                stride * np.int64(depth[node]),
                np.int64(slot[node]),
                np.int64(distinct[node]),
            )
            above, failed = here - stride, failures[edge[node]]
            is_new = previous[node] == 0
            path_axes[index] = axis_of[player[edge[node]]]
            _narrow(passing, here, above, failed, True)
            for each in range(count):
                first = is_new and each == index
                _narrow(
                    passing,
                    here + 1 + each,
                    above if first else above + 1 + each,
                    failed,
                    each != index,
                )
                _narrow(
                    points,
                    here + 1 + each,
                    0 if first else above + 1 + each,
                    grid[edge[node]],
                    each == index,
                )
            if end[node] != node + 1:
                continue
            value = values[columns[tree], node]
            if len(sums) == 1:
                moved[0, -1] += value * _count(passing[here])
            else:
                _add_at(passing[here], value, moved[:, -1])
            for each in range(count):
                if path_axes[each] >= 0:
                    own = here + 1 + each
                    _add_leaf(
                        passing[here],
                        passing[own],
                        points[own],
                        path_axes[each],
                        value,
                        moved,
                        sums,
                    )
