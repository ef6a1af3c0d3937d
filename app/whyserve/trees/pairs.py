"""Exact interaction indices of trees, leaf by leaf (Zern, Broelemann and Kasneci, 2023).

For a row and a reference, let A be the a players that only the row passes on the way to a leaf,
and B the b that only the reference passes. With W(p, q) = p! q! / (p + q + 1)!, a pair gets
W(a - 2, b) of the leaf within A, W(a, b - 2) within B, and -W(a - 1, b - 1) across. That depends
only on the pattern of the players that the row fails, so small leaves keep a table of it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats, Ints, chunks
from whyserve.model.background import encoded_background
from whyserve.model.method import Context
from whyserve.structure.additive import Structure
from whyserve.trees.forest import Forest, forest_of, shapley_weights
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
from whyserve.trees.paths import Paths, paths_of

_BUDGET_SHARE = 0.3
_MOST_TABLED = 8  # players on a leaf's path
_ROWS_AT_ONCE = 512
_NODES_AT_ONCE = 4_000


@dataclass(frozen=True, eq=False)
class _Tables:
    start: Ints  # by node; -1 where a leaf has none
    cells: Floats

    @property
    def nbytes(self) -> int:
        return self.start.nbytes + self.cells.nbytes


def add_pairs(
    context: Context, structure: Structure, rows: Floats, outputs: Ints, pairs: Floats
) -> None:
    """Add a folded structure's interaction indices to `pairs` (rows, outputs, players, players)."""
    model, trees, encoded = (
        context.model,
        structure.trees,
        structure.encoding.encode(rows, context.texts),
    )
    assert trees is not None
    paths = paths_of(structure, context.players.of_position)
    background = encoded_background(context, structure.encoding)
    conditions, players = paths.layout.conditions, paths.players
    budget = int(_BUDGET_SHARE * model.prepared_bytes / len(trees.base))
    for score, signs in enumerate(structure.affine_link(context.units).matrix):
        forest = forest_of(trees, paths, score)
        if not (signs[outputs].any() and len(forest)):
            continue
        walker = _Walker(background, paths, forest)
        tables = model.prepared(("pairs", context.key, score), partial(walker.tables, budget))
        for chunk in conditions.chunks(len(encoded), _ROWS_AT_ONCE):
            count = chunk.stop - chunk.start
            sums = np.zeros((players * players, count))
            walker.walk(tables, conditions.failures(encoded[chunk]), count, sums)
            found = sums.T.reshape(count, 1, players, players)
            pairs[chunk] += signs[outputs[chunk], None, None] * (found + found.swapaxes(2, 3))


class _Walker:
    def __init__(self, background: Floats, paths: Paths, forest: Forest) -> None:
        self._paths, self._forest = paths, forest
        self._background = background

    def tables(self, budget_bytes: int) -> _Tables:
        paths, forest = self._paths, self._forest
        nodes = np.concatenate(
            [np.arange(r, r + n) for r, n in zip(forest.roots, forest.nodes, strict=True)]
        )
        leaves = nodes[paths.layout.end[nodes] == nodes + 1]
        count = paths.distinct[leaves].astype(np.int64)
        leaves, count = leaves[count <= _MOST_TABLED], count[count <= _MOST_TABLED]
        sizes = 2**count * count * (count - 1) // 2
        start = np.full(len(paths.distinct), -1, dtype=np.int64)
        fits = sizes.cumsum() <= (budget_bytes - start.nbytes) // 8
        start[leaves[fits]] = (sizes.cumsum() - sizes)[fits]
        tables = _Tables(start, np.zeros(sizes[fits].sum()))
        self.walk(tables, np.zeros((0, 0), np.int64), 0, np.zeros((0, 0)))
        return tables

    def walk(self, tables: _Tables, failures: Failures, rows: int, sums: Floats) -> None:
        """With no rows, it fills the tables."""
        paths, forest, layout = self._paths, self._forest, self._paths.layout
        most, step = forest.most_players, max(1, int(_NODES_AT_ONCE / forest.nodes.mean()))
        is_tabled = rows and (tables.start >= 0).sum() == (forest.nodes.sum() + len(forest)) // 2
        references = 0 if is_tabled else len(self._background)
        background = layout.conditions.failures(self._background[:references])
        scratch: Any = (
            np.zeros((forest.levels, rows), np.int64),
            np.zeros((forest.levels, references), np.int64),
            np.zeros(most, np.int64),
            np.zeros(max(most * most, 2**_MOST_TABLED)),
        )
        shape: Any = (
            layout.end,
            layout.depth,
            layout.edge,
            paths.player,
            paths.slot,
            paths.distinct,
        )
        for some in chunks(len(forest), step):
            arguments: Any = (
                forest.roots[some],
                forest.column[some],
                *shape,
                layout.value,
                failures,
                background,
                shapley_weights(most),
                tables.start,
                tables.cells,
                *scratch,
                paths.players,
                sums,
            )
            _walk(*arguments)


@inlined
def _add_leaf(
    pattern: int,
    reference: int,
    amount: float,
    weights: Floats2,
    cells: Floats1,
    first: int,
    stride: int,
) -> None:
    """The pair of path indices i < j has the place j (j - 1) / 2 + i."""
    a = b = 0
    rest = reference | pattern
    while rest:
        a, b = (
            a + (reference >> trailing_zeros(rest) & 1),
            b + (pattern >> trailing_zeros(rest) & 1),
        )
        rest &= rest - 1
    later = reference | pattern
    while later:
        j = trailing_zeros(later)
        later &= later - 1
        earlier = (reference | pattern) & (1 << j) - 1
        while earlier:
            i = trailing_zeros(earlier)
            earlier &= earlier - 1
            in_b = (pattern >> i & 1) + (pattern >> j & 1)
            weight = weights[a - 2 + in_b, b - in_b]
            cells[first + (j * (j - 1) // 2 + i) * stride] += amount * (
                -weight if in_b == 1 else weight
            )


@inlined
def _fill(
    references: Ints1,
    count: int,
    value: float,
    weights: Floats2,
    often: Floats1,
    cells: Floats1,
    first: int,
) -> None:
    for pattern in range(1 << count):
        often[pattern] = 0.0
    for reference in references:
        often[reference] += value / len(references)
    for reference in range(1 << count):
        free = (1 << count) - 1 - reference
        pattern = free if often[reference] else -1
        while pattern >= 0:  # over the subsets of `free`
            _add_leaf(
                pattern, reference, often[reference], weights, cells, first + pattern, 1 << count
            )
            pattern = (pattern - 1) & free if pattern else -1


@inlined
def _descend(patterns: Ints2, level: int, failures: Ints1, index: int) -> None:
    above, here = patterns[level - 1], patterns[level]
    for word in range(len(failures)):
        failed, first = failures[word], 64 * word
        for lane in range(min(64, len(here) - first)):
            at = np.uint64(first + lane)
            here[at] = above[at] | (failed >> lane & 1) << index


@inlined
def _look_up(patterns: Ints1, table: Floats1, total: Floats1) -> None:
    for row in range(len(patterns)):
        total[row] += table[np.uint64(patterns[row])]


@inlined
def _play(
    patterns: Ints1,
    references: Ints1,
    path_players: Ints1,
    value: float,
    weights: Floats2,
    own: Floats1,
    players: int,
    sums: Floats2,
) -> None:
    for row in range(len(patterns)):
        reached = False
        for reference in references:
            if not reference & patterns[row]:
                if not reached:
                    for at in range(len(path_players) * (len(path_players) - 1) // 2):
                        own[at] = 0.0
                reached = True
                _add_leaf(patterns[row], reference, value / len(references), weights, own, 0, 1)
        for j in range(len(path_players) * reached):
            for i in range(j):
                sums[path_players[i] * players + path_players[j], row] += own[j * (j - 1) // 2 + i]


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
    values: Floats2,
    failures: Failures,
    background: Failures,
    weights: Floats2,
    start: Ints1,
    cells: Floats1,
    patterns: Ints2,
    references: Ints2,
    path_players: Ints1,
    scratch: Floats1,
    players: int,
    sums: Floats2,
) -> None:
    rows = patterns.shape[1]
    for tree in range(len(roots)):
        for node in range(roots[tree] + 1, end[roots[tree]]):
            level, index, count = (
                np.int64(depth[node]),
                np.int64(slot[node]),
                np.int64(distinct[node]),
            )
            path_players[index] = player[edge[node]]
            if rows:
                _descend(patterns, level, failures[edge[node]], index)
            _descend(references, level, background[edge[node]], index)
            if end[node] != node + 1:
                continue
            value, first = values[columns[tree], node], start[node]
            if first < 0:
                _play(
                    patterns[level],
                    references[level],
                    path_players[:count],
                    value,
                    weights,
                    scratch,
                    players,
                    sums,
                )
            elif not rows:
                _fill(references[level], count, value, weights, scratch, cells, first)
            else:
                for j in range(count):
                    for i in range(j):
                        table = cells[first + (j * (j - 1) // 2 + i << count) :]
                        _look_up(
                            patterns[level],
                            table,
                            sums[path_players[i] * players + path_players[j]],
                        )
