"""Which players take a seat in a row's games, and which seats each encoded column reads."""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.method import Context
from whyserve.games.background import encoded_background
from whyserve.games.columns import unequal
from whyserve.games.mixing.mixes import BACKGROUND_ROWS, Mixes
from whyserve.games.terms import MixedCells


class Columns:
    """Only a player whose values differ in a column that the model reads takes a seat."""

    def __init__(self, context: Context, is_read: Bools, encoded: Floats) -> None:
        source, changed = (
            context.model.encoding.source,
            unequal(encoded_background(context), encoded),
        )
        self.seated: Bools = context.players.total((changed & is_read).astype(float), source) > 0
        self._player = context.players.of_position[source]
        nothing = np.zeros((0, 0), np.intp), np.zeros(0)
        self._unmixed = MixedCells(np.zeros(len(source) + 1, np.intp), *nothing)

    def seating(self, reference: int, seats: Ints) -> tuple[Ints, MixedCells]:
        """From each player's seat, each column's seats."""
        return seats.take(self._player), self._unmixed


class MixedColumns:
    """Some read several players, and have a value for each subset of those."""

    def __init__(self, context: Context, is_read: Bools, row: Floats, differs: Bools) -> None:
        self._context, self._row = context, row
        self._mixes = mixes = Mixes.of(context)
        self._is_player = np.arange(mixes.seats.shape[1]) < mixes.sizes[:, None]
        read = np.zeros(len(context.players), np.bool_)
        read[mixes.seats[self._is_player & is_read[:, None]]] = True
        self.seated: Bools = differs & read
        counts = np.where(mixes.sizes > 1, 2**mixes.sizes, 0)
        self._starts = np.cumsum([0, *counts])
        self._is_kept = (mixes.sizes > 1).repeat(2**mixes.sizes)
        self._tables: dict[int, Floats] = {}

    def seating(self, reference: int, seats: Ints) -> tuple[Ints, MixedCells]:
        block, at = divmod(reference, BACKGROUND_ROWS)
        if block not in self._tables:  # games come in the order of their references
            (table,) = self._mixes.block(self._context, self._row[None], block * BACKGROUND_ROWS)
            self._tables = {block: table.cells[self._is_kept].T.copy()}
        each = seats[self._mixes.seats] * self._is_player
        cells = MixedCells(self._starts, each, self._tables[block][at])
        return np.bitwise_or.reduce(each, axis=1), cells


def columns_of(
    context: Context, is_read: Bools, row: Floats, encoded: Floats, differs: Bools
) -> Columns | MixedColumns:
    if context.model.encoding.mixing:
        return MixedColumns(context, is_read, row, differs)
    return Columns(context, is_read, encoded)
