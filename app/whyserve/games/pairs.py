"""A game in which each reference has a row of its own to take the players' values from."""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.method import Context
from whyserve.games.game import Game


class PairGame(Game):
    """`rows` and `references` are canonical, and of one shape."""

    def __init__(self, context: Context, rows: Floats, references: Floats, outputs: Ints) -> None:
        self._context, self._outputs = context, outputs
        self._rows, self._references = rows, references
        differs = np.ones((len(rows), len(context.players)), np.bool_)
        super().__init__(differs, len(outputs), max(rows.shape[1], len(context.model.outputs)))

    def score(self, masks: Bools, references: Ints) -> Floats:
        context = self._context
        kept = masks.take(context.players.of_position, axis=1)
        mixed = np.where(kept, self._rows[references], self._references[references])
        return context.model.score_rows(mixed, context.units)[:, self._outputs]
