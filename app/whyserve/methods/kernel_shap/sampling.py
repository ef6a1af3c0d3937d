"""Estimates of the sum of many games, from repeats under random seatings."""

from collections.abc import Iterator

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.game import Game
from whyserve.methods.coalitions import Plays, play, split
from whyserve.methods.kernel_shap import budget
from whyserve.methods.kernel_shap.budget import Allotment
from whyserve.methods.kernel_shap.designs import design_of
from whyserve.methods.kernel_shap.estimate import Estimate


def refine(
    game: Game, references: Ints, rows: int, in_steps: bool, rng: np.random.Generator
) -> Iterator[Estimate]:
    """Ever better estimates from all the games, until `rows` model rows are spent."""
    sizes, start = game.sizes[references], game.evaluations
    weighted, weights, spent = Estimate.zero(game.shape), 0.0, 0
    while budget.reaches_all(sizes, rows - spent):
        wish = max(budget.first_round(sizes), 2 * spent) if in_steps else rows
        allotments = budget.allot(sizes, budget.next_round(sizes, rows - spent, wish))
        estimate = Estimate.zero(game.shape)
        for _, players, repeats in _repeats(game, references, allotments, rng):
            estimate.add_games(players, repeats)
        weight = budget.precision(allotments)
        weighted, weights = weighted + estimate * weight, weights + weight
        spent = game.evaluations - start
        yield weighted * (1 / weights)


def extrapolate(game: Game, references: Ints, rows: int, rng: np.random.Generator) -> Estimate:
    """An estimate from as many of the games as `rows` model rows reach, drawn at random.

    Every game's total is known. Only its departure from an even split is extrapolated, so the
    values still add up. The variance is that of a two-stage sample.
    """
    count = budget.games_within(game.sizes[references], rows)
    drawn = rng.choice(references, count, replace=False)
    even = game.gains / np.maximum(game.sizes, 1)[:, None]
    sample, squares = Estimate.zero(game.shape), np.zeros(game.shape)
    for some, players, repeats in _repeats(game, drawn, budget.allot(game.sizes[drawn], rows), rng):
        departures = repeats - even[some, None, None]
        sample.add_games(players, departures)
        np.add.at(squares, players, departures.mean(axis=1) ** 2)
    reach = count / len(references)
    spread = np.maximum(squares - sample.values**2 / count, 0) * count / (count - 1)
    # A player may matter only in games that were not drawn: count one typical departure more.
    unseen = game.differs[np.setdiff1d(references, drawn)].any(axis=0)
    spread += np.outer(unseen, squares.sum(axis=0) / game.sizes[drawn].sum())
    between = Estimate.of(sample.values, (1 - reach) * spread, count - 1)
    within = Estimate(np.zeros(game.shape), sample.variance, sample.doubt) * reach**0.5
    known = Estimate.exact(game.differs[references].T @ even[references])
    return known + (between + within) * (1 / reach)


def _repeats(
    game: Game, references: Ints, allotments: dict[Allotment, Ints], rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Some games at a time: their references, players, and (games, repeats, seats, outputs)."""
    for plays, values in play(game, _seatings(game, references, allotments, rng)):
        some = np.unique(plays.references, return_index=True)[1]
        some.sort()
        order = plays.players.argsort(axis=1)
        by_player = np.take_along_axis(values, order[:, :, None], axis=1)
        repeats = by_player.reshape(len(some), -1, *values.shape[1:])
        yield plays.references[some], np.sort(plays.players[some]), repeats


def _seatings(
    game: Game, references: Ints, allotments: dict[Allotment, Ints], rng: np.random.Generator
) -> Iterator[Plays]:
    for (seats, repeats, size), games in allotments.items():
        design = design_of(seats, size)
        for some, players in split(game, references[games], repeats * design.size):
            seated = rng.permuted(players.repeat(repeats, axis=0), axis=1)
            yield Plays(design, some.repeat(repeats), seated)
