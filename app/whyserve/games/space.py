"""The rows that can be made from an instance, and games that mix two sets of them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.schema import Players
from whyserve.games.game import Game


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """Rows of `width` floats that a model can score: a table's columns, or a 0 or 1 for each word.

    LIME calls this an interpretable representation, and draws its neighbours from it.
    """

    players: Players
    population: Floats  # (rows, width): typical rows
    discrete: Bools  # (width,): the positions that hold labels and not quantities
    outputs: int
    seed: int
    score: Callable[[Floats], Floats]  # from (rows, width) to (rows, outputs)
    # Gives what the function builds, and may keep it under the key for later requests.
    cached: Callable[[Hashable, Callable[[], Any]], Any] = lambda _, build: build()
    # (players, sums): a 1 where a player belongs to a sum that is reported too, such as a text's.
    sums: Floats | None = None


class PairGame(Game):
    """Each reference is mixed with the row in the same place. Both are (references, width).

    Unless `differs` says otherwise, every player is taken to differ from every reference.
    """

    def __init__(
        self,
        space: FeatureSpace,
        rows: Floats,
        references: Floats,
        outputs: Ints,
        differs: Bools | None = None,
    ) -> None:
        self._space, self._outputs = space, outputs
        self._rows, self._references = rows, references
        if differs is None:
            differs = np.ones((len(rows), len(space.players)), np.bool_)
        super().__init__(differs, len(outputs), max(rows.shape[1], space.outputs))

    def score(self, masks: Bools, references: Ints) -> Floats:
        kept = masks.take(self._space.players.of_position, axis=1)
        mixed = np.where(kept, self._rows[references], self._references[references])
        return self._space.score(mixed)[:, self._outputs]
