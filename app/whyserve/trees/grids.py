"""The margins of a row while a few of its columns run over a grid of values.

Each leaf adds its box to a difference array, whose running sums are the margins of the whole grid.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Texts
from whyserve.structure.additive import Structure
from whyserve.trees.jit import Failures, Floats2, Indices1, Ints1, Ints2, inlined, kernel
from whyserve.trees.paths import paths_of, points_table


class GridWalker:
    def __init__(
        self, structure: Structure, row: Floats, axes: Mapping[Any, dict[int, Floats]], texts: Texts
    ) -> None:
        """`structure` is column-wise. Each axis has the points of one or more raw positions, which
        move together. It is quickest where neighbouring points are alike.
        """
        assert structure.trees is not None
        self._base, self._width = structure.trees.base, len(row)
        paths = paths_of(structure, np.arange(len(row)))
        self._positions = {name: list(axis) for name, axis in axes.items()}
        columns = [column for axis in axes.values() for column in axis.items()]
        layout, tables = paths.layout, (points_table(row, columns), row[None])
        self._forest: Any = (
            layout.roots,
            structure.trees.first_score.astype(np.int64),
            layout.end,
            layout.edge,
            paths.player,
            layout.value,
            *(
                layout.conditions.failures(structure.encoding.encode(table, texts))
                for table in tables
            ),
        )
        self._depth = int(paths.tree_depth.max()) + 1

    def margins(self, axes: Sequence[Hashable], box: Ints, cells: Ints) -> Floats:
        """Shape (cells, margins). `box` has the span of each axis's points that makes the
        grid, and `cells` are flat places in that grid.
        """
        shape = box[:, 1] - box[:, 0]
        axis_of = np.full(self._width, -1, dtype=np.int64)
        for at, name in enumerate(axes):
            axis_of[self._positions[name]] = at
        sums = np.zeros((len(self._base), shape.prod()))
        strides = np.append(shape[:0:-1].cumprod()[::-1], 1)
        stack = np.empty((self._depth * (int(shape.max()) + 1), 1 + 2 * len(box)), np.int64)
        arguments: Any = (*self._forest, axis_of, box, strides, stack, sums)
        _add_leaves(*arguments)
        return sums.take(cells, axis=1).T + self._base


@inlined
def _run_end(bits: Ints1, first: int, stop: int) -> int:
    """Where the bits first differ from the one at `first`."""
    word, flip = first >> 6, -(bits[first >> 6] >> (first & 63) & 1)
    differing = (bits[word] ^ flip) >> (first & 63) << (first & 63)
    while not differing and 64 * (word + 1) < stop:
        word += 1
        differing = bits[word] ^ flip
    return min(stop, 64 * word + trailing_zeros(differing)) if differing else stop


@inlined
def _add_box(
    own: Ints1, box: Ints2, strides: Ints1, values: Floats2, node: int, first: int, sums: Floats2
) -> None:
    for corner in range(1 << len(box)):
        cell, sign = 0, 1.0
        for axis in range(len(box)):
            is_end = corner >> axis & 1
            place = own[1 + 2 * axis + is_end]
            sign *= 0.0 if place == box[axis, 1] else 1 - 2 * is_end
            cell += (place - box[axis, 0]) * strides[axis]
        for column in range(len(values) if sign else 0):
            sums[first + column, cell] += sign * values[column, node]


@inlined
def _accumulate(box: Ints2, strides: Ints1, sums: Floats2) -> None:
    for margin in sums:
        for axis in range(len(box)):
            stride = strides[axis]
            length = stride * (box[axis, 1] - box[axis, 0])
            for block in range(0, len(margin), length):
                for cell in range(block + stride, block + length):
                    margin[np.uint64(cell)] += margin[np.uint64(cell - stride)]


@kernel
def _add_leaves(
    roots: Ints1,
    first_score: Ints1,
    end: Indices1,
    edge: Indices1,
    player: Indices1,
    values: Floats2,
    failures: Failures,
    own: Failures,
    axis_of: Ints1,
    box: Ints2,
    strides: Ints1,
    stack: Ints2,
    sums: Floats2,
) -> None:
    """A line of the stack is a node, and the span of each axis that reaches it."""
    for tree in range(len(roots)):
        stack[0, 0], top = roots[tree], 0
        for axis in range(len(box)):
            stack[0, 1 + 2 * axis], stack[0, 2 + 2 * axis] = box[axis, 0], box[axis, 1]
        while top >= 0:
            node = stack[top, 0]
            if end[node] == node + 1:
                _add_box(stack[top], box, strides, values, node, first_score[tree], sums)
                top -= 1
                continue
            left, right = edge[node + 1], np.int64(end[node + 1])
            axis = axis_of[player[left]]
            if axis < 0:
                stack[top, 0] = right if own[left, 0] & 1 else node + 1
                continue
            first, stop = stack[top, 1 + 2 * axis], stack[top, 2 + 2 * axis]
            while True:  # each run of cells that go the same way
                run_end = _run_end(failures[left], first, stop)
                stack[top, 0] = (
                    right if failures[left, first >> 6] >> (first & 63) & 1 else node + 1
                )
                stack[top, 1 + 2 * axis], stack[top, 2 + 2 * axis] = first, run_end
                if run_end == stop:
                    break
                for field in range(stack.shape[1]):
                    stack[top + 1, field] = stack[top, field]
                top, first = top + 1, run_end
    _accumulate(box, strides, sums)
