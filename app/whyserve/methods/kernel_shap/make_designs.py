"""Write designs.npz: `python -m whyserve.methods.kernel_shap.make_designs`, a few minutes.

Pairs are chosen one at a time, each to lower the Shapley values' posterior variance the most,
so every prefix of a design is a good design. New designs need a new `KernelShap.revision`.
"""

import itertools

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.methods.kernel_shap.designs import STORE, STORED_WIDTHS, most_pairs
from whyserve.methods.kernel_shap.kriging import covariance, shapley_covariance

CANDIDATES = 96
SWAP_ROUNDS = 8
LINEAR_VARIANCE = 10.0  # far above the interactions', in the place of a flat prior
NEGLIGIBLE_VARIANCE = 1e-8
TIE = 1e-4


class Posterior:
    """The Gaussian process given some coalitions, through a growing inverse Cholesky factor."""

    def __init__(self, n_players: int) -> None:
        self.signs = np.empty((0, n_players))
        self._whitener = np.empty((0, 0))
        self._explained = np.empty((0, n_players))

    def best(self, candidates: Floats) -> tuple[Floats, float]:
        """The candidate that teaches the most, and the variance that it removes."""
        _, variance, shapley = self._given(candidates)
        is_new = variance > NEGLIGIBLE_VARIANCE
        gain = (shapley**2).sum(axis=1) / np.where(is_new, variance, np.inf)
        # Symmetry makes ties common. The first wins, so that rounding doesn't choose.
        return candidates[(gain >= gain.max() * (1 - TIE)).argmax()], gain.max()

    def observe(self, signs: Floats) -> None:
        whitened, variance, shapley = self._given(signs[None])
        row = np.append(-whitened @ self._whitener, 1) / np.sqrt(variance)
        self._whitener = np.vstack([np.pad(self._whitener, ((0, 0), (0, 1))), row])
        self._explained = np.vstack([self._explained, shapley / np.sqrt(variance)])
        self.signs = np.vstack([self.signs, signs])

    def _given(self, signs: Floats) -> tuple[Floats, Floats, Floats]:
        whitened = _covariance(signs, self.signs) @ self._whitener.T
        variance = _covariance(signs[:1], signs[:1])[0] - (whitened**2).sum(axis=1)
        shapley = shapley_covariance(signs) + 2 * LINEAR_VARIANCE * signs
        return whitened, variance, shapley - whitened @ self._explained


def make_design(n_players: int) -> Bools:
    """One side of each pair. Sizes take turns, since unbiased weights need them all."""
    rng = np.random.default_rng(n_players)
    posterior = Posterior(n_players)
    posterior.observe(np.ones(n_players))
    sizes = itertools.cycle(range(1, n_players))
    while len(posterior.signs) <= most_pairs(n_players):
        of_size = np.where(np.arange(n_players) < next(sizes), 1.0, -1.0)
        best, gain = posterior.best(rng.permuted(np.tile(of_size, (CANDIDATES, 1)), axis=1))
        if gain > 0:  # or else this size is used up
            for _ in range(SWAP_ROUNDS):
                best, _ = posterior.best(_with_swaps(best, rng))
            posterior.observe(best)
    return posterior.signs[1:] > 0


def _with_swaps(signs: Floats, rng: np.random.Generator) -> Floats:
    """The coalition itself, and others in which one member has been replaced."""
    candidates = np.tile(signs, (CANDIDATES, 1))
    for side in (1, -1):
        members = rng.choice(np.flatnonzero(signs == side), CANDIDATES - 1)
        candidates[np.arange(1, CANDIDATES), members] = -side
    return candidates


def _covariance(signs: Floats, others: Floats) -> Floats:
    return covariance(signs, others) + LINEAR_VARIANCE * signs @ others.T


if __name__ == "__main__":
    packed = {
        str(n_players): np.packbits(make_design(n_players), axis=0) for n_players in STORED_WIDTHS
    }
    np.savez_compressed(STORE, allow_pickle=False, **packed)
