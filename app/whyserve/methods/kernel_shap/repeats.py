"""Play each game once or more, with its players in random order, and measure the error."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.games.coalitions import Design, Played, Plays, play, split
from whyserve.games.game import Game
from whyserve.methods.kernel_shap.budget import WANTED_REPEATS, Allotment
from whyserve.methods.kernel_shap.designs import Jackknifed, design_of
from whyserve.methods.kernel_shap.estimate import NOISE, Estimate
from whyserve.methods.kernel_shap.jackknife import Jackknife
from whyserve.methods.kernel_shap.sums import Sums


@dataclass(frozen=True, eq=False)
class Series:
    """Some games of one size, and all their repeats."""

    design: Design
    references: Ints  # (games,)
    players: Ints  # (games, n_players), in ascending order
    repeats: int
    step: int  # repeats in one portion, so that memory doesn't grow with the budget
    sums: Sums

    @property
    def starts(self) -> range:
        return range(0, self.repeats, self.step)

    def portions(self, rng: np.random.Generator) -> Iterator[Plays]:
        for start in self.starts:
            count = min(self.step, self.repeats - start)
            shuffled = rng.permuted(self.players.repeat(count, axis=0), axis=1)
            yield Plays(self.design, self.references.repeat(count), shuffled)

    def estimate(self, played: Iterator[Played]) -> Estimate:
        """Each game's mean, (games, n_players + sums, outputs), from its portions of `played`."""
        portions = islice(played, len(self.starts))
        first, n_players = next(portions), self.players.shape[1]
        if isinstance(self.design, Jackknifed):
            checks = self.repeats * (len(self.design.jackknife.influence) - n_players)
            games = self._by_residuals(self.design.jackknife, [first, *portions])
        else:
            checks, games = self.repeats - 1, self._by_repeats(first, portions)
        shape = (len(self.references), -1, games.values.shape[2])
        nonlinearity = np.abs(first.nonlinearity).reshape(shape).max(axis=1)
        largest = np.abs(games.values[:, :n_players]).max(axis=1)
        games.checks += checks * (nonlinearity > NOISE * largest)[:, None]
        # A sum of all of a game's players, or of none, is known.
        counts = self.sums.of_some(self.players, np.ones((*self.players.shape, 1)))
        games.sampled &= (counts > 0) & (counts < n_players)
        return games

    def _by_repeats(self, first: Played, portions: Iterator[Played]) -> Estimate:
        values = self._by_player(first)
        # Sums around a rough mean lose no digits when the repeats nearly agree.
        centre = values.mean(axis=0)
        total, squares = np.zeros_like(centre), ((values - centre) ** 2).sum(axis=0)
        for values in map(self._by_player, portions):
            total += (values - centre).sum(axis=0)
            squares += ((values - centre) ** 2).sum(axis=0)
        count = self.repeats
        variance = np.maximum(squares - total**2 / count, 0) / (count * (count - 1))
        return Estimate.of(centre + total / count, variance, count - 1)

    def _by_residuals(self, jackknife: Jackknife, portions: list[Played]) -> Estimate:
        values = np.concatenate([*map(self._by_player, portions)]).mean(axis=0)
        games = Estimate.of(values, np.zeros_like(values), 1)
        pairs, n_players = jackknife.influence.shape
        for played in portions:
            of_game = np.arange(len(values)).repeat(len(played.players) // len(values))
            for at, order, found in zip(of_game, played.players, played.values, strict=True):
                influence = jackknife.influence.T[order.argsort()]
                pulls = self.sums.of_some(self.players[at], influence) ** 2
                squares = jackknife.squared_residuals(found[n_players:]) / self.repeats**2
                games.variance[at] += pulls @ squares
                # Each residual has one degree of freedom, less its share of what the fit used.
                games.doubt[at] += pulls**2 @ squares**2 / (3 * (1 - n_players / pairs))
        return games

    def _by_player(self, played: Played) -> Floats:
        """Shape (repeats, games, n_players + sums, outputs)."""
        order = played.players.argsort(axis=1)[:, :, None]
        values = np.take_along_axis(played.values, order, axis=1)
        by_repeat = values.reshape(len(self.references), -1, *values.shape[1:]).swapaxes(0, 1)
        return self.sums.of_some(self.players, by_repeat)


def repeat_games(
    game: Game,
    references: Ints,
    allotments: dict[Allotment, Ints],
    sums: Sums,
    rng: np.random.Generator,
) -> Iterator[tuple[Ints, Ints, Estimate]]:
    """Some games at a time: their references, their players' places, and an estimate of each."""
    ahead, behind = tee(_series(game, references, allotments, sums))
    played = play(game, (plays for series in ahead for plays in series.portions(rng)))
    for series in behind:
        yield series.references, sums.places(series.players), series.estimate(played)


def _series(
    game: Game, references: Ints, allotments: dict[Allotment, Ints], sums: Sums
) -> Iterator[Series]:
    in_all = sum(each.repeats * len(games) for each, games in allotments.items())
    for (n_players, repeats, size), games in allotments.items():
        design = design_of(n_players, size, jackknifed=repeats == 1 or in_all < WANTED_REPEATS)
        step = max(1, game.batch_rows // design.size)
        for some, players in split(game, references[games], repeats * design.size):
            yield Series(design, some, players, repeats, step, sums)
