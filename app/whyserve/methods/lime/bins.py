"""The `bins` neighbourhood: typical rows, seen as in or out of each of the row's own bins."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.method import Scope, Setting
from whyserve.methods.lime.binning import PlayerBins
from whyserve.methods.lime.conditions import Wording
from whyserve.methods.lime.neighborhood import Neighborhood, kernel, uniform_points
from whyserve.methods.lime.options import fewest_samples

FEWEST_MATCHES = 24  # neighbours in the row's bin, below which its effect is guesswork
PINNED_SHARE = 0.25  # as common as a quartile


class Binning(list[PlayerBins]):
    @property
    def nbytes(self) -> int:
        return sum(player.nbytes for player in self)


@dataclass(frozen=True, eq=False)
class Sample:
    bins: NDArray[Any]  # (players, samples); `PlayerBins.count` stands for a pinned value
    scores: Floats  # (samples, all outputs)

    @property
    def nbytes(self) -> int:
        return self.bins.nbytes + self.scores.nbytes


class BinSampler:
    """The neighbours don't depend on the row, so they are scored once and only reweighted."""

    def __init__(self, setting: Setting, samples: int, width: float) -> None:
        self._setting, self._samples, self._width = setting, samples, width
        self._binning = setting.model.prepared(("lime bins", setting.key), self._make_bins)
        self._shared: Sample | None = None

    def shared_sample(self) -> Sample:
        if self._shared is None:
            key = ("lime sample", self._setting.key, self._setting.seed, self._samples)
            self._shared = self._setting.model.prepared(key, lambda: self._draw(self._samples, {}))
        return self._shared

    def around(self, row: Floats, outputs: Ints) -> Neighborhood:
        own, shares = map(np.array, zip(*(bins.find(row) for bins in self._binning), strict=True))
        rare = shares < min(FEWEST_MATCHES / self._samples, PINNED_SHARE / 4)
        if rare.any():
            # The shared sample says nothing of these values, so the row gets one that has them.
            players = np.flatnonzero(rare).tolist()
            pins = {player: row[self._binning[player].positions] for player in players}
            own[rare] = [self._binning[player].count for player in players]
            sample = self._draw(own_sample_count(self._setting, self._samples), pins)
        else:
            sample = self.shared_sample()
        same: Bools = sample.bins == own.astype(sample.bins.dtype)[:, None]
        matches = same.sum(axis=0, dtype=np.int16)
        wording = Wording(self._setting, row)
        conditions = [bins.describe(wording, row) for bins in self._binning]
        return Neighborhood(
            features=same,
            origin=1.0,
            weights=kernel(len(same) - matches.astype(np.float64), self._width),
            scores=sample.scores[:, outputs],
            contrasts=np.zeros((len(outputs), len(same))),
            conditions=conditions,
            describe=lambda player, low, high: conditions[player],
            evaluations=len(matches),
            warnings=self._warnings(same, shares),
        )

    def _warnings(self, same: Bools, shares: Floats) -> list[str]:
        return [
            f"No neighbour fell outside the row's bin of {self._setting.players.names[player]!r}, "
            "so its effect is unknown and shown as 0. Raise `samples`."
            for player in np.flatnonzero((shares > 0.5) & (shares < 1))
            if same[player].all()
        ]

    def _make_bins(self) -> Binning:
        setting, players = self._setting, self._setting.players
        return Binning(
            PlayerBins(setting.population, players.positions(at), setting.profile.schema.discrete)
            for at in range(len(players))
        )

    def _draw(self, samples: int, pins: dict[int, Floats]) -> Sample:
        """`pins` gives players a value that a fixed share of the neighbours take."""
        setting = self._setting
        dtype = np.min_scalar_type(max(bins.count for bins in self._binning))
        drawn = np.empty((len(self._binning), samples), dtype)
        scores = np.empty((samples, len(setting.model.outputs)))
        for place, uniform in uniform_points(setting, samples):
            columns = np.empty((setting.profile.schema.width, uniform.shape[1]))
            for player, (bins, points) in enumerate(zip(self._binning, uniform, strict=True)):
                if player in pins:
                    pinned = points >= 1 - PINNED_SHARE
                    unpinned = np.where(pinned, 0.5, points / (1 - PINNED_SHARE))
                    which, values = bins.draw(setting.population, unpinned)
                    which[pinned], values[pinned] = bins.count, pins[player]
                else:
                    which, values = bins.draw(setting.population, points)
                drawn[player, place], columns[bins.positions] = which, values.T
            scores[place] = setting.model.score_rows(np.ascontiguousarray(columns.T), setting.units)
        return Sample(drawn, scores)


def own_sample_count(scope: Scope, samples: int) -> int:
    """The size of a sample that serves one row only."""
    return min(samples, max(samples // 8, 5000, 2 * fewest_samples(scope)))
