"""Compute the cells of the tables.

A pattern is the set of a leaf's players that a row fails. Both variants are a mean over a
distribution of reference patterns: the background's own, or, for the path-dependent one,
each player failing independently as often as its cover says.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.tree_shap.blocks import Blocks
from whyserve.methods.tree_shap.forest import Forest, shapley_weights
from whyserve.methods.tree_shap.jit import LANES, Indices, Words, kernel
from whyserve.methods.tree_shap.paths import Paths

_BACKGROUND_ROWS = 8192


def fill_cells(
    paths: Paths, forest: Forest, blocks: Blocks, offsets: Ints, background: Floats | None
) -> tuple[Floats, Ints]:
    layout, nodes = paths.layout, blocks.nodes
    most, levels = int(forest.distinct.max()), forest.depth.max() + 1
    cells = np.zeros((blocks.entries * blocks.width).sum())
    slot = np.zeros(len(nodes), dtype=np.int64)
    value = layout.value[forest.column.repeat(forest.nodes), nodes]
    table = np.column_stack([offsets, blocks.entries, blocks.width])
    sizes = np.bitwise_count(np.arange(1 << most)).astype(np.uint32)

    def fill(failures, rows, weight):
        _fill(
            nodes,
            layout.end,
            layout.depth,
            layout.edge,
            layout.share,
            paths.previous,
            paths.distinct,
            value * weight,
            blocks.block,
            blocks.bit,
            blocks.column,
            table,
            failures,
            rows,
            shapley_weights(most),
            sizes,
            slot,
            np.zeros(levels, dtype=np.int64),
            np.zeros(most, dtype=np.int64),
            np.zeros((levels, rows), dtype=np.uint32),
            np.zeros(1 << most),
            np.zeros((most + 1, 1 << most)),
            cells,
        )

    if background is None:
        fill(np.zeros((0, 0), dtype=np.int64), 0, 1.0)
    else:
        for chunk in layout.conditions.chunks(len(background), _BACKGROUND_ROWS):
            fill(
                layout.conditions.failures(background[chunk]),
                len(background[chunk]),
                1 / len(background),
            )
    return cells, slot


@kernel("i1 u1 u1 u1 f1 u1 u1 f1 i1 i1 i1 i2 i2 i f2 u1 i1 i1 i1 u2 f1 f2 f1")
def _fill(
    nodes,
    end,
    depth,
    edge,
    share,
    previous,
    distinct,
    value,
    block,
    bit,
    column,
    table,
    failures,
    rows,
    weights,
    sizes,
    slot,
    path,
    column_of_slot,
    patterns,
    often,
    leaf,
    cells,
):
    for at in range(len(nodes)):
        node = nodes[at]
        level = np.int64(depth[node])
        path[level] = at
        if level == 0:
            continue
        players = np.int64(distinct[node])
        if previous[node]:
            slot[at] = slot[path[previous[node]]]
        else:
            slot[at] = players - 1
            column_of_slot[players - 1] = column[at]
        for row in range(rows):
            patterns[level, row] = (
                patterns[level - 1, row]
                | (failures[edge[node], row >> 6] >> (row & 63) & 1) << slot[at]
            )
        if end[node] != node + 1:
            continue
        count = 1 << players
        for q in range(count):
            often[q] = 0.0
        for i in range(players + 1):
            for q in range(count):
                leaf[i, q] = 0.0
        for row in range(rows):
            often[patterns[level, row]] += 1.0
        if rows == 0:
            often[0] = 1.0
            for up in range(1, level + 1):
                mask, passing = 1 << slot[path[up]], share[nodes[path[up]]]
                for q in range(count):
                    if not q & mask:
                        often[q | mask] += often[q] * (1 - passing)
                        often[q] *= passing
        for q in range(count):
            if often[q] == 0:
                continue
            a, free = np.int64(sizes[q]), (count - 1) & ~q
            amount = often[q] * value[at]
            p = free
            while True:
                c = np.int64(sizes[p])
                if c:
                    leaf[players, p] -= amount * weights[a, c - 1]
                gain, rest = amount * weights[a - 1, c], q
                while rest:
                    leaf[trailing_zeros(rest), p] += gain
                    rest &= rest - 1
                if p == 0:
                    break
                p = (p - 1) & free
        first, entries, width = table[block[at], 0], table[block[at], 1], table[block[at], 2]
        top = level
        while bit[path[top]] >= 0:
            top -= 1
        above = (1 << distinct[nodes[path[top]]]) - 1
        for index in range(entries):
            p = index & above
            for up in range(top + 1, level + 1):
                inner = path[up]
                p |= ((index >> bit[inner] ^ edge[nodes[inner]]) & 1) << slot[inner]
            for i in range(players):
                cells[first + index * width + column_of_slot[i]] += leaf[
                    players if p >> i & 1 else i, p
                ]
