"""An absent column, or an absent element of a tensor, takes a background row's value."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.games import Games
from whyserve.games.game import Game
from whyserve.games.space import FeatureSpace
from whyserve.modalities.masker import Masked, Masker
from whyserve.model.method import Context

_ROWS_AT_ONCE = 64


class ColumnMasker(Masker):
    def mask(self, context: Context, row: Floats) -> Masked:
        return next(self.mask_all(context, row[None]))

    def mask_all(self, context: Context, rows: Floats) -> Iterator[Masked]:
        space = column_space(context)  # one for all the rows, so that LIME can share its sample
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            games = Games(context, some := rows[start : start + _ROWS_AT_ONCE])
            yield from (_MaskedColumns(games, at, space, row) for at, row in enumerate(some))


def column_space(context: Context) -> FeatureSpace:
    """The model's own columns."""
    return FeatureSpace(
        context.players,
        context.population,
        context.profile.schema.discrete,
        len(context.profile.outputs),
        context.seed,
        lambda rows: context.model.score_rows(rows, context.units),
        lambda key, build: context.model.prepared((key, context.key), build),
        np.ones((len(context.players), 1)) if context.players.shape else None,
    )


@dataclass(eq=False)
class _MaskedColumns(Masked):
    games: Games
    at: int
    columns: FeatureSpace
    row: Floats

    @property
    def space(self) -> FeatureSpace:
        return self.columns

    def game(self, outputs: Ints, evaluations: float | None = None) -> Game:
        return self.games.of(self.at, outputs, evaluations)
