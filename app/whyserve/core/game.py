"""The cooperative game of one row: what the model predicts when only some players take part."""

import numpy as np

from whyserve.core.arrays import BATCH_ROWS, Bools, Floats, Ints, batches
from whyserve.core.method import Context


class Game:
    """Masks are (count, players), true where a player keeps the row's own value.

    Rows are mixed after encoding, so a Pipeline's transform runs once and not per mask.
    """

    def __init__(self, context: Context, row: Floats, outputs: Ints) -> None:
        model, players = context.model, context.players
        self._context = context
        self._outputs = outputs
        self._player_of_column = players.of_position[model.encoding.source]
        self._players_are_columns = np.array_equal(self._player_of_column, range(len(players)))
        self._row = np.array(model.encode(row[None])[0], dtype=np.float64)
        self._background = encoded_background(context)
        self._differing_bits = self._background.view(np.uint64) ^ self._row.view(np.uint64)
        self.prediction = model.score(self._row[None], context.units)[0, outputs]
        self.reference_predictions = background_predictions(context)[:, outputs]
        self.base_value = self.reference_predictions.mean(axis=0)
        self.gains = self.prediction - self.reference_predictions
        self.shape = (len(players), len(outputs))  # of its Shapley values
        self.evaluations = 0  # mixed rows scored so far
        self._width = max(len(self._row), len(players), len(model.outputs))
        self.batch_rows = next(batches(BATCH_ROWS, self._width)).stop  # in one model call
        same = (self._background == self._row) | np.isnan(self._background) & np.isnan(self._row)
        # (background rows, players): a player equal to a reference gets nothing from its game.
        self.differs: Bools = players.total(1.0 - same, model.encoding.source) > 0
        self.sizes: Ints = self.differs.sum(axis=1)

    @property
    def model_rows(self) -> int:
        """`evaluations`, with the row itself and the background, even if that was kept."""
        return self.evaluations + 1 + len(self._background)

    def against(self, masks: Bools, references: Ints) -> Floats:
        """Each mask's prediction against its own background row, shape (count, outputs)."""
        values = np.empty((len(masks), len(self._outputs)))
        for batch in batches(len(masks), self._width):
            mixed = self._mixed(masks[batch], references[batch])
            values[batch] = self._context.model.score(mixed, self._context.units)[:, self._outputs]
        self.evaluations += len(masks)
        return values

    def _mixed(self, masks: Bools, references: Ints) -> Floats:
        """By bits, since `np.where` branches on each cell, which is slow on random masks."""
        if not self._players_are_columns:
            masks = masks.take(self._player_of_column, axis=1)
        bits = self._differing_bits.take(references, axis=0)
        bits *= ~masks
        bits ^= self._row.view(np.uint64)
        return bits.view(np.float64)

    def values(self, masks: Bools) -> Floats:
        """Each mask's mean prediction over the whole background, shape (count, outputs)."""
        size = len(self._background)
        values = np.empty((len(masks), len(self._outputs)))
        for batch in batches(len(masks), size * self._width):
            count = len(masks[batch])
            each = self.against(masks[batch].repeat(size, axis=0), np.tile(np.arange(size), count))
            values[batch] = each.reshape(count, size, -1).mean(axis=1)
        return values


def encoded_background(context: Context) -> Floats:
    model = context.model
    return model.prepared(("background", context.key), lambda: model.encode(context.background))


def background_predictions(context: Context) -> Floats:
    """The model's predictions for the background, shape (background rows, all outputs)."""
    model = context.model
    return model.prepared(
        ("background predictions", context.key),
        lambda: model.score(encoded_background(context), context.units),
    )


def background_mean(context: Context) -> Floats:
    """The base value of every output."""
    return context.model.prepared(
        ("base values", context.key), lambda: background_predictions(context).mean(axis=0)
    )
