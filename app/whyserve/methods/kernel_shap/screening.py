"""Shapley values from about three coalitions a player, for a game in which few players matter.

Each player is scored alone, which shows two that do the same job, and left out, which shows two
that need each other. A Gaussian process is fitted to those and to a few random coalitions. In it
the players that showed no effect are all but interchangeable, and its values have a closed form.

The error bars don't rest on that prior. Shapley values are a weighted least-squares fit to a
game's odd part, so for any game their squared error is at most 2·H(n − 1) times the mean square,
under Shapley's kernel, of what the process misses there. The random coalitions are drawn from that
kernel, and each pair is left out in turn to measure it.
"""

from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.pacing import checkpoint
from whyserve.games.game import Game
from whyserve.methods.intervals import widened_stderr

MOST_PLAYERS = 500  # the fit takes the square of three times as many numbers
FEWEST_PAIRS, MOST_PAIRS = 4, 256

_NUGGET = 2e-4
_UNSEEN = 0.025


class _Term(NamedTuple):
    """A random game, whose covariance is a product over the players."""

    variance: float
    fading: float  # its size is multiplied by this with each player that joins
    by_effect: float  # how far the player with the largest effect decorrelates it
    by_any: float  # how far all the others together do


# The second is for a first player, whose effect soon fades as others join.
_PRIOR = (_Term(1.0, 1.0, 0.3, 0.05), _Term(0.7, 0.6, 0.5, 2.0))


def usual_pairs(n_players: int) -> int:
    return max(8, n_players // 8)


def screen(game: Game, pairs: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Values and standard errors, each (players, outputs), of a game with one reference."""
    n_players = game.shape[0]
    each, (drawn, share) = np.eye(n_players, dtype=np.bool_), _draw(n_players, pairs, rng)
    masks = np.vstack([each, ~each, drawn, ~drawn])
    scores = game.against(masks, np.zeros(len(masks), np.intp))
    masks = np.vstack([np.tile([[False], [True]], n_players), masks])
    scores = np.vstack([game.base_value, game.prediction, scores])
    scale = 2 * share * (1 / np.arange(1, n_players)).sum()
    values, variance = np.stack([_fit(masks, own, scale) for own in scores.T], axis=2)
    return values, widened_stderr(variance, len(drawn))


def _draw(n_players: int, pairs: int, rng: np.random.Generator) -> tuple[Bools, float]:
    """One side of each distinct pair, and the share of Shapley's kernel that their sizes have."""
    sizes = np.arange(2, n_players - 1)
    weights = 1 / (sizes * (n_players - sizes))
    quantiles = (np.arange(pairs) + rng.random()) / (2 * pairs)  # of the smaller sides
    chosen = sizes[np.searchsorted(weights.cumsum() / weights.sum(), quantiles)]
    sides = rng.permuted(np.arange(n_players) < chosen[:, None], axis=1)
    share = weights.sum() / (weights.sum() + 2 / (n_players - 1))
    return np.unique(sides ^ sides[:, :1], axis=0), float(share)


def _fit(masks: Bools, scores: Floats, scale: float) -> tuple[Floats, Floats]:
    """One output's values and variances. `masks` holds none, all, each alone, each left out, some
    drawn ones and their complements.
    """
    checkpoint()
    n_players, gain = masks.shape[1], scores[1] - scores[0]
    screened = 2 + 2 * n_players
    alone, without = np.split(scores[2:screened], 2)
    first, last = alone - scores[0], scores[1] - without
    effects = np.maximum(np.abs(first - np.median(first)), np.abs(last))
    effects = effects / effects.max() if effects.any() else np.ones(n_players)

    # What a player adds both first and last is taken out, so that an additive game is exact.
    sure = np.median([first, last, np.zeros(n_players)], axis=0)
    rest = scores - scores[1] + ~masks @ sure
    terms = [
        (term, np.exp(-term.by_effect * effects**2 - term.by_any / n_players)) for term in _PRIOR
    ]
    covariance = np.diag(np.where(np.arange(len(masks)) < 2, 1e-10, _NUGGET))
    for term, correlations in terms:
        covariance += _covariance(masks, term, correlations)
    precision = np.linalg.inv(covariance)
    weights = precision @ rest
    values = sure + sum(_shapley(masks, weights, *each) for each in terms)
    values += (gain - values.sum()) / n_players

    pairs = np.arange(screened, len(masks)).reshape(2, -1).T
    missed = np.linalg.solve(precision[pairs[:, :, None], pairs[:, None]], weights[pairs, None])
    error = scale * np.mean((np.diff(missed, axis=1) / 2) ** 2)
    # A gain that neither way of screening accounts for may belong to any four players.
    low, high = sorted([first.sum(), last.sum()])
    error += (gain - np.clip(gain, low, high)) ** 2 / 4
    # A player that adds more first than last, or less, interacts, though no draw may have shown it.
    unseen = (_UNSEEN * (first - last)) ** 2
    return values, error * (1 / n_players + effects / effects.sum()) / 2 + unseen


def _covariance(masks: Bools, term: _Term, correlations: Floats) -> Floats:
    logs = masks * np.log(correlations)
    own = logs.sum(axis=1) + masks.sum(axis=1) * np.log(term.fading)
    return term.variance * np.exp(own[:, None] + own - 2 * logs @ masks.T)


def _shapley(masks: Bools, weights: Floats, term: _Term, correlations: Floats) -> Floats:
    """Of the weighted sum of each mask's covariances, by Owen's integral along the diagonal."""
    apart = term.fading * correlations
    absent = np.where(masks, apart, 1.0)
    change = np.where(masks, term.fading**2, apart) - absent
    values = np.zeros(masks.shape[1])
    nodes, widths = np.polynomial.legendre.leggauss(min(masks.shape[1] // 2 + 1, 64))
    for node, width in zip((nodes + 1) / 2, widths / 2, strict=True):
        factors = absent + node * change
        values += width * (weights * factors.prod(axis=1)) @ (change / factors)
    return term.variance * values
