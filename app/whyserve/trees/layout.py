"""An ensemble in preorder, as the kernels read it. Nothing here depends on a request."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.structure.trees import LEAF, Trees
from whyserve.trees.conditions import Conditions
from whyserve.trees.jit import Indices1


@dataclass(frozen=True, eq=False)
class TreeLayout:
    """A node's subtree is the nodes from itself up to `end`, so a leaf ends at the next node."""

    conditions: Conditions
    roots: Ints  # (trees,)
    end: Indices1  # (nodes,)
    depth: Indices1
    edge: Indices1  # the condition on the way into the node
    share: Floats  # the node's part of its parent's cover
    value: Floats  # (value columns, nodes)
    expectation: Floats  # (scores,): the mean over the training data, by cover


_LAYOUTS: WeakKeyDictionary[Trees, TreeLayout] = WeakKeyDictionary()


def layout_of(trees: Trees) -> TreeLayout:
    """The trees in preorder. It is made once, and lives as long as they do."""
    if (layout := _LAYOUTS.get(trees)) is None:
        layout = _LAYOUTS[trees] = _lay_out(trees)
    return layout


def _lay_out(trees: Trees) -> TreeLayout:
    levels = trees.splits_by_depth(trees.roots)
    size = np.ones(len(trees.left), dtype=np.intp)
    for splits in reversed(levels):
        size[splits] += size[trees.left[splits]] + size[trees.right[splits]]
    count = size[trees.roots].sum()
    roots = np.cumsum(size[trees.roots]) - size[trees.roots]

    place = np.empty_like(size)
    original = np.empty(count, dtype=np.intp)
    depth = np.zeros(count, dtype=np.uint32)
    share, weight = np.ones(count), np.ones(count)
    place[trees.roots], original[roots] = roots, trees.roots
    for level, splits in enumerate(levels, start=1):
        left, right, at = trees.left[splits], trees.right[splits], place[splits]
        for child, sibling, to in (left, right, at + 1), (right, left, at + 1 + size[left]):
            place[child], original[to], depth[to] = to, child, level
            share[to] = _share(trees.cover[child], trees.cover[sibling])
            weight[to] = weight[at] * share[to]

    end = np.arange(count) + size[original]
    is_leaf = trees.left[original] == LEAF
    at = np.flatnonzero(~is_leaf)
    conditions, going_left = Conditions.distinct(trees, original[at])
    edge = np.zeros(count, dtype=np.uint32)
    edge[at + 1], edge[end[at + 1]] = going_left, going_left + 1
    value = np.ascontiguousarray(np.where(is_leaf, trees.value[original].T, 0), dtype=np.float64)
    expectation = trees.base.astype(np.float64)
    for column, leaves in enumerate(value):
        np.add.at(expectation, trees.first_score + column, np.add.reduceat(leaves * weight, roots))
    return TreeLayout(
        conditions, roots, end.astype(np.uint32), depth, edge, share, value, expectation
    )


def _share(cover: Floats, sibling_cover: Floats) -> Floats:
    """A child's share of its parent's cover. Stored covers are rounded, so the two children's own
    sum stands for the parent's.
    """
    total = cover + sibling_cover
    return np.divide(cover, total, out=np.full(len(total), 0.5), where=total > 0)
