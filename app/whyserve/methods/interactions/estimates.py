"""Interaction indices of any game: from all its coalitions, or from a sample of them."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.games import Game
from whyserve.methods.intervals import widened_stderr

FEWEST_DRAWS = 20

_ROUNDING = 1e-12  # of the predictions


@dataclass(frozen=True, eq=False)
class Pairs:
    """One row's findings, for k outputs and m players."""

    prediction: Floats  # (k,)
    base_value: Floats
    values: Floats  # (k, m): the Shapley values
    pairs: Floats  # (k, m, m): symmetric, and each cell holds the pair's whole index
    stderr: Floats | None = None
    main_stderr: Floats | None = None  # (k, m)


def enumerated(game: Game) -> Pairs:
    """A Möbius term is shared by its players, and by its pairs as if each were one player."""
    players = game.shape[0]
    masks = (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(np.bool_)
    terms = game.values(masks)
    terms[0], terms[-1] = game.base_value, game.prediction
    scale = np.abs(terms).max(axis=0)
    for player in range(players):
        halves = terms.reshape(-1, 2, 2**player, terms.shape[1])
        halves[:, 1] -= halves[:, 0]
    sizes = masks.sum(axis=1, keepdims=True)
    values, pairs = np.zeros(game.shape[::-1]), np.zeros((game.shape[1], players, players))
    for batch in batches(len(masks), players * game.shape[1]):
        held = masks[batch].astype(float)
        values += (terms[batch] / np.maximum(sizes[batch], 1)).T @ held
        pairs += ((terms[batch] / np.maximum(sizes[batch] - 1, 1)).T[:, None] * held.T) @ held
    pairs[(np.abs(pairs) <= _ROUNDING * scale[:, None, None]) | np.eye(players, dtype=bool)] = 0
    return Pairs(game.prediction, game.base_value, values, pairs)


def draw_size(players: int) -> int:
    return 1 + players * (players + 1) // 2


def sampled(game: Game, budget: int, rng: np.random.Generator) -> Pairs:
    """Each player joins with a chance that is itself uniform (Owen, 1972). The second differences
    at such a coalition are unbiased for every pair at once. `values` are left as zeros.
    """
    references, (players, outputs) = len(game.sizes), game.shape
    draws = budget // draw_size(players)
    # With two draws or more for every reference, their differences are no part of the error.
    strata = references if draws >= max(2 * references, FEWEST_DRAWS + references) else 1
    repeats = draws // strata
    mean, variance = np.zeros((2, outputs, players, players))
    for stratum in range(strata):
        sums = np.zeros((2, *mean.shape))
        for batch in batches(repeats, draw_size(players) * players):
            count = batch.stop - batch.start
            chosen = np.full(count, stratum) if strata > 1 else rng.integers(references, size=count)
            found = _differences(
                game, rng.random((count, players)) < rng.random((count, 1)), chosen
            )
            sums += [found.sum(axis=0), (found**2).sum(axis=0)]
        mean += sums[0] / (repeats * strata)
        variance += np.maximum(sums[1] - sums[0] ** 2 / repeats, 0) / (
            (repeats - 1) * repeats * strata**2
        )
    freedom, own = strata * (repeats - 1), np.eye(players, dtype=bool)
    # Draws may all have missed a rare interaction, so each pair gets a share of the typical error.
    unseen = variance[:, ~own].mean(axis=1)[:, None, None] / np.sqrt(freedom)
    stderr = widened_stderr(variance + unseen, max(freedom // 4, 3))
    zeros = np.zeros((outputs, players))
    return Pairs(game.prediction, game.base_value, zeros, mean * ~own, stderr, stderr[:, own])


def _differences(game: Game, coalitions: Bools, references: np.ndarray) -> Floats:
    """Shape (draws, outputs, players, players). The diagonal has half the sum of each row."""
    count, players = coalitions.shape
    first, second = np.triu_indices(players, 1)
    one = np.eye(players, dtype=np.bool_)
    flips = np.vstack([np.zeros((1, players), np.bool_), one, one[first] | one[second]])
    masks = (coalitions[:, None] ^ flips).reshape(-1, players)
    scores = game.against(masks, references.repeat(len(flips))).reshape(count, len(flips), -1)
    alone, together = scores[:, 1 : 1 + players], scores[:, 1 + players :]
    signs = np.where(coalitions[:, first] == coalitions[:, second], 1, -1)[..., None]
    each = (signs * (together - alone[:, first] - alone[:, second] + scores[:, :1])).swapaxes(1, 2)
    found = np.zeros((count, scores.shape[2], players, players))
    found[..., first, second] = found[..., second, first] = each
    found[..., one] = found.sum(axis=3) / 2
    return found
