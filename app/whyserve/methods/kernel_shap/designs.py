"""Designs that sample a game. Each is unbiased when the players are put in random order."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from whyserve.core.arrays import Bools, Floats
from whyserve.games.coalitions import Design
from whyserve.methods.kernel_shap.jackknife import Jackknife
from whyserve.methods.kernel_shap.kriging import unbiased_weights

STORE = Path(__file__).with_name("designs.npz")
STORED_WIDTHS = (*range(6, 32), *range(32, 64, 4), *range(64, 129, 16))
MOST_PAIRS = 512
WEIGHTS_CACHE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Walk:
    """The players join in the order of their indices, and then leave in the same order.

    It is the smallest design that is exact for pairwise interactions, and it suits any width.
    """

    n_players: int

    @property
    def size(self) -> int:
        return 2 * (self.n_players - 1)

    def masks(self, part: slice) -> Bools:
        last, leaving = np.divmod(np.arange(part.start, part.stop)[:, None], 2)
        return (np.arange(self.n_players) <= last) ^ (leaving == 1)

    def credit(self, part: slice, gains: Floats) -> Floats:
        last, leaving = np.divmod(np.arange(part.start, part.stop), 2)
        steps = np.zeros((self.n_players, gains.shape[1]))
        np.add.at(steps, last, gains * (0.5 - leaving[:, None]))
        return np.diff(steps, axis=0, prepend=0)

    @property
    def full_weights(self) -> Floats:
        weights = np.zeros(self.n_players)
        weights[[0, -1]] = 0.5
        return weights


@dataclass(frozen=True, eq=False)
class Weighted:
    """Coalitions and their complements, each with a weight for every player."""

    coalitions: Bools  # (size, n_players)
    weights: Floats  # (size, n_players)
    full_weights: Floats

    @property
    def size(self) -> int:
        return len(self.coalitions)

    def masks(self, part: slice) -> Bools:
        return self.coalitions[part]

    def credit(self, part: slice, gains: Floats) -> Floats:
        return self.weights[part].T @ gains


@dataclass(frozen=True, eq=False)
class Jackknifed(Weighted):
    """A design that measures its own error. Its values are followed by the game's odd part."""

    jackknife: Jackknife

    def credit(self, part: slice, gains: Floats) -> Floats:
        by_coalition = np.zeros((self.size, gains.shape[1]))
        by_coalition[part] = gains
        odd_part = np.subtract(*np.split(by_coalition, 2)) / 2
        # The full coalition comes first, and gets its gain from `full_weights`.
        return np.vstack([super().credit(part, gains), np.zeros_like(gains[:1]), odd_part])


def most_pairs(n_players: int) -> int:
    """The most complementary pairs in a design. Two repeats of more cost more than enumeration."""
    return min(MOST_PAIRS, 2 ** (n_players - 2))


def largest_size(n_players: int) -> int:
    is_stored = STORED_WIDTHS[0] <= n_players <= STORED_WIDTHS[-1]
    return 2 * most_pairs(n_players) if is_stored else Walk(n_players).size


def size_within(n_players: int, limit: int, *, rounded: bool) -> int:
    """The size of the largest design within `limit` coalitions, or else a walk's.

    `rounded` sizes go up in steps of about a tenth, so that few sets of weights are solved for.
    """
    size = min(limit, largest_size(n_players))
    size -= size % 2 ** max(1, size.bit_length() - 4 if rounded else 1)
    return size if size >= 3 * n_players else Walk(n_players).size


def design_of(n_players: int, size: int, *, jackknifed: bool = False) -> Design:
    """The design of `size` coalitions, which must be a size that `size_within` gives.

    A walk has no coalition to spare for residuals, so it is never jackknifed.
    """
    if size == Walk(n_players).size:
        return Walk(n_players)
    return _weighted(n_players, size // 2, jackknifed)


@cache
def stored_designs() -> dict[int, Bools]:
    with np.load(STORE) as store:
        return {int(n_players): np.unpackbits(store[n_players], axis=0) > 0 for n_players in store}


def _bytes_of(design: Weighted) -> int:
    return sum(part.nbytes for part in vars(design).values())


@cached(LRUCache(WEIGHTS_CACHE_BYTES, _bytes_of), lock=Lock())
def _weighted(n_players: int, pairs: int, jackknifed: bool) -> Weighted:
    sides = _stored_sides(n_players)[:pairs]
    signs = np.vstack([np.ones(n_players), np.where(sides, 1.0, -1.0)])
    on_odd_part, precision = unbiased_weights(signs)
    weights = on_odd_part / 2
    coalitions, of_coalitions = np.vstack([sides, ~sides]), np.vstack([weights[1:], -weights[1:]])
    if not jackknifed:
        return Weighted(coalitions, of_coalitions, weights[0])
    of_full = np.concatenate([weights[0], [0.5], np.zeros(len(sides))])
    return Jackknifed(coalitions, of_coalitions, of_full, Jackknife(signs, on_odd_part, precision))


def _stored_sides(n_players: int) -> Bools:
    """The smaller side of each pair, cut from the narrowest stored design that is wide enough."""
    sides = stored_designs()[next(wide for wide in STORED_WIDTHS if wide >= n_players)][
        :, :n_players
    ]
    sides = sides ^ (2 * sides.sum(axis=1) + sides[:, 0] > n_players)[:, None]
    # Cutting can make a coalition empty or equal to another, and can change its size.
    first_of = {side.tobytes(): at for at, side in reversed(list(enumerate(sides))) if side.any()}
    sides = sides[sorted(first_of.values())]
    # Unbiased weights need a coalition of every size, so one that the cut has lost is made anew.
    lost = np.setdiff1d(np.arange(1, n_players // 2 + 1), sides.sum(axis=1))
    made = np.random.default_rng(n_players).permuted(np.arange(n_players) < lost[:, None], axis=1)
    sides = np.vstack([sides, made])
    one_of_each_size = np.unique(sides.sum(axis=1), return_index=True)[1]
    return np.vstack([sides[one_of_each_size], np.delete(sides, one_of_each_size, axis=0)])
