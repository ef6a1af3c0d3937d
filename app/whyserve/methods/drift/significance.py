"""Tests of whether two sets of rows differ by more than chance."""

from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints


class Clustering(NamedTuple):
    """How far some rows are from independent, since a ranker's rows of one query are alike."""

    design_effect: Floats | float  # the variance of their mean, over that of independent rows
    rows_per_query: float


INDEPENDENT = Clustering(1.0, 1.0)


class Moments(NamedTuple):
    mean: Floats
    variance: Floats
    rows: int
    clustering: Clustering | None = None  # None where no query is known

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        """Over the first axis."""
        return cls(values.mean(axis=0), values.var(axis=0, ddof=1), len(values))


def welch(before: Moments, after: Moments) -> tuple[Floats, Floats]:
    """The standard errors of the shifts in the means (Welch, 1947), and their p-values.

    A few rows often hold none of a rare category, and Welch's error is then far too small. So the
    test takes the pooled error where that is larger. Rows whose queries aren't known are taken to
    be clustered as the other rows are.
    """
    from scipy.special import stdtr

    first, second = before.variance, after.variance
    (n, n_free), (m, m_free) = _counts(before, after), _counts(after, before)
    variance = first / n + second / m
    pooled = (n_free * first + m_free * second) / (n_free + m_free) * (1 / n + 1 / m)
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = variance**2 / ((first / n) ** 2 / n_free + (second / m) ** 2 / m_free)
        t = np.abs(after.mean - before.mean) / np.sqrt(np.maximum(variance, pooled))
    p_values = 2 * stdtr(np.nan_to_num(freedom, nan=min(n_free, m_free)), -t)
    return np.sqrt(variance), np.nan_to_num(p_values, nan=1.0)


def _counts(own: Moments, other: Moments) -> tuple[Floats, float]:
    """As how many independent rows these count, and their degrees of freedom."""
    effect, size = own.clustering or other.clustering or INDEPENDENT
    return np.maximum(own.rows / effect, 1), max(own.rows / size - 1, 1)


def pearson(tallies: Ints) -> float:
    """The p-value of Pearson's statistic for two rows of counts, with no empty column.

    Small counts widen its distribution, so the chi-squared one is scaled to the same variance.
    """
    from scipy.special import chdtrc

    totals, freedom = tallies.sum(axis=0), tallies.shape[1] - 1
    if not freedom:
        return 1.0
    share = tallies[0].sum() / totals.sum()
    spread = share * (1 - share)
    statistic = ((tallies[0] - share * totals) ** 2 / (spread * totals)).sum()
    scale = 1 + max(1 / spread - 6, 0) * (1 / totals).mean() / 2
    return float(chdtrc(freedom / scale, statistic / scale))


def simes(p_values: Floats) -> Floats:
    """One p-value from those of several tests of one hypothesis, along the first axis."""
    ranks = np.arange(1, len(p_values) + 1)
    return np.asarray((np.sort(p_values.T) * len(ranks) / ranks).min(axis=-1))


def holm(p_values: Floats, level: float) -> Bools:
    """Holm's procedure (1979): which p-values are significant at a family-wise error of `level`."""
    order = np.argsort(p_values, axis=None)
    passes = p_values.ravel()[order] <= level / np.arange(p_values.size, 0, -1)
    stands = np.empty(p_values.size, dtype=bool)
    stands[order] = np.logical_and.accumulate(passes)
    return stands.reshape(p_values.shape)
