"""The cooperative game of one row: what the model predicts when only some players take part."""

from abc import ABC, abstractmethod

import numpy as np

from whyserve.core.arrays import BATCH_ROWS, Bools, Floats, Ints, batches
from whyserve.core.cached import cached_property


class Game(ABC):
    """All that an estimator sees. A kind of game implements `score`.

    Masks are (count, players), true where a player keeps the row's own value. The others take
    theirs from a reference: a background row, or the one input from which all are absent.
    """

    def __init__(self, differs: Bools, outputs: int, width: int) -> None:
        """`width` is how many numbers one masked input takes, which bounds a batch."""
        # (references, players): a player equal to a reference gets nothing from its game.
        self.differs = differs
        self.sizes: Ints = differs.sum(axis=1)
        self.shape = (differs.shape[1], outputs)  # of its Shapley values
        self.evaluations = 0  # masks scored so far
        self._width = max(width, *self.shape)
        self.batch_rows = next(batches(BATCH_ROWS, self._width)).stop  # in one call of `score`

    @abstractmethod
    def score(self, masks: Bools, references: Ints) -> Floats:
        """`against`, for at most `batch_rows` masks."""

    def against(self, masks: Bools, references: Ints) -> Floats:
        """Each mask's prediction against its own reference, shape (count, outputs)."""
        values = np.empty((len(masks), self.shape[1]))
        for batch in batches(len(masks), self._width):
            values[batch] = self.score(masks[batch], references[batch])
        self.evaluations += len(masks)
        return values

    def values(self, masks: Bools) -> Floats:
        """Each mask's mean prediction over all the references, shape (count, outputs)."""
        size = len(self.differs)
        values = np.empty((len(masks), self.shape[1]))
        for batch in batches(len(masks), size * self._width):
            count = len(masks[batch])
            each = self.against(masks[batch].repeat(size, axis=0), np.tile(np.arange(size), count))
            values[batch] = each.reshape(count, size, -1).mean(axis=1)
        return values

    def enumerate(self, references: Ints) -> tuple[Floats, Ints]:
        """The summed Shapley values of those references' games that have a short cut to them,
        and the references that are left to be played.
        """
        return np.zeros(self.shape), references

    @cached_property
    def prediction(self) -> Floats:
        """With every player, shape (outputs,)."""
        return self.score(np.ones((1, self.shape[0]), np.bool_), np.zeros(1, np.intp))[0]

    @cached_property
    def reference_predictions(self) -> Floats:
        """With no player, shape (references, outputs)."""
        masks, references = np.zeros_like(self.differs), np.arange(len(self.differs))
        parts = batches(len(masks), self._width)
        return np.concatenate([self.score(masks[part], references[part]) for part in parts])

    @cached_property
    def base_value(self) -> Floats:
        return self.reference_predictions.mean(axis=0)

    @cached_property
    def gains(self) -> Floats:
        """What all the players share against each reference."""
        return self.prediction - self.reference_predictions

    @property
    def model_rows(self) -> int:
        """`evaluations`, with the row itself and the references, even if those were kept."""
        return self.evaluations + 1 + len(self.differs)
