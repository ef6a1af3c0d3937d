"""An absent column, or an absent element of a tensor, takes a background row's value."""

from dataclasses import dataclass

from whyserve.core.arrays import Floats, Ints
from whyserve.games import game_of
from whyserve.games.game import Game
from whyserve.games.space import FeatureSpace
from whyserve.modalities.masker import Masked, Masker
from whyserve.model.method import Context


class ColumnMasker(Masker):
    _space: FeatureSpace | None = None  # one for all the rows, so that LIME can share its sample

    def mask(self, context: Context, row: Floats) -> Masked:
        self._space = self._space or column_space(context)
        return _MaskedColumns(context, self._space, row)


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
    )


@dataclass(eq=False)
class _MaskedColumns(Masked):
    context: Context
    columns: FeatureSpace
    row: Floats

    @property
    def space(self) -> FeatureSpace:
        return self.columns

    def game(self, outputs: Ints, evaluations: float | None = None) -> Game:
        return game_of(self.context, self.row, outputs, evaluations)
