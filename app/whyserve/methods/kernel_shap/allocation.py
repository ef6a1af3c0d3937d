"""Sample a linked game, spending the most on the references whose games are the noisiest.

Behind a link, a few references hold most of the error: those whose mixes with the row cross the
link's steep part. A first round of walks finds them. Each later round gives every game the design
that the round before says it is worth (Neyman, 1934), and starts afresh, so that no sample has a
say in its own weight and the estimate stays unbiased.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import chain, repeat
from typing import TypeGuard

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.games.coalitions import MAX_EVALUATIONS
from whyserve.games.game import Game
from whyserve.games.linked import LinkedGame, runs_of
from whyserve.methods.kernel_shap import budget
from whyserve.methods.kernel_shap.designs import design_of, largest_size, size_within
from whyserve.methods.kernel_shap.estimate import NOISE, Estimate

_REPEATS = 2  # of each game, at least
_DECAY = 1.8  # a design's squared error falls as this power of its size
_MARGIN = 0.85  # of the tolerance, to aim at
_POOLING = 0.05  # of the games' mean variance, which each gets too: its repeats may have agreed
_STEPS = 2 ** np.arange(0, np.log2(MAX_EVALUATIONS / 100), 0.5)  # a game's shares, in first rounds
_NUMBERS_AT_ONCE = 2**19
_KEPT_DESIGNS = 256  # of at most 1 MB each, and mostly a twentieth of that
_TINY = 1e-100


def can_allocate(game: Game) -> TypeGuard[LinkedGame]:
    """Whether the game is linked, and has references enough to choose among."""
    return isinstance(game, LinkedGame) and (game.active_counts > 2).sum() >= budget.FEWEST_GAMES


def allocate(
    game: LinkedGame, rows: int, tolerance: float, rng: np.random.Generator
) -> Iterator[Estimate]:
    """Ever better estimates of the sum of the games, until another would overrun `rows`, which
    must be enough to walk each game twice.
    """
    counts, end = game.active_counts, game.evaluations + rows
    # (games, steps): what a game may get. No repeats stand for a table of all its coalitions.
    sizes, repeats = _ladders()[:, counts]
    whole = np.where(game.can_tabulate, budget.enumeration_costs(counts), np.inf)[:, None]
    repeats *= sizes * repeats < whole
    costs = np.where(repeats, sizes * repeats, whole)
    errors = (repeats > 0) / (sizes**_DECAY * repeats.clip(1))

    chosen = np.arange(len(counts)), np.zeros(len(counts), np.intp)
    if 4 * costs[chosen].sum() > rows:  # a first round would cost more than it saves
        chosen = chosen[0], _best_steps(costs, counts[:, None] ** _DECAY * errors, 0, 0, rows)
    for is_first in chain([True], repeat(False)):
        total, variances = _play(game, sizes[chosen], repeats[chosen], rng)
        game.evaluations += (spent := int(costs[chosen].sum()))
        left = end - game.evaluations
        is_last = left < 2 * spent or not total.sampled.any()
        if is_last or not is_first:
            yield total
        if is_last:
            return
        relative = (variances / (total.values**2).sum(axis=0).clip(_TINY)).max(axis=1)
        relative += _POOLING * relative.mean() + _TINY
        noise = relative / np.where(errors[chosen] > 0, errors[chosen], 1)
        goal = (_MARGIN * tolerance) ** 2
        chosen = chosen[0], _best_steps(costs, noise[:, None] * errors, goal, 2 * spent, left)


@cache
def _ladders() -> Ints:
    """Ever larger plans for a game, from walks on: design sizes and repeats, by count of players.
    Shape (2, 64, steps).
    """
    ladders = np.ones((2, 64, len(_STEPS)), np.intp)
    for players in range(2, 64):
        shares = (_STEPS * _REPEATS * 2 * (players - 1)).astype(np.intp)
        repeats = np.maximum(_REPEATS, -(-shares // largest_size(players)))
        sizes = [size_within(players, n, rounded=True) for n in (shares // repeats).tolist()]
        ladders[:, players] = sizes, repeats
    return ladders


def _best_steps(costs: Floats, variances: Floats, goal: float, least: int, most: int) -> Ints:
    """Each game's step. The steps that gain most for their cost are taken, until the variance is
    down to `goal`. A round too large to be followed by a larger one takes all of `most`.
    """
    extra, gained = np.diff(costs, axis=1), -np.diff(variances, axis=1)
    worth = np.divide(gained, extra, np.full_like(extra, np.inf), where=extra > 0)
    order = np.argsort(-np.minimum.accumulate(worth, axis=1), axis=None, kind="stable")
    spent = costs[:, 0].sum() + extra.ravel()[order].cumsum()
    is_enough = (variances[:, 0].sum() - gained.ravel()[order].cumsum() <= goal) & (spent >= least)
    wish = spent[is_enough.argmax()] if goal and is_enough.any() else most
    taken = order[spent <= (wish if 3 * wish <= most else most)]
    return np.bincount(taken // extra.shape[1], minlength=len(costs))


def _play(
    game: LinkedGame, sizes: Ints, repeats: Ints, rng: np.random.Generator
) -> tuple[Estimate, Floats]:
    """An estimate of the games' sum, and each game's variance, shape (games, outputs)."""
    order = np.lexsort((sizes, game.active_counts))
    plays = order.repeat(repeats[order])
    numbers = sizes[plays] * game.widest
    # Sums around each game's first play lose no digits when the repeats nearly agree.
    centre, sums, squares = np.zeros((3, len(sizes), *game.shape))
    nonlinearity, is_new = np.zeros((len(sizes), game.shape[1])), np.ones(len(sizes), np.bool_)
    for some in runs_of((numbers.cumsum() - numbers) // _NUMBERS_AT_ONCE):
        values, curved = _estimates(game, plays[some], sizes[plays[some]], rng)
        starts = np.array([run.start for run in runs_of(plays[some])])
        games = plays[some][starts]
        new, is_new[games] = is_new[games], False
        centre[games[new]] = values[starts[new]]
        values -= centre[plays[some]]
        sums[games] += np.add.reduceat(values, starts)
        squares[games] += np.add.reduceat(values**2, starts)
        nonlinearity[games] += np.maximum.reduceat(np.abs(curved), starts)
    count, sampled = repeats.clip(2)[:, None, None], game.active & (repeats > 0)[:, None]
    values = centre + sums / count
    variances = (squares - sums**2 / count).clip(0) / (count * (count - 1))
    checks = (count[:, 0] - 1) * (nonlinearity > NOISE * np.abs(values).max(axis=1))
    total = Estimate(
        values.sum(axis=0) + (0 if repeats.all() else game.tabulated(np.flatnonzero(repeats == 0))),
        variances.sum(axis=0),
        (variances**2 / (count + 1)).sum(axis=0),
        sampled.T @ checks.astype(np.float64),
        np.reshape(sampled.any(axis=0), (-1, 1)).repeat(game.shape[1], axis=1),
    )
    return total, variances.sum(axis=1)


def _estimates(
    game: LinkedGame, references: Ints, sizes: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each play's values (plays, players, outputs), and its nonlinearity as `Played` has it.

    The plays of one reference are neighbours, and so are those of one design.
    """
    active, counts = game.active[references], game.active_counts[references]
    players = (rng.random(active.shape) - active).argsort(axis=1)  # at each of a design's indices
    bits = game.bits[references[:, None], players]
    ends, coalitions = [0, *sizes.cumsum().tolist()], np.empty(sizes.sum(), np.intp)
    runs = []
    for run in runs_of(sizes * 64 + counts):
        masks, weights = _matrices(int(counts[run.start]), int(sizes[run.start]))
        runs.append((run, own := slice(ends[run.start], ends[run.stop]), weights))
        coalitions[own] = np.dot(bits[run, : len(masks)], masks).ravel()
    starts = [run.start for run in runs_of(references)]
    gains = game.score_words(coalitions, references[starts], np.add.reduceat(sizes, starts))
    gains -= game.reference_predictions[references].T.repeat(sizes, axis=1)
    found = np.zeros((len(gains) + 1, len(references), 1 + game.shape[0]))
    for run, own, weights in runs:
        size, width = weights.shape
        found[1:, run, :width] = gains[:, own].reshape(len(gains), -1, size - 1) @ weights[1:]
        found[0, run, :width] = weights[0]
    found = (found[1:] + found[0] * game.gains[references].T[:, :, None]).transpose(1, 2, 0)
    values = np.empty((len(references), *game.shape))
    values[np.arange(len(references))[:, None], players] = found[:, 1:]
    return values, found[:, 0]


@lru_cache(_KEPT_DESIGNS)
def _matrices(players: int, size: int) -> tuple[np.ndarray, Floats]:
    """A design's masks (players, size), and its weights (1 + size, 1 + players) on the gains of
    the full coalition and the others, for the nonlinearity and the values.
    """
    design, everything = design_of(players, size), slice(0, size)
    weights = np.vstack([design.full_weights, design.credit(everything, np.eye(size)).T])
    # Floats multiply quicker, and hold words of up to 53 bits.
    masks = design.masks(everything).T.astype(np.float64 if players <= 53 else np.intp, order="C")
    return masks, np.column_stack([[-0.5, *[1 / size] * size], weights])
