"""The weighted sample around a row that a surrogate is fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Bools, Floats, batches
from whyserve.games.space import FeatureSpace
from whyserve.methods.lime.options import REPLICATES


@dataclass(eq=False)
class Contrasts:
    """Effects that a surrogate can't see, measured by changing one player at a time."""

    measured: Bools  # (players,)
    values: Floats  # (outputs, players)
    stderr: Floats
    evaluations: int = 0
    fewest_samples: float = np.inf  # the least effective sample behind any of them

    @classmethod
    def of(cls, measured: Bools, outputs: int) -> Self:
        return cls(measured, np.zeros((outputs, len(measured))), np.zeros((outputs, len(measured))))


@dataclass(frozen=True, eq=False)
class Neighborhood:
    features: NDArray[Any]  # (players, samples): what the surrogate sees of each neighbour
    origin: float  # what it sees of the row itself, for every player
    weights: Floats  # (samples,)
    scores: Floats  # (samples, outputs)
    contrasts: Contrasts
    conditions: list[str]  # what each player's value is the effect of
    # A player's feature between two bounds, in words.
    describe: Callable[[int, float, float], str]
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Fit:
    """A surrogate for each output."""

    values: Floats  # (outputs, players)
    stderr: Floats
    sum_stderr: Floats | None  # (outputs, sums)
    intercept: Floats  # (outputs,)
    diagnostics: list[dict[str, Any]]  # at least "r2"


def replicates(samples: int) -> list[slice]:
    ends = [samples * part // REPLICATES for part in range(REPLICATES + 1)]
    return [slice(start, stop) for start, stop in pairwise(ends)]


def uniform_points(space: FeatureSpace, samples: int) -> Iterator[tuple[slice, Floats]]:
    """Batches of points in the open unit cube, (players, count), and their places in the sample.

    Each replicate is a Sobol sequence with a scrambling of its own.
    """
    from scipy.stats import qmc

    widest = max(len(space.discrete), space.outputs)
    for number, part in enumerate(replicates(samples)):
        engine = qmc.Sobol(len(space.players), rng=np.random.default_rng([space.seed, number]))
        # The engine objects to a first draw that isn't a power of two, though any prefix serves.
        first = engine.random(1)
        for batch in batches(part.stop - part.start, widest):
            points = engine.random(batch.stop - max(batch.start, 1))
            if batch.start == 0:
                points = np.concatenate([first, points])
            place = slice(part.start + batch.start, part.start + batch.stop)
            yield place, np.add(points.T, 0.5 / engine.maxn, order="C")


def kernel(squared_distances: Floats, width: float) -> Floats:
    """Weights relative to the closest neighbour's, so that they can't all round to zero."""
    return np.exp((squared_distances.min() - squared_distances) / (2 * width**2))


def effective_samples(weights: Floats) -> float:
    """How many neighbours of equal weight would say as much."""
    return float(weights.sum() ** 2 / (weights @ weights))


def reported(
    around: Neighborhood,
    values: Floats,
    strays: Floats,
    spread: Callable[[Floats], Floats],
    max_features: int | None,
    sums: Floats | None,
) -> tuple[Floats, Floats, Floats | None]:
    """A surrogate's values (outputs, players) as they are reported, their errors, and their sums'.

    `spread` makes errors from `strays`, (samples, outputs, players): how parts of the sample move
    the values. Measured contrasts take the place of a surrogate's own values.
    """
    contrasts = around.contrasts
    values = np.where(contrasts.measured, contrasts.values, values)
    kept = _largest(values, max_features)
    strays, apart = strays * (kept & ~contrasts.measured), contrasts.stderr * kept
    of_sums = None if sums is None else np.hypot(spread(strays @ sums), np.sqrt(apart**2 @ sums))
    return values * kept, np.hypot(spread(strays), apart), of_sums


def _largest(values: Floats, count: int | None) -> Bools:
    """Marks the `count` values of greatest size along the last axis."""
    ranks = np.argsort(-np.abs(values), axis=-1, kind="stable").argsort(axis=-1)
    return ranks < (count or values.shape[-1])


def centred_scores(around: Neighborhood) -> tuple[Floats, Floats]:
    """The weighted mean score, and the scores less that: exactly 0 if the model is flat."""
    shifted = around.scores - around.scores[0]
    mean = around.weights @ shifted / around.weights.sum()
    shifted -= mean
    return around.scores[0] + mean, shifted
