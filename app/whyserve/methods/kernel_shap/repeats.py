"""Play each game several times, with its players in random order, and keep the moments."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, tee

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.games.coalitions import Design, Played, Plays, play, split
from whyserve.games.game import Game
from whyserve.methods.kernel_shap.budget import Allotment
from whyserve.methods.kernel_shap.designs import design_of
from whyserve.methods.kernel_shap.estimate import NOISE, Estimate


@dataclass(frozen=True, eq=False)
class Series:
    """Some games of one size, and all their repeats."""

    design: Design
    references: Ints  # (games,)
    players: Ints  # (games, n_players), in ascending order
    repeats: int
    step: int  # repeats in one portion, so that memory doesn't grow with the budget

    @property
    def starts(self) -> range:
        return range(0, self.repeats, self.step)

    def portions(self, rng: np.random.Generator) -> Iterator[Plays]:
        for start in self.starts:
            count = min(self.step, self.repeats - start)
            shuffled = rng.permuted(self.players.repeat(count, axis=0), axis=1)
            yield Plays(self.design, self.references.repeat(count), shuffled)

    def estimate(self, played: Iterator[Played]) -> Estimate:
        """Each game's mean, shape (games, n_players, outputs), from its portions of `played`."""
        portions = islice(played, len(self.starts))
        first = next(portions)
        values = self._by_player(first)
        # Sums around a rough mean lose no digits when the repeats nearly agree.
        centre = values.mean(axis=0)
        total, squares = np.zeros_like(centre), ((values - centre) ** 2).sum(axis=0)
        for values in map(self._by_player, portions):
            total += (values - centre).sum(axis=0)
            squares += ((values - centre) ** 2).sum(axis=0)
        count = self.repeats
        variance = np.maximum(squares - total**2 / count, 0) / (count * (count - 1))
        games = Estimate.of(centre + total / count, variance, count - 1)
        nonlinearity = (
            np.abs(first.nonlinearity).reshape(len(centre), -1, centre.shape[2]).max(axis=1)
        )
        games.checks += (count - 1) * (nonlinearity > NOISE * np.abs(centre).max(axis=1))[:, None]
        return games

    def _by_player(self, played: Played) -> Floats:
        """Shape (repeats, games, n_players, outputs)."""
        order = played.players.argsort(axis=1)[:, :, None]
        values = np.take_along_axis(played.values, order, axis=1)
        return values.reshape(len(self.references), -1, *values.shape[1:]).swapaxes(0, 1)


def repeat_games(
    game: Game, references: Ints, allotments: dict[Allotment, Ints], rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints, Estimate]]:
    """Some games at a time: their references, their players, and an estimate of each."""
    ahead, behind = tee(_series(game, references, allotments))
    played = play(game, (plays for series in ahead for plays in series.portions(rng)))
    for series in behind:
        yield series.references, series.players, series.estimate(played)


def _series(game: Game, references: Ints, allotments: dict[Allotment, Ints]) -> Iterator[Series]:
    for (n_players, repeats, size), games in allotments.items():
        design = design_of(n_players, size)
        for some, players in split(game, references[games], repeats * design.size):
            yield Series(design, some, players, repeats, max(1, game.batch_rows // design.size))
