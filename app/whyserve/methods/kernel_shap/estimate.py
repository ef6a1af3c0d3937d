"""An estimate of Shapley values, with what its error bars are made from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.methods.intervals import widened_stderr

NOISE = 1e-4  # relative to the largest value; a float32 model's rounding stays below it
# How often two walks through a three-way interaction give the same wrong values.
CHANCE_AGREEMENT = 1 / 3


@dataclass(eq=False)
class Estimate:
    """A sum of independent parts. Arrays are (players, outputs), with any `Sums` last."""

    values: Floats
    variance: Floats
    doubt: Floats  # Σ variance² / (degrees of freedom + 2), over the parts
    checks: Floats  # repeats after the first, or spare pairs, of games that showed interactions
    sampled: Bools

    @classmethod
    def of(cls, values: Floats, variance: Floats, freedom: int) -> Estimate:
        doubt, sampled = variance**2 / (freedom + 2), np.full(values.shape, freedom > 0)
        return cls(values, variance, doubt, np.zeros_like(values), sampled)

    @classmethod
    def exact(cls, values: Floats) -> Estimate:
        return cls.of(values, np.zeros_like(values), 0)

    @classmethod
    def zero(cls, shape: tuple[int, int]) -> Estimate:
        return cls.exact(np.zeros(shape))

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(*map(np.add, vars(self).values(), vars(other).values()))

    def __mul__(self, factor: float) -> Estimate:
        return replace(
            self,
            values=self.values * factor,
            variance=self.variance * factor**2,
            doubt=self.doubt * factor**4,
        )

    def add_at(self, players: Ints, games: Estimate) -> None:
        """Add some games, whose arrays are (games, n_players, outputs)."""
        for total, parts in zip(vars(self).values(), vars(games).values(), strict=True):
            np.add.at(total, players, parts)

    def stderr(self, rounding: Floats, players: int) -> Floats:
        """Such that ±1.96 of it is a 95% interval: at least `rounding`, or 0 if not sampled."""
        seen = widened_stderr(self.variance, _freedom(self.variance**2, self.doubt))
        stderr = np.maximum(seen, widened_stderr(*self._missed(players)))
        return np.maximum(stderr, rounding) * self.sampled

    def _missed(self, players: int) -> tuple[Floats, Floats]:
        """For each output, the variance that few repeats may have missed, and its freedom.

        A player's repeats may agree only because they missed a rare interaction. So each gets
        at least one sample's worth of the noisy players' variance. If none is noisy, interactions
        are only pairwise, for which every design is exact, or else all agreed by chance.
        """
        values, variance = self.values[:players], self.variance[:players]
        squares = (variance**2).sum(axis=0)
        typical = _ratio(squares, variance.sum(axis=0))
        freedom = _freedom(squares, self.doubt[:players].sum(axis=0))
        largest, checks = (values**2).max(axis=0), self.checks[:players].max(axis=0)
        all_agree = (typical <= NOISE**2 * largest) & (checks > 0)
        # Rounding differs by processor, so it must not decide the freedom.
        freedom = np.where(all_agree, checks, freedom)
        by_chance = all_agree * largest * CHANCE_AGREEMENT**checks
        return np.maximum(typical / (freedom + 1), by_chance), freedom


def _freedom(squares: Floats, doubt: Floats) -> Floats:
    """Satterthwaite's degrees of freedom, less the bias of putting estimates in his formula."""
    return np.maximum(_ratio(squares, doubt) - 2, 1)


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.inf)
