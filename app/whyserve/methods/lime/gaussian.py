"""The `gaussian` neighbourhood: small steps away from the row, which give slopes."""

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.games.columns import ColumnGame
from whyserve.games.space import FeatureSpace
from whyserve.methods.lime.conditions import Wording, all_of
from whyserve.methods.lime.neighborhood import Contrasts, Neighborhood, kernel, uniform_points
from whyserve.methods.lime.options import LimeOptions
from whyserve.model.method import Context


class GaussianSampler:
    """A group's members take the same step. Categories and missing values stay put."""

    def __init__(
        self,
        context: Context,
        space: FeatureSpace,
        options: LimeOptions,
        samples: int,
        width: float,
    ) -> None:
        self._context, self._scale, self._width = context, options.scale, width
        model, schema = context.model, context.profile.schema
        self._noise = model.prepared(
            ("lime noise", len(context.players), context.seed, samples),
            lambda: _standard_normal(space, samples),
        )
        columns = [schema.column_at(position) for position in range(schema.width)]
        deviations = model.prepared("lime deviations", lambda: _deviations(context.sample))
        is_date = np.array([column.kind == "datetime" for column in columns])
        self._units = np.where(is_date | options.standardize, deviations, 1.0)
        self._precision = np.where([column.is_float32 for column in columns], 1e-6, 1e-14)

    def around(self, row: Floats, outputs: Ints, wording: Wording) -> Neighborhood:
        context, players = self._context, self._context.players
        steps_show = self._scale * self._units > self._precision * np.abs(row)  # false for NaN
        stuck = players.total(np.where(context.profile.schema.discrete | ~steps_show, 1.0, 0)) > 0
        offsets = self._noise * np.where(stuck, 0, self._scale).astype(np.float32)[:, None]
        scores = np.empty((offsets.shape[1], len(outputs)))
        for batch in batches(len(scores), max(len(row), len(context.model.outputs))):
            moved = row + np.multiply(offsets[players.of_position, batch].T, self._units, order="C")
            scores[batch] = context.model.score_rows(moved, context.units)[:, outputs]
        contrasts = self._contrasts(row, outputs, stuck)

        def condition(player: int) -> str:
            members = players.positions(player).tolist()
            if stuck[player]:
                return all_of([wording.equal(at) for at in members])
            return all_of([wording.step(at, self._units[at]) for at in members])

        def describe(player: int, low: float, high: float) -> str:
            members = players.positions(player).tolist()
            bounds = row[members, None] + self._units[members, None] * [low, high]
            ends = zip(members, bounds.tolist(), strict=True)
            return all_of([wording.between(at, *pair) for at, pair in ends])

        squares = np.einsum("ps,ps->s", offsets, offsets, dtype=np.float64)
        return Neighborhood(
            features=offsets,
            origin=0.0,
            weights=kernel(squares, self._width),
            scores=scores,
            contrasts=contrasts,
            conditions=[condition(player) for player in range(len(players))],
            describe=describe,
            warnings=[NO_SLOPE] * bool(contrasts.values.any()),
        )

    def _contrasts(self, row: Floats, outputs: Ints, stuck: Bools) -> Contrasts:
        """For stuck players, the prediction less its mean under the background's other values."""
        contrasts = Contrasts.of(stuck, len(outputs))
        if not stuck.any():
            return contrasts
        game = ColumnGame(self._context, row, outputs)
        for player in np.flatnonzero(stuck & game.differs.any(axis=0)):
            others = np.flatnonzero(game.differs[:, player])
            masks = np.broadcast_to(np.arange(len(stuck)) != player, (len(others), len(stuck)))
            changes = game.prediction - game.against(masks, others)
            contrasts.values[:, player] = changes.mean(axis=0)
        contrasts.evaluations = game.evaluations
        return contrasts


NO_SLOPE = (
    "Categories and missing values have no slope. Theirs is the effect of the row's value against "
    "the other values in the background; `condition` tells the two kinds apart."
)


def _standard_normal(space: FeatureSpace, samples: int) -> NDArray[np.float32]:
    from scipy.special import ndtri

    noise = np.empty((len(space.players), samples), np.float32)
    for place, uniform in uniform_points(space, samples):
        noise[:, place] = ndtri(uniform)
    return noise


def _deviations(sample: Floats) -> Floats:
    """Each column's standard deviation; exactly 0 where it has under two distinct values."""
    present = (column[~np.isnan(column)] for column in sample.T)
    return np.array([(values - values[0]).std() if len(values) else 0.0 for values in present])
