"""Number the players that matter in each of a row's games, and say which ones each column reads.

A game is the row against one background row. Its active players are those that differ there in a
column that the model reads, and each gets one bit of a coalition.
"""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.games.columns import unequal
from whyserve.games.mixes import Mixes
from whyserve.model.background import encoded_background
from whyserve.model.method import Context
from whyserve.structure.encoding import REFERENCES_PER_TABLE, Encoding

MixedCells = tuple[Ints, Ints, Floats]  # see `TermFinder.find`


class PlainColumns:
    """Encoded columns that each read one player."""

    def __init__(self, context: Context, encoding: Encoding, is_read: Bools, row: Floats) -> None:
        """`row` is encoded, and `is_read` is (encoded columns,)."""
        source, changed = encoding.source, unequal(encoded_background(context, encoding), row)
        # (background rows, players)
        self.active: Bools = context.players.total((changed & is_read).astype(float), source) > 0
        self._player = context.players.of_position[source]
        nothing = np.zeros((0, 0), np.intp), np.zeros(0)
        self._unmixed = np.zeros(len(source) + 1, np.intp), *nothing

    def column_bits(self, reference: int, bits: Ints) -> tuple[Ints, MixedCells]:
        """From each player's bit in one game, the bits of the players that each column reads."""
        return bits.take(self._player), self._unmixed


class MixedColumns:
    """Encoded columns of which some read several players, and have a value for each subset."""

    def __init__(
        self, context: Context, encoding: Encoding, is_read: Bools, row: Floats, differs: Bools
    ) -> None:
        """`row` is raw, and `differs` is as in `Game`."""
        self._context, self._row = context, row
        self._mixes = mixes = Mixes.of(context, encoding)
        self._is_player = np.arange(mixes.players.shape[1]) < mixes.sizes[:, None]
        read = np.zeros(len(context.players), np.bool_)
        read[mixes.players[self._is_player & is_read[:, None]]] = True
        self.active: Bools = differs & read
        counts = np.where(mixes.sizes > 1, 2**mixes.sizes, 0)
        self._starts = np.cumsum([0, *counts])
        self._is_kept = (mixes.sizes > 1).repeat(2**mixes.sizes)
        self._tables: dict[int, Floats] = {}

    def column_bits(self, reference: int, bits: Ints) -> tuple[Ints, MixedCells]:
        block, at = divmod(reference, REFERENCES_PER_TABLE)
        if block not in self._tables:  # games come in the order of their references
            (table,) = self._mixes.block(self._context, self._row[None], reference - at)
            self._tables = {block: table.cells[self._is_kept].T.copy()}
        each = bits[self._mixes.players] * self._is_player
        cells = self._starts, each, self._tables[block][at]
        return np.bitwise_or.reduce(each, axis=1), cells
