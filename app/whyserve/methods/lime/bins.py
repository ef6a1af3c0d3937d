"""The `bins` neighbourhood: typical rows, seen as in or out of each of the row's own bins."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.cached import cached_property
from whyserve.games.game import Game
from whyserve.games.space import FeatureSpace, PairGame
from whyserve.methods.intervals import widened_stderr
from whyserve.methods.lime.binning import PlayerBins
from whyserve.methods.lime.conditions import Wording
from whyserve.methods.lime.neighborhood import (
    Contrasts,
    Neighborhood,
    effective_samples,
    kernel,
    uniform_points,
)
from whyserve.methods.lime.options import REPLICATES
from whyserve.model.method import Scope

# With fewer neighbours than this on one side of a bin, a fit says little about it.
LOPSIDED_SHARE = 0.02
FEWEST_ON_A_SIDE = 50
# Neighbours that are moved across a lopsided bin's edge, for each such player.
FEWEST_PAIRS, MOST_PAIRS = 128, 1024


class Binning(list[PlayerBins]):
    @property
    def nbytes(self) -> int:
        return sum(player.nbytes for player in self)


@dataclass(frozen=True, eq=False)
class BinSample:
    bins: NDArray[Any]  # (players, samples)
    scores: Floats  # (samples, all outputs)
    rows: Floats  # (samples, width), or none if they aren't kept

    @property
    def nbytes(self) -> int:
        return self.bins.nbytes + self.scores.nbytes + self.rows.nbytes


class BinSampler:
    """The neighbours don't depend on the row, so they are scored once and only reweighted."""

    def __init__(self, space: FeatureSpace, samples: int, width: float) -> None:
        self._space, self._samples, self._width = space, samples, width
        self._binning: Binning = space.cached("lime bins", self._make_bins)
        self._shared = self._sample(samples, keep_rows=False)

    def around(self, row: Floats, outputs: Ints, wording: Wording | None) -> Neighborhood:
        """`row` is in the sampler's space. Without `wording` it gets no conditions."""
        own, shares = map(np.array, zip(*(bins.find(row) for bins in self._binning), strict=True))
        same = _in_own_bins(self._shared, own)
        conditions = [bins.describe(wording, row) for bins in self._binning] if wording else []
        contrasts = self._contrasts(row, outputs, own, shares)
        return Neighborhood(
            features=same,
            origin=1.0,
            weights=kernel(_mismatches(same), self._width),
            scores=self._shared.scores[:, outputs],
            contrasts=contrasts,
            conditions=conditions,
            describe=lambda player, low, high: conditions[player],
            warnings=[],
        )

    def _contrasts(self, row: Floats, outputs: Ints, own: Ints, shares: Floats) -> Contrasts:
        """The effects of bins that nearly all neighbours are in, or nearly none.

        Players are drawn and weighted independently, so a coefficient is the mean change in the
        prediction when a neighbour is moved into the bin. That can be measured in pairs.
        """
        limit = min(max(LOPSIDED_SHARE, FEWEST_ON_A_SIDE / self._samples), 0.1)
        found = Contrasts.of((np.minimum(shares, 1 - shares) < limit) & (shares < 1), len(outputs))
        players = np.flatnonzero(found.measured)
        if not len(players):
            return found
        pairs = min(max(_pair_budget(self._samples) // len(players), FEWEST_PAIRS), MOST_PAIRS)
        places = np.arange(MOST_PAIRS).reshape(REPLICATES, -1)[:, : pairs // REPLICATES].ravel()
        same, before = _in_own_bins(self._anchors, own)[:, places], self._anchors.scores[places]
        mismatches = _mismatches(same)
        game = self._moving(row, outputs, players, own, shares < 0.5, places)
        for player, after in _each_alone(game, players):
            rare = shares[player] < 0.5
            weights = kernel(np.where(same[player] == rare, np.inf, mismatches), self._width)
            changes = (after - before[:, outputs]) * (1 if rare else -1)
            found.values[:, player], found.stderr[:, player] = _weighted_mean(changes, weights)
            found.fewest_samples = min(found.fewest_samples, effective_samples(weights))
        found.evaluations = game.evaluations
        return found

    def _moving(
        self, row: Floats, outputs: Ints, players: Ints, own: Ints, inward: Bools, places: Ints
    ) -> Game:
        """The game against these anchors in which a player moves into its bin, or out of it."""
        space, anchors = self._space, self._anchors.rows[places]
        rng, each = np.random.default_rng([space.seed, REPLICATES]), len(places) // REPLICATES
        strata = rng.permuted(np.tile(np.arange(each), (REPLICATES, 1)), axis=1).ravel()
        points = (strata + rng.random(len(places))) / each
        moved = anchors.copy()
        for player in players:
            bins = self._binning[player]
            if own[player] == bins.count:
                moved[:, bins.positions] = row[bins.positions]
            else:
                confined = bins.confine(points, own[player], inside=inward[player])
                moved[:, bins.positions] = bins.draw(space.population, confined)[1]
        return PairGame(space, moved, anchors, outputs)

    @cached_property
    def _anchors(self) -> BinSample:
        return self._sample(MOST_PAIRS, keep_rows=True)

    def _make_bins(self) -> Binning:
        space, players = self._space, self._space.players
        return Binning(
            PlayerBins(space.population, players.positions(at), space.discrete)
            for at in range(len(players))
        )

    def _sample(self, samples: int, *, keep_rows: bool) -> BinSample:
        key = ("lime sample", self._space.seed, samples, keep_rows)
        sample: BinSample = self._space.cached(key, lambda: self._draw(samples, keep_rows))
        return sample

    def _draw(self, samples: int, keep_rows: bool) -> BinSample:
        space, width = self._space, len(self._space.discrete)
        dtype = np.min_scalar_type(max(bins.count for bins in self._binning))
        drawn = np.empty((len(self._binning), samples), dtype)
        scores = np.empty((samples, space.outputs))
        rows = np.empty((samples * keep_rows, width))
        for place, uniform in uniform_points(space, samples):
            columns = np.empty((width, uniform.shape[1]))
            for player, (bins, points) in enumerate(zip(self._binning, uniform, strict=True)):
                drawn[player, place], values = bins.draw(space.population, points)
                columns[bins.positions] = values.T
            scores[place] = space.score(np.ascontiguousarray(columns.T))
            if keep_rows:
                rows[place] = columns.T
        return BinSample(drawn, scores, rows)


def most_pairs(scope: Scope, samples: int) -> int:
    """The most neighbours that are scored for one row alone."""
    return max(_pair_budget(samples), FEWEST_PAIRS * len(scope.players))


def _each_alone(game: Game, players: Ints) -> Iterator[tuple[int, Floats]]:
    """Each of these players, with its scores against every reference when it plays alone."""
    references, count = game.differs.shape
    for batch in batches(len(players), references * max(game.shape)):
        some = players[batch]
        masks = (some[:, None] == np.arange(count)).repeat(references, axis=0)
        scores = game.against(masks, np.tile(np.arange(references), len(some)))
        yield from zip(some, np.split(scores, len(some)), strict=True)


def _pair_budget(samples: int) -> int:
    return samples // 8


def _in_own_bins(sample: BinSample, own: Ints) -> Bools:
    return sample.bins == own.astype(sample.bins.dtype)[:, None]


def _mismatches(same: Bools) -> Floats:
    return len(same) - same.sum(axis=0, dtype=np.int16).astype(np.float64)


def _weighted_mean(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Over the first axis, with its standard error from the replicates' disagreement."""
    shares = weights / weights.sum()
    mean = shares @ values
    pulls = ((values - mean) * shares[:, None]).reshape(REPLICATES, -1, len(mean)).sum(axis=1)
    return mean, widened_stderr(REPLICATES * pulls.var(axis=0, ddof=1), REPLICATES - 1)
