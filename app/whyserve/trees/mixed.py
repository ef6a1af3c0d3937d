"""Shapley values of trees over columns that mix, from a row's table of mixes."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from whyserve.core.arrays import Floats, Ints, chunks
from whyserve.core.method import Context
from whyserve.games.mixing.mixes import BACKGROUND_ROWS, Mixes
from whyserve.structure.trees import Trees
from whyserve.trees.forest import shapley_weights
from whyserve.trees.layout import TreeLayout, lay_out
from whyserve.trees.mixed_walk import BRANCH_FIELDS, find_branches, walk

_NODES_AT_ONCE = 2**16  # between checkpoints
_LAYOUTS: WeakKeyDictionary[Trees, TreeLayout] = WeakKeyDictionary()


class MixedTrees:
    def __init__(self, trees: Trees, mixes: Mixes, players: int) -> None:
        if (layout := _LAYOUTS.get(trees)) is None:
            layout = _LAYOUTS[trees] = lay_out(trees)
        self._trees, self._layout, self._starts = trees, layout, mixes.starts
        self._players = players
        feature = layout.conditions.feature
        counts = 2 ** mixes.sizes[feature]
        self._places = int(counts.sum())
        firsts = np.cumsum(counts) - counts
        self._splits = np.column_stack([firsts, mixes.sizes[feature], mixes.seats[feature]])
        depth, widest = int(layout.depth.max()), mixes.seats.shape[1]
        self._most_decided = min(players, depth * widest)
        self._most_waiting = (depth + self._most_decided + 1) * (2 * widest + 4)
        self._weights = np.pad(shapley_weights(self._most_decided), (1, 0))
        self._adding_to = [trees.adding_to(score) for score in range(len(trees.base))]
        self.nbytes = self._splits.nbytes + self._weights.nbytes

    @classmethod
    def of(cls, mixed: Context, trees: Trees) -> MixedTrees:
        key = ("mixed trees", trees, mixed.players.of_position.tobytes())
        return mixed.model.prepared(key, lambda: cls(trees, Mixes.of(mixed), len(mixed.players)))

    def solve(self, cells: Floats, outputs: Ints) -> Floats:
        """The summed values of the table's games, shape (outputs, players)."""
        conditions, signs = self._layout.conditions, self._trees.to_outputs[:, outputs]
        lefts = np.empty((self._places, 2), dtype=np.int64)
        find_branches(
            cells,
            self._starts,
            conditions.feature,
            conditions.threshold,
            conditions.missing_left,
            conditions.exception_range,
            conditions.exceptions,
            lefts,
        )
        everyone = np.packbits(np.arange(BACKGROUND_ROWS) < cells.shape[1], bitorder="little")
        values = np.zeros((len(outputs), self._players))
        for score in np.flatnonzero(signs.any(axis=1)).tolist():
            values += signs[score, :, None] * self._walk(score, lefts, everyone.view("<i8"))
        return values

    def _walk(self, score: int, lefts: Ints, everyone: Ints) -> Floats:
        layout, chosen = self._layout, self._adding_to[score]
        values = np.zeros(self._players)
        step = max(1, _NODES_AT_ONCE * len(layout.roots) // len(layout.end))
        for some in chunks(len(chosen), step):
            walk(
                layout.roots[chosen[some]],
                score - self._trees.first_score[chosen[some]],
                layout.end,
                layout.edge,
                layout.value,
                self._splits,
                lefts,
                everyone,
                self._weights,
                np.zeros((self._most_waiting, BRANCH_FIELDS), dtype=np.int64),
                np.zeros(self._players, dtype=np.int64),
                np.zeros(self._most_decided, dtype=np.int64),
                np.zeros(self._most_decided),
                values,
            )
        return values
