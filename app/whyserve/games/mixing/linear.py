"""Shapley values of a weighted sum of columns that mix: each column is a small game of its own."""

from functools import cache
from math import comb

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.method import Context
from whyserve.games.mixing.explain import Solver
from whyserve.games.mixing.mixes import Mixes


def linear_solver(mixed: Context) -> Solver:
    mixes, linear = Mixes.of(mixed), mixed.model.linear
    assert linear is not None

    def solve(cells: Floats, outputs: Ints) -> Floats:
        values = np.zeros((len(mixed.players), len(outputs)))
        for size in np.unique(mixes.sizes).tolist():
            columns = np.flatnonzero(mixes.sizes == size)
            games = cells[mixes.starts[columns, None] + np.arange(2**size)]
            totals = (games - games[:, :1]).sum(axis=2)
            weights = linear.weights[columns][:, outputs]
            for seat in range(size):
                without, shares = _joining(size, seat)
                gains = (totals[:, without | 1 << seat] - totals[:, without]) @ shares
                np.add.at(values, mixes.seats[columns, seat], gains[:, None] * weights)
        return values.T

    return solve


@cache
def _joining(size: int, seat: int) -> tuple[Ints, Floats]:
    """The patterns without a seat, and Shapley's weight on its joining each."""
    without = [pattern for pattern in range(2**size) if not pattern >> seat & 1]
    shares = [1 / (size * comb(size - 1, pattern.bit_count())) for pattern in without]
    return np.array(without), np.array(shares)
