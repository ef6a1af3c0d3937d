"""An instance whose players are its own parts, such as words or superpixels."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.schema import Players
from whyserve.games.columns import unequal
from whyserve.games.game import Game
from whyserve.games.space import FeatureSpace, PairGame
from whyserve.modalities.masker import Masked
from whyserve.model.method import Attribution, Context
from whyserve.model.verified import require_finite
from whyserve.structure.encoding import blaming_input

Notes = dict[str, list[Any]]  # further fields of attributions, with a value for each player


class Parts(Masked):
    """A row of its space has the columns that stay whole, and then a 0 or 1 for each part.

    An absent whole column takes a background row's value, as in a table.
    """

    def __init__(self, context: Context, row: Floats, owners: Ints, whole: Any = ()) -> None:
        """`owners` is the request's player that each part belongs to, shape (parts,).

        `whole` is the positions in `row` that are not cut into parts.
        """
        self.context, self.warnings = context, list[str]()
        self.whole = np.asarray(whole, dtype=np.intp)
        self.whole_players, places = np.unique(
            context.players.of_position[self.whole], return_inverse=True
        )
        self._owners = np.concatenate([self.whole_players, owners]).astype(np.intp)
        self._belongs = 1.0 * (self._owners[:, None] == np.arange(len(context.players)))
        self._part_count = count = len(owners)
        self.row = np.concatenate([row[self.whole], np.ones(count)])
        of_position = np.concatenate([places, len(self.whole_players) + np.arange(count)])
        self._players = Players(tuple(map(str, range(len(self._owners)))), of_position)
        self._seed = int(context.rng(row).integers(2**53))

    @property
    def space(self) -> FeatureSpace:
        """It isn't kept, since a circle of references would keep an image's pixels alive."""
        context, switches = self.context, np.ones(self._part_count, np.bool_)
        return FeatureSpace(
            self._players,
            np.vstack([self._with_parts(context.population, state) for state in (0, 1)]),
            np.concatenate([context.profile.schema.discrete[self.whole], switches]),
            len(context.profile.outputs),
            self._seed,
            self._score,
            sums=self._belongs,
        )

    @abstractmethod
    def predict(self, present: Bools, whole: Floats) -> Floats:
        """The model's predictions (count, outputs) with only some parts present.

        `present` is (count, parts), and `whole` holds the other columns' values for each.
        """

    @abstractmethod
    def notes(self, values: Floats, stderr: Floats) -> Notes:
        """How the parts' values and errors, each (parts,), are reported.

        They may be cached, so they should quote nothing that can be read from the instance.
        """

    @abstractmethod
    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        """Any method's attributions, shared out among this space's players."""

    def game(self, outputs: Ints, evaluations: float | None = None) -> Game:
        references = self._with_parts(self.context.background, 0)
        differs = self._players.total(unequal(references, self.row).astype(float)) > 0
        rows = np.broadcast_to(self.row, references.shape)
        return PairGame(self.space, rows, references, outputs, differs)

    def pool(self, found: Attribution) -> Attribution:
        errors = np.full_like(found.values, np.nan) if found.stderr is None else found.stderr
        values, of_sums = found.values @ self._belongs, found.sum_stderr
        parts = np.s_[0, :, len(self.whole_players) :]
        return replace(
            found,
            values=values,
            stderr=np.full_like(values, np.nan) if of_sums is None else of_sums,
            sum_stderr=None,
            sizes=np.abs(found.values).sum(axis=2),
            annotations=[[*map(self.notes, found.values[parts], errors[parts])]],
            warnings=[[*self.warnings, *(found.warnings[0] if found.warnings else ())]],
        )

    def _with_parts(self, rows: Floats, state: int) -> Floats:
        """With no whole columns the rows would be all alike, so one is enough."""
        rows = rows[:, self.whole] if len(self.whole) else rows[:1, :0]
        return np.pad(rows, [(0, 0), (0, self._part_count)], constant_values=state)

    def _score(self, rows: Floats) -> Floats:
        """Each distinct row is scored once."""
        whole, present = rows[:, : len(self.whole)], rows[:, len(self.whole) :] > 0
        bits = np.packbits(np.pad(present, [(0, 0), (0, 1)]), axis=1)  # a key can't be empty
        keys = np.hstack([np.ascontiguousarray(whole).view(np.uint8), bits])
        _, first, places = np.unique(
            keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        require_finite(scores := blaming_input(self.predict, present[first], whole[first]))
        return scores[places]
