"""A rule over a row's columns, and the evidence for its precision."""

import math
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints

_PERTURBED_AS_ROWS = 30


class Span(NamedTuple):
    """A closed range of one column's values. NaN at both ends stands for a missing value."""

    low: float
    high: float
    others: tuple[float, ...] = ()  # more categories, beside the one at both ends

    def holds(self, values: Floats) -> Bools:
        if math.isnan(self.low):
            return np.isnan(values)
        within = (values >= self.low) & (values <= self.high)
        return within | np.isin(values, self.others) if self.others else within


Rule = dict[int, Span]  # by position


def obeying(rule: Rule, rows: Floats) -> Bools:
    found = np.ones(len(rows), dtype=bool)
    for at, span in rule.items():
        found &= span.holds(rows[:, at])
    return found


class Evidence(NamedTuple):
    """For each of some rules, how many real rows and perturbed ones get the same answer."""

    agreeing: Ints
    rows: Ints
    hits: Ints
    samples: int

    def perturbed_low(self, level: float) -> Floats:
        return _lower_bound(self.hits, self.samples, level)

    def real_low(self, level: float) -> Floats:
        """The perturbed samples count as a few more rows, and never as more than the real ones.

        They show what the real rows can't: whether the model holds all through the rule's range.
        """
        more = np.minimum(self.rows, _PERTURBED_AS_ROWS)
        agreeing = self.agreeing + more * self.hits / self.samples
        return _lower_bound(agreeing, self.rows + more, level)

    def low(self, level: float) -> Floats:
        return np.minimum(self.perturbed_low(level), self.real_low(level))


def _lower_bound(hits: Any, count: Any, level: float) -> Floats:
    """The one-sided Clopper-Pearson lower bound on a share."""
    from scipy.special import betaincinv

    return np.where(hits > 0, betaincinv(np.maximum(hits, 1e-9), count - hits + 1, 1 - level), 0.0)
