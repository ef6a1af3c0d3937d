"""A margin, for the mixes of a row and one reference, as a sum of terms.

A mix reaches a leaf exactly when it holds the players that only the row passes on the way, and
none that only the reference passes (Lundberg et al., 2020, "From local explanations to global
understanding with explainable AI for trees", Algorithm 3). So a term is a value, the players that
must be `inside` the coalition, and those that must be `outside`. Each player is one bit.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.structure.additive import Structure
from whyserve.structure.trees import LEAF, Trees
from whyserve.trees.term_sums import score_coalitions, tabulate
from whyserve.trees.term_walk import QUEUE_IS_FULL, SLOTS, find_terms

_FIRST_ROOM = 2**14


class Terms(NamedTuple):
    """The terms of every margin, one margin after another."""

    starts: Ints  # (margins + 1,)
    inside: Ints
    outside: Ints
    value: Floats

    def copy(self) -> Terms:
        count = self.starts[-1]
        parts: Any = (part[:count].copy() for part in self[1:])
        return Terms(self.starts.copy(), *parts)

    def score(self, coalitions: Ints, margins: Floats, first: int, stop: int) -> None:
        """Fill `margins[:, first:stop]` with the margins of `coalitions[first:stop]`."""
        score_coalitions(*self, coalitions, margins, first, stop)

    def tabulate(self, margins: Floats, first: int, players: int) -> None:
        """Fill 2^players columns of `margins`, which are zeros, with those of every coalition."""
        tabulate(*self, margins, first, players)


@dataclass(frozen=True, eq=False)
class MarginSums:
    """A model's margins as `find_terms` reads them."""

    nodes: np.ndarray  # (nodes, 4): right, left, cell, and whether a threshold is not enough
    threshold: Floats
    exception_starts: Ints
    exceptions: Floats
    leaf_values: Floats  # (nodes, values)
    roots: Ints  # (trees, 2): a root, and which of its leaves' values it adds
    root_starts: Ints  # (margins + 1,)
    weights: Floats  # (margins, columns), or no columns
    base: Floats
    is_read: Bools  # (columns,)

    @property
    def nbytes(self) -> int:
        """The size of the arrays that were made for it. The others are the model's own."""
        return self.nodes.nbytes + self.roots.nbytes + self.weights.nbytes

    def finder(self, row: Floats) -> TermFinder:
        return TermFinder(self, row)


def margin_sums(structure: Structure) -> MarginSums:
    base, trees, linear = structure.base, structure.trees, structure.linear
    columns = len(structure.encoding.source)
    weights = np.zeros((len(base), 0)) if linear is None else linear.weights.T.copy()
    is_read = np.asarray(weights.any(axis=0)) if weights.size else np.zeros(columns, np.bool_)
    if trees is None:
        nothing = np.zeros(0), np.zeros(0, np.intp), np.zeros((0, 2)), np.zeros((0, 1))
        roots, starts = np.zeros((0, 2), np.intp), np.zeros(len(base) + 1, np.intp)
        return MarginSums(
            np.zeros((0, 4), np.uint32), *nothing, roots, starts, weights, base, is_read
        )
    splits = trees.left != LEAF
    is_read[trees.feature[splits]] = True
    cell = 2 * trees.feature + trees.missing_left
    # Every split has two different children, so a leaf is a node whose two are the same.
    is_listed = (np.diff(trees.exception_starts) > 0) | np.isnan(trees.threshold)
    fields = [trees.right, trees.left, cell, is_listed]
    nodes = (np.column_stack(fields) * splits[:, None]).astype(np.uint32)
    by_margin = _roots_by_margin(trees)
    return MarginSums(
        nodes,
        np.ascontiguousarray(trees.threshold),
        np.ascontiguousarray(trees.exception_starts),
        np.ascontiguousarray(trees.exceptions),
        np.ascontiguousarray(trees.value),
        np.concatenate(by_margin),
        np.cumsum([0, *map(len, by_margin)]),
        weights,
        base,
        is_read,
    )


def _roots_by_margin(trees: Trees) -> list[Ints]:
    """For each margin, the trees that add to it, as rows of a root and a value column."""
    adds = trees.value != 0
    for splits in reversed(trees.splits_by_depth(trees.roots)):
        adds[splits] = adds[trees.left[splits]] | adds[trees.right[splits]]
    by_margin = []
    for margin in range(len(trees.base)):
        chosen = trees.adding_to(margin)
        roots, places = trees.roots[chosen], margin - trees.first_score[chosen]
        by_margin.append(np.column_stack([roots, places])[adds[roots, places]])
    return by_margin


class TermFinder:
    """The terms of one row's games. It owns its scratch space, which grows as needed."""

    def __init__(self, sums: MarginSums, row: Floats) -> None:
        self._sums, self._row = sums, row
        self._model = [value for value in vars(sums).values() if value is not sums.is_read]
        self._cells = np.empty((2 * len(row), 2))
        self._slots = np.empty(SLOTS, np.uint32)
        self._queue = np.empty((_FIRST_ROOM, 3), np.intp)
        self._terms = self._room_for(_FIRST_ROOM)

    def find(self, reference: Floats, bits: Ints, mixed: tuple[Ints, Ints, Floats]) -> Terms:
        """The terms against one encoded reference. They hold until the next call.

        `bits` has, for each column, the bits of the players that it reads. `mixed` describes the
        columns that read several: where each one's values start (columns + 1,), its players' bits
        (columns, most players), and its value under each subset of those.
        """
        while True:
            terms, scratch = self._terms, (self._cells, self._slots, self._queue)
            arguments: Any = (*self._model, self._row, reference, bits, *mixed, *scratch, *terms)
            find_terms(*arguments)
            count = terms.starts[-1]
            if count >= 0:
                return terms
            if count == QUEUE_IS_FULL:
                self._queue = np.empty((4 * len(self._queue), 3), np.intp)
            else:
                self._terms = self._room_for(4 * len(terms.value))

    def _room_for(self, count: int) -> Terms:
        starts = np.empty(len(self._sums.base) + 1, np.intp)
        return Terms(starts, np.empty(count, np.intp), np.empty(count, np.intp), np.empty(count))
