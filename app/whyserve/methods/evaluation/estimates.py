"""Metrics with 95% intervals, for rows, or a ranker's queries, that are taken to be independent.

Each has an influence for every row, whose norm is its standard error. The difference of two
models' influences on the same rows gives the error of their difference.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.methods.importance.metrics import auc_and_influence

Interval = dict[str, float | None]  # `value`, `low` and `high`; all None where it is undefined

Z = 1.959963984540054
_SMALLEST_PROBABILITY = np.finfo(np.float64).eps  # as in scikit-learn


class Estimate(NamedTuple):
    interval: Interval
    influence: Floats | None = None

    def less(self, other: Estimate) -> Interval:
        """The difference from another model's estimate on the same rows."""
        own, theirs = self.interval["value"], other.interval["value"]
        if own is None or theirs is None or self.influence is None or other.influence is None:
            return interval()
        return _on_scale(own - theirs, self.influence - other.influence).interval


def interval(*numbers: float) -> Interval:
    finite = [float(x) if math.isfinite(x) else None for x in numbers or [math.nan] * 3]
    return dict(zip(("value", "low", "high"), finite, strict=True))


def wilson(hits: float, count: int) -> tuple[float, float, float]:
    """A rate, and Wilson's score interval."""
    if not count:
        return math.nan, math.nan, math.nan
    centre = (hits + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return hits / count, (centre - half) * (hits > 0), centre + half if hits < count else 1.0


def rate(hits: Bools, among: Bools | None = None) -> Estimate:
    among = np.ones(len(hits), bool) if among is None else among
    found = wilson(int((hits & among).sum()), count := int(among.sum()))
    return Estimate(interval(*found), among * (hits - found[0]) / max(count, 1))


def rate_ratio(hits: int, count: int, other_hits: int, other_count: int) -> Interval:
    """By the delta method on its logarithm. Half a row is added where a count would be extreme."""
    if not (count and other_hits):
        return interval()
    value = hits / count / (other_hits / other_count)
    extra = 0.5 * (hits in (0, count) or other_hits == other_count)
    a, n, b, m = hits + extra, count + 2 * extra, other_hits + extra, other_count + 2 * extra
    centre, factor = a / n / (b / m), math.exp(Z * math.sqrt(1 / a - 1 / n + 1 / b - 1 / m))
    return interval(value, min(centre / factor, value), max(centre * factor, value))


def rate_difference(hits: int, count: int, other_hits: int, other_count: int) -> Interval:
    """Newcombe's interval, from the two rates' Wilson intervals."""
    (p, low, high), (q, other_low, other_high) = (
        wilson(hits, count),
        wilson(other_hits, other_count),
    )
    below, above = math.hypot(p - low, other_high - q), math.hypot(high - p, q - other_low)
    return interval(p - q, p - q - below, p - q + above)


def mean(values: Floats) -> Estimate:
    if not len(values):
        return Estimate(interval())
    return _on_scale(centre := values.mean(), (values - centre) / len(values))


def mean_share(shares: Floats) -> Estimate:
    """The mean of numbers from 0 to 1."""
    if not len(shares):
        return Estimate(interval())
    return _on_scale(centre := shares.mean(), (shares - centre) / len(shares), "logit")


def mean_loss(losses: Floats, power: float = 1) -> Estimate:
    """The mean of skewed, positive numbers, raised to a power."""
    centre = losses.mean()
    slope = power * centre ** (power - 1) if centre else 0.0
    return _on_scale(centre**power, slope * (losses - centre) / len(losses), "log")


def log_loss(probability_of_label: Floats) -> Estimate:
    return mean_loss(-np.log(probability_of_label.clip(_SMALLEST_PROBABILITY)))


def calibration_gap(probabilities: Floats, positive: Bools) -> Estimate:
    """The mean probability less the rate of positives.

    A few rows often have no positive, so the spread is at least what the probabilities imply.
    """
    found = mean(probabilities - positive)
    if (value := found.interval["value"]) is None or found.influence is None:
        return found
    implied = math.sqrt((probabilities * (1 - probabilities)).sum()) / len(positive)
    half = Z * max(implied, float(np.linalg.norm(found.influence)))
    return Estimate(interval(value, value - half, value + half), found.influence)


def auc(scores: Floats, positive: Bools) -> Estimate:
    """With DeLong's error, on the logit scale."""
    fewer = int(min(positive.sum(), (~positive).sum()))
    if not fewer:
        return Estimate(interval())
    area, influence = auc_and_influence(scores, positive)
    if not 0 < area < 1 or fewer == 1:  # the rows show no spread to go by
        return Estimate(interval(*wilson(area * fewer, fewer)), influence)
    return _on_scale(area, influence, "logit", fewer)


def f1(answers: Bools, positive: Bools) -> Estimate:
    """F1 is 2J / (1 + J), where J is a rate: the true positives among all but true negatives."""
    overlap = rate(answers & positive, answers | positive)
    if (share := overlap.interval["value"]) is None or overlap.influence is None:
        return overlap
    bounds = {name: j and 2 * j / (1 + j) for name, j in overlap.interval.items()}
    return Estimate(bounds, overlap.influence * 2 / (1 + share) ** 2)


def r2(errors: Floats, truths: Floats) -> Estimate:
    squares, spread = errors**2, (truths - truths.mean()) ** 2
    if not spread.any():
        return Estimate(interval())
    left = squares.sum() / spread.sum()
    found = _on_scale(left, (squares - left * spread) / spread.sum(), "log")
    value, high, low = (math.nan if x is None else 1 - x for x in found.interval.values())
    return Estimate(interval(value, low, high), -(squares - left * spread) / spread.sum())


def macro_averages(answers: Ints, truths: Ints) -> tuple[Estimate, Estimate]:
    """The mean over classes of recall, and of F1."""
    size, hit = int(max(answers.max(), truths.max())) + 1, answers == truths
    actual, given, hits = (np.bincount(x, minlength=size) for x in (truths, answers, truths[hit]))
    recalls, both = hits / actual.clip(1), (actual + given).clip(1)
    present, named, f1s = (
        np.count_nonzero(actual),
        np.count_nonzero(actual + given),
        2 * hits / both,
    )
    of_recall = (hit - recalls[truths]) / actual[truths] / present
    of_f1 = ((2 * hit - f1s[truths]) / both[truths] - f1s[answers] / both[answers]) / named
    return (
        _on_scale(recalls.sum() / present, of_recall, "logit"),
        _on_scale(f1s.sum() / named, of_f1, "logit"),
    )


def _on_scale(value: float, influence: Floats, scale: str = "", count: int = 0) -> Estimate:
    """Student's interval, made on a scale that keeps it within the metric's range."""
    from scipy.special import expit, logit, stdtrit

    if (count := count or len(influence)) < 2:
        return Estimate(interval(value, math.nan, math.nan), influence)
    half = stdtrit(count - 1, 0.975) * np.linalg.norm(influence) * math.sqrt(count / (count - 1))
    if scale == "logit" and not 0 < value < 1:
        return Estimate(interval(*wilson(value * count, count)), influence)
    moved: Callable[[float], float] = {
        "": lambda by: value + by,
        "log": lambda by: value and value * math.exp(min(by / value, 700)),
        "logit": lambda by: expit(logit(value) + by / (value * (1 - value))),
    }[scale]
    return Estimate(interval(value, moved(-half), moved(half)), influence)
