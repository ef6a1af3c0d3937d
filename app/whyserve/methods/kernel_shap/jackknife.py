"""The error of one play of a design, from its own residuals.

Leaving a pair out moves each value by the pair's weight times its leave-one-out residual. The sum
of those squares is in proportion to the variance. The factor depends on the design and on how
smooth the game is, and can be worked out for games that are drawn from a known prior.
"""

import math

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.methods.kernel_shap import kriging

_MARGIN = 1.2  # real games are of none of the kinds that the factor is worked out for


class Jackknife:
    """For `signs`, `weights` and `precision` as in `kriging.unbiased_weights`."""

    def __init__(self, signs: Floats, weights: Floats, precision: Floats) -> None:
        n_players, sizes = signs.shape[1], (signs > 0).sum(axis=1).tolist()
        pairs = [math.comb(n_players, size) / (1 + (2 * size == n_players)) for size in sizes]
        # A size of which the design holds every coalition adds no error.
        unplayed = 1 - np.bincount(sizes)[sizes] / np.array(pairs)
        self.influence: Floats = weights * np.sqrt(unplayed)[:, None]  # (pairs, n_players)
        self._squares = (self.influence**2).sum(axis=1)
        self._residuals = precision / precision.diagonal()[:, None]
        self._linear = np.linalg.qr(signs)[0]

        def calibrated(prior: kriging.Prior) -> tuple[float, float]:
            """The expected roughness of the prior's games, and their factor."""
            covariance, with_values, variance = prior
            error = variance + (weights * (covariance @ weights - 2 * with_values)).sum()
            left_out = self._squares @ (self._residuals @ covariance * self._residuals).sum(axis=1)
            nonlinear = self._squares @ self._nonlinear(self._nonlinear(covariance).T).diagonal()
            return left_out / nonlinear, max(error, 0) / left_out

        smooth, usual = calibrated(kriging.of_triples(signs)), calibrated(kriging.of_all(signs))
        of_noise = self._squares.sum() / (self._squares @ (self._residuals**2).sum(axis=1))
        self._roughness = smooth[0], max(usual[0], smooth[0])
        self._factors = smooth[1], max(usual[1], of_noise)

    @property
    def nbytes(self) -> int:
        return self._residuals.nbytes + 2 * self.influence.nbytes

    def squared_residuals(self, odd_part: Floats) -> Floats:
        """Scaled so that `influence.T**2` times them is the variance. Both are (pairs, outputs)."""
        squares = (self._residuals @ odd_part) ** 2
        # The share of what a linear fit misses that the interactions don't predict either.
        missed = self._squares @ self._nonlinear(odd_part) ** 2
        roughness = self._squares @ squares / np.where(missed > 0, missed, 1)
        return squares * _MARGIN * np.interp(roughness, self._roughness, self._factors)

    def _nonlinear(self, values: Floats) -> Floats:
        return values - self._linear @ (self._linear.T @ values)
