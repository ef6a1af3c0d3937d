"""A margin, for the mixes of a row and a reference, as a sum of terms.

A mix reaches a leaf exactly when it holds the players that only the row passes on the way, and
none that only the reference passes (Lundberg et al., 2020, "From local explanations to global
understanding with explainable AI for trees", Algorithm 3). So a term is a value, the players that
must be `inside` the coalition, and those that must be `outside`. Each player is one bit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.structure.additive import Structure
from whyserve.structure.traversal import TraversalStatistics
from whyserve.structure.trees import LEAF, Trees
from whyserve.trees.term_sums import AT_ONCE, ROW_PLAYERS, score_coalitions, solve_tables, tabulate
from whyserve.trees.term_walk import LEAVES_ARE_FULL, SLOTS, STACK_IS_FULL, find_terms
from whyserve.trees.vectors import WIDTH, vectors

_PLACES = np.arange(WIDTH)
_INSIDE, _OUTSIDE = np.divmod(np.arange(WIDTH**2)[:, None], WIDTH)
_PATTERNS = (_PLACES & (_INSIDE | _OUTSIDE) == _INSIDE).astype(np.float64)


class Columns(NamedTuple):
    """Which players each encoded column reads, and the values of those that read several."""

    players: Ints  # (columns, most players), padded with one past the last player
    starts: Ints  # (columns + 1,): a column with more than two rows of `values` is mixed
    values: Floats  # (subsets of each column's players, references)


class Terms(NamedTuple):
    """The terms of every margin against some references, each of which has a lane."""

    starts: Ints  # (margins × lanes + 1,)
    inside: Ints
    outside: Ints
    value: Floats

    def score(
        self, lanes: Ints, firsts: Ints, counts: Ints, coalitions: Ints, margins: Floats
    ) -> None:
        """For each lane, fill `count` columns of `margins` from `first` on, for the coalitions
        in the same places.
        """
        padded = np.concatenate([coalitions, np.zeros(AT_ONCE, np.intp)])
        score_coalitions(*self, lanes, firsts, counts, padded, np.empty(AT_ONCE), margins)

    def tabulate(self, lanes: Ints, players: Ints, margins: int) -> Floats:
        """The margins of every coalition, as a table for each lane, one after another. `players`
        is how many each lane has. Shape (margins, sum of the `table_sizes`).
        """
        tables = vectors(margins * table_sizes(players).sum() // WIDTH).reshape(margins, -1)
        tabulate(*self, lanes, players, _PATTERNS, tables)
        return tables


def table_sizes(players: Ints) -> Ints:
    return 1 << np.maximum(players, ROW_PLAYERS)


def shapley_values(tables: Floats, players: Ints) -> Floats:
    """Of tables that lie as `tabulate` leaves them, which are spoilt. Shape (outputs, players of
    one game after another).
    """
    shares = np.empty((len(tables), players.sum()))
    for table, own in zip(tables, shares, strict=True):
        solve_tables(table, players, _coalition_weights(), own)
    return shares


@cache
def _coalition_weights() -> Floats:
    """What a coalition weighs as a player joins it, and as one leaves it, for `solve_tables`."""
    weights = np.zeros((32, 32 + ROW_PLAYERS))
    for players in range(1, 32):
        joining = [1 / (players * math.comb(players - 1, size)) for size in range(players)]
        weights[players, : players + 1] = np.add([*joining, 0], [0, *joining])
    sizes = np.arange(32)[:, None] + np.bitwise_count(_PLACES)
    return np.ascontiguousarray(weights[:, sizes].reshape(-1, WIDTH))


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

    def finder(self, typical: TraversalStatistics | None) -> TermFinder:
        return TermFinder(self, typical or TraversalStatistics(0, 0))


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
    """Finds terms, for one caller at a time. It owns its scratch space, which grows as needed."""

    def __init__(self, sums: MarginSums, typical: TraversalStatistics) -> None:
        self._model = [value for value in vars(sums).values() if value is not sums.is_read]
        self._margins, self._slots = len(sums.base), np.empty(SLOTS, np.uint32)
        self._depth = 64
        # For each lane. An odd number, or the lanes' leaves would share their cache lines.
        self._leaves = int(typical.nodes / self._margins + 64) | 1
        self._terms = int(2 * typical.terms) + sums.weights.size + 2 * self._margins + 256
        self._kept: dict[tuple[int, int, int], tuple[np.ndarray, ...]] = {}

    def find(self, row: Floats, references: Floats, bits: Ints, columns: Columns) -> Terms:
        """The terms of an encoded row against at most 128 encoded references.

        `bits` is (references, players + 1): each player's bit in each game, and then a zero.
        """
        lanes = len(references)
        while True:
            starts, room = np.empty(self._margins * lanes + 1, np.intp), lanes * self._terms
            terms = Terms(starts, np.empty(room, np.intp), np.empty(room, np.intp), np.empty(room))
            inputs = *self._model, row, references, bits, *columns
            arguments: Any = (*inputs, *self._scratch(len(row), lanes), *terms)
            find_terms(*arguments)
            if starts[-1] >= 0:
                return terms
            if starts[-1] == STACK_IS_FULL:
                self._depth *= 4
            elif starts[-1] == LEAVES_ARE_FULL:
                self._leaves *= 3
            else:
                self._terms *= 2

    def _scratch(self, columns: int, lanes: int) -> tuple[np.ndarray, ...]:
        def by_lane(count: int) -> Floats:
            return vectors(count * -(-lanes // WIDTH)).reshape(count, -1)

        if (key := (lanes, self._depth, self._leaves)) not in self._kept:
            bits, *sets = (by_lane(count).view(np.intp) for count in (columns, *[self._depth] * 2))
            ends, frames = np.empty(lanes, np.intp), np.empty((self._depth, 3), np.intp)
            cells, leaves = by_lane(2 * columns + 1), np.empty((lanes * self._leaves, 3), np.intp)
            self._kept = {key: (cells, bits, ends, self._slots, frames, *sets, leaves)}
        return self._kept[key]
