"""Shapley values of trees over columns that mix, from a row's table of mixes."""

import numpy as np

from whyserve.core.arrays import Floats, Ints, chunks
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import REFERENCES_PER_TABLE
from whyserve.structure.links import Affine
from whyserve.trees.forest import shapley_weights
from whyserve.trees.layout import layout_of
from whyserve.trees.mixed_walk import BRANCH_FIELDS, find_branches, walk

_NODES_AT_ONCE = 2**16  # between checkpoints


class MixedShapley:
    def __init__(self, structure: Structure, sizes: Ints, readers: Ints, players: int) -> None:
        """Encoded column i reads the players `readers[i, : sizes[i]]`."""
        assert structure.trees is not None
        trees, layout = structure.trees, layout_of(structure.trees)
        self._trees, self._layout, self._starts = trees, layout, np.cumsum([0, *2**sizes])
        self._players = players
        feature = layout.conditions.feature
        counts = 2 ** sizes[feature]
        self._places = int(counts.sum())
        firsts = np.cumsum(counts) - counts
        self._splits = np.column_stack([firsts, sizes[feature], readers[feature]])
        depth, widest = int(layout.depth.max()), readers.shape[1]
        self._most_decided = min(players, depth * widest)
        self._most_waiting = (depth + self._most_decided + 1) * (2 * widest + 4)
        self._weights = np.pad(shapley_weights(self._most_decided), (1, 0))
        self._adding_to = [trees.adding_to(score) for score in range(len(trees.base))]
        self.nbytes = self._splits.nbytes + self._weights.nbytes

    def solve(self, cells: Floats, link: Affine, outputs: Ints) -> Floats:
        """The summed values of the table's games, shape (outputs, players)."""
        conditions, signs = self._layout.conditions, link.matrix[:, outputs]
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
        everyone = np.packbits(np.arange(REFERENCES_PER_TABLE) < cells.shape[1], bitorder="little")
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
