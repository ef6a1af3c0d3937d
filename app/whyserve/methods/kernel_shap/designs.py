"""Designs that sample a game. Each is unbiased when the players are seated at random."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from whyserve.core.arrays import Bools, Floats
from whyserve.games.coalitions import Design
from whyserve.methods.kernel_shap.kriging import unbiased_weights

STORE = Path(__file__).with_name("designs.npz")
STORED_SEATS = (*range(6, 32), *range(32, 64, 4), *range(64, 129, 16))
MOST_PAIRS = 512
WEIGHTS_CACHE_BYTES = 32 * 2**20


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


@dataclass(frozen=True, eq=False)
class Weighted:
    """Coalitions and their complements, each with a weight for every seat."""

    coalitions: Bools  # (size, seats)
    weights: Floats  # (size, seats)
    full_weights: Floats

    @property
    def size(self) -> int:
        return len(self.coalitions)

    def masks(self, part: slice) -> Bools:
        return self.coalitions[part]

    def credit(self, part: slice, gains: Floats) -> Floats:
        return self.weights[part].T @ gains


def most_pairs(seats: int) -> int:
    """Two repeats of a larger design would cost more than enumeration."""
    return min(MOST_PAIRS, 2 ** (seats - 2))


def largest_size(seats: int) -> int:
    is_stored = STORED_SEATS[0] <= seats <= STORED_SEATS[-1]
    return 2 * most_pairs(seats) if is_stored else Walk(seats).size


def size_within(seats: int, limit: int) -> int:
    """The size of the largest design within `limit` coalitions, or else a walk's."""
    size = min(limit, largest_size(seats))
    # Sizes go up in steps of about a tenth, so that few sets of weights are ever solved for.
    size -= size % 2 ** max(1, size.bit_length() - 4)
    return size if size >= 3 * seats else Walk(seats).size


def design_of(seats: int, size: int) -> Design:
    """`size` comes from `size_within`."""
    return Walk(seats) if size == Walk(seats).size else _weighted(seats, size // 2)


@cache
def stored_designs() -> dict[int, Bools]:
    with np.load(STORE) as store:
        return {int(seats): np.unpackbits(store[seats], axis=0) > 0 for seats in store}


@cached(LRUCache(WEIGHTS_CACHE_BYTES, lambda design: design.weights.nbytes), lock=Lock())
def _weighted(seats: int, pairs: int) -> Weighted:
    sides = _stored_sides(seats)[:pairs]
    weights = unbiased_weights(np.vstack([np.ones(seats), np.where(sides, 1.0, -1.0)])) / 2
    return Weighted(np.vstack([sides, ~sides]), np.vstack([weights[1:], -weights[1:]]), weights[0])


def _stored_sides(seats: int) -> Bools:
    """The smaller side of each pair, cut from the narrowest stored design that is wide enough."""
    sides = stored_designs()[next(wide for wide in STORED_SEATS if wide >= seats)][:, :seats]
    sides = sides ^ (2 * sides.sum(axis=1) + sides[:, 0] > seats)[:, None]
    # Cutting can make a coalition empty or equal to another, and can change its size.
    first_of = {side.tobytes(): at for at, side in reversed(list(enumerate(sides))) if side.any()}
    sides = sides[sorted(first_of.values())]
    one_of_each_size = np.unique(sides.sum(axis=1), return_index=True)[1]
    return np.vstack([sides[one_of_each_size], np.delete(sides, one_of_each_size, axis=0)])
