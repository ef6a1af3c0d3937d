"""Cut trees into blocks, each of which is answered by one look-up.

A block is a subtree of at most three splits. Its table has one entry per index: a bit for
each player on the path to it, set if the row fails that player, then a bit for each of its
own splits, set if the row goes right. An entry has one column per player. Against a table
per leaf, that is about a third of the look-ups in less memory.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Ints
from whyserve.trees.forest import Forest
from whyserve.trees.paths import Paths

BLOCK_NODES = 7


@dataclass(frozen=True, eq=False)
class Blocks:
    """Arrays run over the forest's own nodes, in preorder, or over its blocks."""

    nodes: Ints  # (nodes,): their numbers in the layout
    parent: Ints  # (nodes,): a root is its own
    block: Ints  # (nodes,): the last block that starts at or before the node
    is_step: Bools  # (nodes,): whether the edge sets an index bit; in a block, only left ones do
    slot: Ints  # (nodes,): as in `Paths`
    bit: Ints  # (nodes,): the index bit of the split above a node inside a block; else -1
    column: Ints  # (nodes,): the table column of the edge's player, if it is new to the path
    top: Ints  # (blocks,): each block's first node
    offset: Ints  # (blocks,): the first cell of its table
    entries: Ints  # (blocks,)
    width: Ints  # (blocks,)


def cut_blocks(paths: Paths, forest: Forest) -> Blocks:
    layout = paths.layout
    nodes = ranges(forest.roots, forest.nodes)
    own = np.arange(len(nodes))
    size, distinct = layout.end[nodes] - nodes, paths.distinct[nodes].astype(np.intp)
    splits = np.flatnonzero(size > 1)
    parent = own.copy()
    parent[splits + 1] = parent[splits + 1 + size[splits + 1]] = splits

    inside = (size[parent] <= BLOCK_NODES) & (parent != own)
    is_top = (size <= BLOCK_NODES) & ~inside
    top, block = np.flatnonzero(is_top), np.cumsum(is_top) - 1
    adds_player = np.zeros(len(nodes), dtype=bool)
    adds_player[splits] = paths.previous[nodes[splits + 1]] == 0

    def numbered(counted: Bools) -> tuple[Ints, Ints]:
        """Number a block's counted splits after its path's players; and each block's total."""
        before = np.concatenate([[0], np.cumsum(counted)])
        first = distinct[top] - before[top]
        return first[block] + before[parent], first + before[top + size[top]]

    bit, bits = numbered(size > 1)
    column, width = numbered(adds_player)
    return Blocks(
        nodes,
        parent,
        block,
        np.where(inside, parent == own - 1, parent != own),
        paths.slot[nodes].astype(np.intp),
        np.where(inside, bit, -1),
        np.where(inside, column, distinct - 1),
        top,
        np.cumsum(width << bits) - (width << bits),
        1 << bits,
        width,
    )


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """All of start, start + 1, ... for each start and length, joined."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
