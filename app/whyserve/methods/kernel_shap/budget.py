"""How model rows are shared among games. `sizes` holds each game's number of players.

A game's share is in proportion to the cost of one walk through it. Nothing here looks at a
prediction, so the sharing can't bias the answer.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.methods.kernel_shap.designs import largest_size, size_within

# Error bars come from repeats, two of each game, where there are this many in all. Fewer games
# are each played in one large design, whose residuals give them. Walks always need repeats.
WANTED_REPEATS = 20
FEWEST_REPEATS = 6
FEWEST_GAMES = WANTED_REPEATS // 2
SMALLEST_ROUND = 2_000


class Allotment(NamedTuple):
    """Each game with `n_players` gets `repeats` plays of a design of `size` coalitions."""

    n_players: int
    repeats: int
    size: int

    @property
    def variance(self) -> float:
        """Of one game's values, up to a factor, as measured on many models."""
        return float((self.n_players / self.size) ** 1.75 / self.repeats)


def walk_costs(sizes: Ints) -> Ints:
    return 2 * np.maximum(sizes - 1, 0)


def enumeration_costs(sizes: Ints) -> Floats:
    return np.maximum(2.0 ** np.minimum(sizes, 64) - 2, 0)


def least_budget(sizes: Ints) -> int:
    """What an answer with error bars needs, even if the widest games are the ones drawn."""
    widest = np.sort(walk_costs(sizes[sizes > 1]))[-FEWEST_GAMES:]
    sampling = _repeats(len(widest), FEWEST_REPEATS) * widest.sum()
    return int(min(sampling, enumeration_costs(sizes).sum()))


def ample_budget(sizes: Ints) -> int:
    """What it takes to walk through every game as often as error bars want."""
    return _repeats(len(sizes), WANTED_REPEATS) * int(walk_costs(sizes).sum())


def covers_all(sizes: Ints, budget: int) -> bool:
    return bool(enumeration_costs(sizes).sum() <= budget)


def reaches_all(sizes: Ints, budget: int) -> bool:
    return bool(2 * walk_costs(sizes).sum() <= budget)


def games_within(sizes: Ints, budget: int) -> int:
    """How many games can be walked twice, whichever they are."""
    return int((2 * np.sort(walk_costs(sizes))[::-1].cumsum() <= budget).sum())


def enumerable(sizes: Ints, budget: int) -> Bools:
    """The games whose share covers every coalition. Their surplus goes to the others."""
    costs, walks = enumeration_costs(sizes), walk_costs(sizes)
    chosen = sizes <= 1
    while True:
        left = budget - costs[chosen].sum()
        covered = chosen | (costs * walks[~chosen].sum() <= left * walks)
        if (covered == chosen).all():
            return chosen
        chosen = covered


def next_round(sizes: Ints, spent: int, left: int) -> int:
    """Twice what is spent so far, in such a way that no last round is a small and wasteful one.

    Even the first affords designs twice the size of a walk, which are far more accurate.
    """
    wish = max(SMALLEST_ROUND, 2 * ample_budget(sizes), 2 * spent)
    return wish if 2 * wish <= left else left


def allot(sizes: Ints, budget: int) -> dict[Allotment, Ints]:
    """The positions of the games that get each allotment. The budget must reach them all."""
    walks = walk_costs(sizes).tolist()
    walks_left = sum(walks)
    games = defaultdict(list)
    for at in np.argsort(sizes, kind="stable"):
        allotment = _allotment(int(sizes[at]), budget * walks[at] // walks_left, len(sizes))
        games[allotment].append(at)
        budget -= allotment.repeats * allotment.size
        walks_left -= walks[at]
    return {allotment: np.array(positions) for allotment, positions in games.items()}


def _allotment(n_players: int, share: int, games: int) -> Allotment:
    def split(repeats: int) -> Allotment:
        size = size_within(n_players, share // repeats, rounded=games > 1)
        return Allotment(n_players, share // size, size)

    fewest = math.ceil(share / largest_size(n_players))
    if games >= FEWEST_GAMES:
        return split(max(2, fewest))
    # One repeat less, of the largest design, may be better though it leaves some rows unspent.
    return min(split(fewest), split(max(1, fewest - 1)), key=lambda each: each.variance)


def precision(allotments: dict[Allotment, Ints]) -> float:
    """A round's weight among others. Any weight is unbiased."""
    return 1 / math.fsum(len(games) * each.variance for each, games in allotments.items())


def _repeats(games: int, in_all: int) -> int:
    return max(2, math.ceil(in_all / max(games, 1)))
