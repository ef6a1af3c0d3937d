"""Estimates of the sum of a row's games, when the budget doesn't cover every coalition."""

from collections.abc import Iterator

import numpy as np

from whyserve.games.coalitions import exact_total
from whyserve.games.game import Game
from whyserve.methods.kernel_shap import budget
from whyserve.methods.kernel_shap.estimate import Estimate
from whyserve.methods.kernel_shap.repeats import repeat_games
from whyserve.methods.kernel_shap.sums import Sums


def refine(
    game: Game, rows: int, in_steps: bool, sums: Sums, rng: np.random.Generator
) -> Iterator[Estimate]:
    """Ever better estimates from all the games, until `rows` model rows are spent.

    Each round enumerates the games that it can afford to, and samples the others.
    """
    sampled = np.arange(len(game.sizes))
    known = weighted = Estimate.zero(sums.shape)
    weights, start, end = 0.0, game.evaluations, game.evaluations + rows
    round_end = start
    while round_end < end:
        left, spent = end - game.evaluations, game.evaluations - start
        size = budget.next_round(game.sizes[sampled], spent, left) if in_steps else left
        round_end = game.evaluations + size
        covered = budget.enumerable(game.sizes[sampled], size)
        if covered.any():
            known += Estimate.exact(sums.of_all(exact_total(game, sampled[covered])))
            sampled = sampled[~covered]
            weighted, weights = Estimate.zero(sums.shape), 0.0  # they hold those games too
        allotments = budget.allot(game.sizes[sampled], round_end - game.evaluations)
        estimate = Estimate.zero(sums.shape)
        for _, players, games in repeat_games(game, sampled, allotments, sums, rng):
            estimate.add_at(players, games)
        weight = budget.precision(allotments)
        weighted, weights = weighted + estimate * weight, weights + weight
        yield known + weighted * (1 / weights)


def extrapolate(game: Game, rows: int, sums: Sums, rng: np.random.Generator) -> Estimate:
    """An estimate from as many of the games as `rows` model rows reach, drawn at random.

    Every game's total is known. Only its departure from an even split is extrapolated, so the
    values still add up. The variance is that of a two-stage sample.
    """
    shared = np.flatnonzero(game.sizes > 1)
    drawn = rng.choice(shared, budget.games_within(game.sizes[shared], rows), replace=False)
    count, reach = len(drawn), len(drawn) / len(shared)
    even = game.gains / np.maximum(game.sizes, 1)[:, None]
    counts = sums.of_all(game.differs.T.astype(np.float64)).T  # of its players, in each game
    varies = (counts > 0) & (counts < game.sizes[:, None])
    sample, squares = Estimate.zero(sums.shape), np.zeros(sums.shape)
    allotments = budget.allot(game.sizes[drawn], rows)
    for references, places, games in repeat_games(game, drawn, allotments, sums, rng):
        games.values -= counts[references[:, None], places, None] * even[references, None]
        sample.add_at(places, games)
        np.add.at(squares, places, games.values**2)
    spread = np.maximum(squares - sample.values**2 / count, 0) * count / (count - 1)
    # A player may matter only in games that were not drawn: count one typical departure more.
    unseen = varies[np.setdiff1d(shared, drawn)].any(axis=0)
    spread += np.outer(unseen, squares[: game.shape[0]].sum(axis=0) / game.sizes[drawn].sum())
    between = Estimate.of(sample.values, (1 - reach) * spread, count - 1)
    between.sampled[:] = varies.any(axis=0, keepdims=True).T
    within = sample * reach**0.5
    within.values[:] = 0
    return Estimate.exact(counts.T @ even) + (between + within) * (1 / reach)
