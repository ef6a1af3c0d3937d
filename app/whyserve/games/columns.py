"""The game of a row's columns against the background, scored by the model itself."""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.games.game import Game
from whyserve.model.background import background_predictions, encoded_background
from whyserve.model.method import Context


def differing(context: Context, encoded: Floats) -> Bools:
    """Whether an encoded row differs from each background row in each player. Shape (background
    rows, players).
    """
    changed = unequal(encoded_background(context), encoded)
    return context.players.total(changed.astype(float), context.model.encoding.source) > 0


def unequal(first: Floats, second: Floats) -> Bools:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


class ColumnGame(Game):
    """Rows are mixed after encoding, so a Pipeline's transform runs once and not per mask."""

    def __init__(self, context: Context, row: Floats, outputs: Ints) -> None:
        model, players = context.model, context.players
        self._context = context
        self._outputs = outputs
        self._player_of_column = players.of_position[model.encoding.source]
        self._players_are_columns = np.array_equal(self._player_of_column, range(len(players)))
        self._row = np.array(model.encode(row[None])[0], dtype=np.float64)
        background = encoded_background(context)
        self._differing_bits = background.view(np.uint64) ^ self._row.view(np.uint64)
        differs = differing(context, self._row)
        super().__init__(differs, len(outputs), max(len(self._row), len(model.outputs)))
        self.prediction = model.score(self._row[None], context.units)[0, outputs]
        self.reference_predictions = background_predictions(context)[:, outputs]

    def score(self, masks: Bools, references: Ints) -> Floats:
        mixed = self._mixed(masks, references)
        return self._context.model.score(mixed, self._context.units)[:, self._outputs]

    def _mixed(self, masks: Bools, references: Ints) -> Floats:
        """The masked rows, shape (count, encoded columns). They are mixed by bits, since `np.where`
        branches on each cell, which is slow on random masks.
        """
        if not self._players_are_columns:
            masks = masks.take(self._player_of_column, axis=1)
        bits = self._differing_bits.take(references, axis=0)
        bits *= ~masks
        bits ^= self._row.view(np.uint64)
        return bits.view(np.float64)
