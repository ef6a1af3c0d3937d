"""Compute the cells of the tables.

A pattern is the set of a leaf's players that a row fails, with one slot for each. Both variants
are a mean over a distribution of reference patterns: the background's own, or, for the
path-dependent one, each player failing independently as often as its cover says.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats
from whyserve.trees.blocks import Blocks
from whyserve.trees.forest import Forest, shapley_weights
from whyserve.trees.jit import (
    Failures,
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Ints1,
    Ints2,
    inlined,
    kernel,
)
from whyserve.trees.paths import Paths

_BACKGROUND_ROWS = 8192
_SLOT, _PLAYERS, _EDGE, _BIT, _COLUMN = range(5)  # what the path holds for each level


def fill_cells(paths: Paths, forest: Forest, blocks: Blocks, background: Floats | None) -> Floats:
    """Interventional cells against the encoded background, or path-dependent ones without."""
    layout, nodes, most = paths.layout, blocks.nodes, forest.most_players
    cells = np.zeros((blocks.entries * blocks.width).sum())
    value = layout.value[forest.column.repeat(forest.nodes), nodes]
    edges = (blocks.slot, paths.distinct[nodes], layout.edge[nodes], blocks.bit, blocks.column)
    tables = np.column_stack([blocks.offset, blocks.entries, blocks.width])
    is_leaf = layout.end[nodes] == nodes + 1

    def fill(failures: Failures, rows: int, weight: float) -> None:
        _fill(
            layout.depth[nodes],
            np.column_stack(edges),
            layout.share[nodes],
            value * weight,
            np.where(is_leaf, blocks.block, -1),
            tables,
            failures,
            shapley_weights(most),
            np.bitwise_count(np.arange(1 << most)).astype(np.uint32),
            np.zeros((forest.levels, len(edges)), dtype=np.int64),
            np.zeros(forest.levels),
            np.zeros(most, dtype=np.int64),
            np.zeros((forest.levels, rows), dtype=np.uint32),
            np.zeros(1 << most),
            np.zeros((1 << most, most + 1)),
            cells,
        )

    if background is None:
        fill(np.zeros((0, 0), dtype=np.int64), 0, 1.0)
    else:
        for chunk in layout.conditions.chunks(len(background), _BACKGROUND_ROWS):
            part = background[chunk]
            fill(layout.conditions.failures(part), len(part), 1 / len(background))
    return cells


@inlined
def _patterns_by_cover(often: Floats1, path: Ints2, shares: Floats1, level: int) -> None:
    often[0] = 1.0
    for up in range(1, level + 1):
        mask = 1 << path[up, _SLOT]
        for pattern in range(1 << path[up, _PLAYERS]):
            if not pattern & mask:
                often[pattern | mask] += often[pattern] * (1 - shares[up])
                often[pattern] *= shares[up]


@inlined
def _leaf_values(
    often: Floats1, players: int, weights: Floats2, sizes: Indices1, leaf: Floats2
) -> None:
    """For each pattern of a row: each slot's gain if it passes, and last the loss if it fails.

    This uses `often` up, and leaves it zero.
    """
    count = 1 << players
    for pattern in range(count):
        for slot in range(players + 1):
            leaf[pattern, slot] = 0.0
    for reference in range(count):
        amount, often[reference] = often[reference], 0.0
        a, free = np.int64(sizes[reference]), count - 1 - reference
        pattern = free if amount else -1
        while pattern >= 0:  # over the subsets of `free`
            c, rest = np.int64(sizes[pattern]), reference
            leaf[pattern, players] -= amount * weights[a, c - 1]
            while rest:
                leaf[pattern, trailing_zeros(rest)] += amount * weights[a - 1, c]
                rest &= rest - 1
            pattern = (pattern - 1) & free if pattern else -1


@inlined
def _pattern_of(index: int, path: Ints2, level: int) -> int:
    """A leaf's pattern for an entry of its block's table."""
    pattern = 0
    while path[level, _BIT] >= 0:
        pattern |= ((index >> path[level, _BIT] ^ path[level, _EDGE]) & 1) << path[level, _SLOT]
        level -= 1
    return pattern | index & (1 << path[level, _PLAYERS]) - 1


@kernel
def _fill(
    depth: Indices1,
    edges: Ints2,
    share: Floats1,
    value: Floats1,
    block_of_leaf: Ints1,
    tables: Ints2,
    failures: Failures,
    weights: Floats2,
    sizes: Indices1,
    path: Ints2,
    shares: Floats1,
    columns: Ints1,
    patterns: Indices2,
    often: Floats1,
    leaf: Floats2,
    cells: Floats1,
) -> None:
    rows = patterns.shape[1]
    for node in range(len(depth)):
        level, block = np.int64(depth[node]), block_of_leaf[node]
        for field in range(path.shape[1]):
            path[level, field] = edges[node, field]
        if level == 0:
            continue
        slot, players, shares[level] = path[level, _SLOT], path[level, _PLAYERS], share[node]
        if players > path[level - 1, _PLAYERS]:
            columns[slot] = path[level, _COLUMN]
        for row in range(rows):
            failed = failures[path[level, _EDGE], row >> 6] >> (row & 63) & 1
            patterns[level, row] = patterns[level - 1, row] | failed << slot
        if block < 0:
            continue
        for row in range(rows):
            often[patterns[level, row]] += 1.0
        if rows == 0:
            _patterns_by_cover(often, path, shares, level)
        _leaf_values(often, players, weights, sizes, leaf)
        for index in range(tables[block, 1]):
            first = tables[block, 0] + index * tables[block, 2]
            pattern = _pattern_of(index, path, level)
            for slot in range(players):
                own = leaf[pattern, players if pattern >> slot & 1 else slot]
                cells[first + columns[slot]] += value[node] * own
