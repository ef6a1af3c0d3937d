"""Designs that sample a game. Each is unbiased when the players are seated at random."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.methods.coalitions import Design


@dataclass(frozen=True)
class Walk:
    """The players join in the order of their seats, and then leave in the same order.

    It is the smallest design that is exact for pairwise interactions, and it suits any width.
    """

    seats: int

    @property
    def size(self) -> int:
        return 2 * (self.seats - 1)

    def masks(self, part: slice) -> Bools:
        last, leaving = np.divmod(np.arange(part.start, part.stop)[:, None], 2)
        return (np.arange(self.seats) <= last) ^ (leaving == 1)

    def credit(self, part: slice, gains: Floats) -> Floats:
        last, leaving = np.divmod(np.arange(part.start, part.stop), 2)
        steps = np.zeros((self.seats, gains.shape[1]))
        np.add.at(steps, last, gains * (0.5 - leaving[:, None]))
        return np.diff(steps, axis=0, prepend=0)

    @property
    def full_weights(self) -> Floats:
        weights = np.zeros(self.seats)
        weights[[0, -1]] = 0.5
        return weights


def largest_size(seats: int) -> int:
    return Walk(seats).size


def design_within(seats: int, size: int) -> Design:
    return Walk(seats)
