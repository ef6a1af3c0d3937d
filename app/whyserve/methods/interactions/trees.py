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
from whyserve.core.method import Context
from whyserve.games.background import encoded_background
from whyserve.trees.explainer import paths_of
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
from whyserve.trees.paths import Paths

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


def add_pairs(context: Context, encoded: Floats, outputs: Ints, pairs: Floats) -> None:
    """`pairs` is (rows, outputs, players, players)."""
    model, trees = context.model, context.model.trees
    assert trees is not None
    paths = paths_of(trees, model.encoding.source, context.players)
    conditions, players = paths.layout.conditions, paths.players
    budget = int(_BUDGET_SHARE * model.prepared_bytes / len(trees.base))
    for score, signs in enumerate(trees.to_outputs):
        forest = forest_of(trees, paths, score)
        if not (signs[outputs].any() and len(forest)):
            continue
        walker = _Walker(context, paths, forest)
        tables = model.prepared(("pairs", context.key, score), partial(walker.tables, budget))
        for chunk in conditions.chunks(len(encoded), _ROWS_AT_ONCE):
            count = chunk.stop - chunk.start
            sums = np.zeros((players * players, count))
            walker.walk(tables, conditions.failures(encoded[chunk]), count, sums)
            found = sums.T.reshape(count, 1, players, players)
            pairs[chunk] += signs[outputs[chunk], None, None] * (found + found.swapaxes(2, 3))


class _Walker:
    def __init__(self, context: Context, paths: Paths, forest: Forest) -> None:
        self._paths, self._forest = paths, forest
        self._context, self._references = context, len(context.background)

    def tables(self, budget_bytes: int) -> _Tables:
        paths, forest = self._paths, self._forest
        nodes = np.concatenate(
            [np.arange(r, r + n) for r, n in zip(forest.roots, forest.nodes, strict=True)]
        )
        leaves = nodes[paths.layout.end[nodes] == nodes + 1]
        seats = paths.distinct[leaves].astype(np.int64)
        leaves, seats = leaves[seats <= _MOST_TABLED], seats[seats <= _MOST_TABLED]
        sizes = 2**seats * seats * (seats - 1) // 2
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
        references = 0 if is_tabled else self._references
        background = layout.conditions.failures(encoded_background(self._context)[:references])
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
    """The pair of seats i < j has the place j (j - 1) / 2 + i."""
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
    seats: int,
    value: float,
    weights: Floats2,
    often: Floats1,
    cells: Floats1,
    first: int,
) -> None:
    for pattern in range(1 << seats):
        often[pattern] = 0.0
    for reference in references:
        often[reference] += value / len(references)
    for reference in range(1 << seats):
        free = (1 << seats) - 1 - reference
        pattern = free if often[reference] else -1
        while pattern >= 0:  # over the subsets of `free`
            _add_leaf(
                pattern, reference, often[reference], weights, cells, first + pattern, 1 << seats
            )
            pattern = (pattern - 1) & free if pattern else -1


@inlined
def _descend(patterns: Ints2, level: int, failures: Ints1, seat: int) -> None:
    above, here = patterns[level - 1], patterns[level]
    for word in range(len(failures)):
        failed, first = failures[word], 64 * word
        for lane in range(min(64, len(here) - first)):
            at = np.uint64(first + lane)
            here[at] = above[at] | (failed >> lane & 1) << seat


@inlined
def _look_up(patterns: Ints1, table: Floats1, total: Floats1) -> None:
    for row in range(len(patterns)):
        total[row] += table[np.uint64(patterns[row])]


@inlined
def _play(
    patterns: Ints1,
    references: Ints1,
    seated: Ints1,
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
                    for at in range(len(seated) * (len(seated) - 1) // 2):
                        own[at] = 0.0
                reached = True
                _add_leaf(patterns[row], reference, value / len(references), weights, own, 0, 1)
        for j in range(len(seated) * reached):
            for i in range(j):
                sums[seated[i] * players + seated[j], row] += own[j * (j - 1) // 2 + i]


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
    seated: Ints1,
    scratch: Floats1,
    players: int,
    sums: Floats2,
) -> None:
    rows = patterns.shape[1]
    for tree in range(len(roots)):
        for node in range(roots[tree] + 1, end[roots[tree]]):
            level, seat, seats = (
                np.int64(depth[node]),
                np.int64(slot[node]),
                np.int64(distinct[node]),
            )
            seated[seat] = player[edge[node]]
            if rows:
                _descend(patterns, level, failures[edge[node]], seat)
            _descend(references, level, background[edge[node]], seat)
            if end[node] != node + 1:
                continue
            value, first = values[columns[tree], node], start[node]
            if first < 0:
                _play(
                    patterns[level],
                    references[level],
                    seated[:seats],
                    value,
                    weights,
                    scratch,
                    players,
                    sums,
                )
            elif not rows:
                _fill(references[level], seats, value, weights, scratch, cells, first)
            else:
                for j in range(seats):
                    for i in range(j):
                        table = cells[first + (j * (j - 1) // 2 + i << seats) :]
                        _look_up(patterns[level], table, sums[seated[i] * players + seated[j]])
