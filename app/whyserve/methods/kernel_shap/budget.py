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

# Error bars come from repeats: two of each game, and more where there are few games.
WANTED_REPEATS = 20
FEWEST_REPEATS = 6
FEWEST_GAMES = 10  # when the budget reaches only some of the background
SMALLEST_ROUND = 2_000


class Allotment(NamedTuple):
    """Each game with `n_players` gets `repeats` plays of a design of `size` coalitions."""

    n_players: int
    repeats: int
    size: int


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


def allot(sizes: Ints, budget: int, fewest: int = WANTED_REPEATS) -> dict[Allotment, Ints]:
    """The positions of the games that get each allotment. The budget must reach them all.

    Repeats are given up, down to `fewest` in all, for a design that is twice the size of a walk.
    """
    wanted, least = _repeats(len(sizes), WANTED_REPEATS), _repeats(len(sizes), fewest)
    walks = walk_costs(sizes).tolist()
    walks_left = sum(walks)
    games = defaultdict(list)
    for at in np.argsort(sizes, kind="stable"):
        n_players, share = int(sizes[at]), budget * walks[at] // walks_left
        affordable = min(wanted, share // (4 * n_players))
        repeats = max(least, affordable, math.ceil(share / largest_size(n_players)))
        size = size_within(n_players, share // repeats)
        allotment = Allotment(n_players, share // size, size)
        games[allotment].append(at)
        budget -= allotment.repeats * size
        walks_left -= walks[at]
    return {allotment: np.array(positions) for allotment, positions in games.items()}


def precision(allotments: dict[Allotment, Ints]) -> float:
    """A round's weight among others. Any weight is unbiased; this one follows measured errors."""
    variances = (
        len(games) * (n_players / size) ** 1.75 / repeats
        for (n_players, repeats, size), games in allotments.items()
    )
    return 1 / math.fsum(variances)


def _repeats(games: int, in_all: int) -> int:
    return max(2, math.ceil(in_all / max(games, 1)))
