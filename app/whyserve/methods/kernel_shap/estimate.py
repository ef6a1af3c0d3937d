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
    doubt: Floats  # Σ variance² / (degrees of freedom + 2), over the parts

    @classmethod
    def exact(cls, values: Floats) -> Estimate:
        return cls(values, np.zeros_like(values), np.zeros_like(values))

    @classmethod
    def zero(cls, shape: tuple[int, int]) -> Estimate:
        return cls.exact(np.zeros(shape))

    @classmethod
    def of(cls, values: Floats, variance: Floats, freedom: int) -> Estimate:
        return cls(values, variance, variance**2 / (freedom + 2))

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(
            self.values + other.values, self.variance + other.variance, self.doubt + other.doubt
        )

    def __mul__(self, factor: float) -> Estimate:
        return Estimate(self.values * factor, self.variance * factor**2, self.doubt * factor**4)

    def add_games(self, players: Ints, repeats: Floats) -> None:
        """Add the mean of each game's `repeats`, shape (games, repeats, seats, outputs)."""
        count = repeats.shape[1]
        games = Estimate.of(repeats.mean(axis=1), repeats.var(axis=1, ddof=1) / count, count - 1)
        np.add.at(self.values, players, games.values)
        np.add.at(self.variance, players, games.variance)
        np.add.at(self.doubt, players, games.doubt)

    def stderr(self) -> Floats:
        """Widened by Student's t, so that ±1.96 of it is a 95% interval."""
        from scipy.special import stdtrit

        freedom = np.divide(
            self.variance**2, self.doubt, out=np.full_like(self.doubt, 3), where=self.doubt > 0
        )
        return np.sqrt(self.variance) * stdtrit(freedom - 2, 0.975) / 1.96
