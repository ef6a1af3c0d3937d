"""Number the players that matter in each of a row's games, and say which ones each column reads.

A game is the row against one background row. Its active players are those that differ there in a
column that the model reads, and each gets one bit of a coalition.
"""

from __future__ import annotations

import numpy as np

from whyserve import trees as kernels
from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.games.columns import unequal
from whyserve.games.mixes import Mixes
from whyserve.model.background import encoded_background
from whyserve.model.method import Context
from whyserve.structure.encoding import REFERENCES_PER_TABLE, Encoding


class PlainColumns:
    """Encoded columns that each read one player."""

    def __init__(self, context: Context, encoding: Encoding, is_read: Bools, row: Floats) -> None:
        """`row` is encoded, and `is_read` is (encoded columns,)."""
        source, changed = encoding.source, unequal(encoded_background(context, encoding), row)
        # (background rows, players)
        self.active: Bools = context.players.total((changed & is_read).astype(float), source) > 0
        players, starts = context.players.of_position[source], np.zeros(len(source) + 1, np.intp)
        self._columns = kernels.Columns(players[:, None], starts, np.zeros((0, 0)))

    def against(self, references: Ints) -> kernels.Columns:
        """For background rows that share a table of mixes; see `REFERENCES_PER_TABLE`."""
        return self._columns


class MixedColumns:
    """Encoded columns of which some read several players, and have a value for each subset."""

    def __init__(
        self, context: Context, encoding: Encoding, is_read: Bools, row: Floats, differs: Bools
    ) -> None:
        """`row` is raw, and `differs` is as in `Game`."""
        self._context, self._row = context, row
        self._mixes = mixes = Mixes.of(context, encoding)
        is_player = np.arange(mixes.players.shape[1]) < mixes.sizes[:, None]
        read = np.zeros(len(context.players), np.bool_)
        read[mixes.players[is_player & is_read[:, None]]] = True
        self.active: Bools = differs & read
        self._players = np.where(is_player, mixes.players, len(read))
        self._tables: dict[int, Floats] = {}

    def against(self, references: Ints) -> kernels.Columns:
        first = references[0] - references[0] % REFERENCES_PER_TABLE
        if first not in self._tables:  # games come in the order of their references
            (table,) = self._mixes.block(self._context, self._row[None], int(first))
            self._tables = {first: table.cells}
        values = self._tables[first].take(references - first, axis=1)
        return kernels.Columns(self._players, self._mixes.starts, values)
