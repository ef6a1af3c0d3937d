"""How much of an ensemble the mixes of two typical rows reach, which is what its games cost."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import NO_TEXTS
from whyserve.structure.encoding import Encoding
from whyserve.structure.trees import LEAF, Trees

_MOST_NODES = 100_000  # that are walked; the rest are taken to be like them
_BITS = 31


@dataclass(frozen=True)
class TraversalStatistics:
    """What the mixes of one row and one background row visit, as means over such pairs."""

    nodes: float
    terms: float  # the distinct conditions on coalitions that lead to leaves


def measure_traversal(trees: Trees, encoding: Encoding, rows: Floats) -> TraversalStatistics:
    """Walk the trees for each row and the next. It is an estimate: players may share a
    bit, and a column that mixes counts as its first player.
    """
    encoded = encoding.encode(rows, NO_TEXTS)
    roots = trees.roots[:: 1 + len(trees.left) // _MOST_NODES]
    bits, pair = 1 << encoding.source % _BITS, (encoded, np.roll(encoded, 1, axis=0))
    nodes = np.tile(roots, len(encoded))
    state = np.stack([np.arange(len(encoded)).repeat(len(roots)), nodes, 0 * nodes, 0 * nodes])
    reached, terms = 0, []
    while state.size:
        reached += state.shape[1]
        is_leaf = trees.left[state[1]] == LEAF
        terms.append(state[[0, 2, 3]][:, is_leaf])
        pairs, nodes, inside, outside = state[:, ~is_leaf]
        column, left, right = trees.feature[nodes], trees.left[nodes], trees.right[nodes]
        own, other = (trees.goes_left(nodes, each[pairs, column]) for each in pair)
        parting = bits[column] * (own != other)
        taken = np.stack([pairs, np.where(own, left, right), inside | parting, outside])
        passed = np.stack([pairs, np.where(own, right, left), inside, outside | parting])
        state = np.hstack([taken[:, outside & parting == 0], passed[:, parting & ~inside != 0]])
    pairs, inside, outside = np.hstack(terms)
    distinct = sum(len(np.unique((inside << _BITS | outside)[pairs == at])) for at in set(pairs))
    scale = len(trees.roots) / len(roots) / len(encoded)
    return TraversalStatistics(round(reached * scale), round(distinct * scale))
