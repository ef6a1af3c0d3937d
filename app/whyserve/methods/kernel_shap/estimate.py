"""An estimate of Shapley values, with what its error bars are made from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints


@dataclass(eq=False)
class Estimate:
    """A sum of independent parts. Arrays are (players, outputs)."""

    values: Floats
    variance: Floats
    doubt: Floats  # Σ variance² / degrees of freedom, over the parts

    @classmethod
    def exact(cls, values: Floats) -> Estimate:
        return cls(values, np.zeros_like(values), np.zeros_like(values))

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(
            self.values + other.values, self.variance + other.variance, self.doubt + other.doubt
        )

    def __mul__(self, factor: float) -> Estimate:
        return Estimate(self.values * factor, self.variance * factor**2, self.doubt * factor**4)

    def add_games(self, players: Ints, repeats: Floats) -> None:
        """Add the mean of each game's `repeats`, shape (games, repeats, seats, outputs)."""
        count = repeats.shape[1]
        variance = repeats.var(axis=1, ddof=1) / count
        np.add.at(self.values, players, repeats.mean(axis=1))
        np.add.at(self.variance, players, variance)
        np.add.at(self.doubt, players, variance**2 / (count - 1))

    def stderr(self) -> Floats:
        """Widened by Student's t, so that ±1.96 of it is a 95% interval."""
        from scipy.special import stdtrit

        freedom = np.divide(
            self.variance**2, self.doubt, out=np.ones_like(self.doubt), where=self.doubt > 0
        )
        return np.sqrt(self.variance) * stdtrit(freedom, 0.975) / 1.96
