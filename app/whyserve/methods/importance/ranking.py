"""Metrics of the order in which scores put each query's rows.

Rows with equal scores may come in any order, so a metric is its mean over all of those orders
(McSherry and Najork, 2008). It then can't depend on the order in which the rows were given.
"""

from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.model.ranking import Ranking, numbered

RANKING_METRICS = ("ndcg", "map", "mrr")


class _Order(NamedTuple):
    """The rows by group, and then by falling score. A tie is a run of equal scores in a group."""

    rows: Ints
    rank: Ints  # in its group, from 0
    tie: Ints  # the number of its tie
    offset: Ints  # in its tie, from 0
    tied: Ints  # the size of its tie

    @classmethod
    def of(cls, groups: Ints, scores: Floats) -> "_Order":
        rows, places = np.lexsort((-scores, groups)), np.arange(len(groups))
        groups, scores = groups[rows], scores[rows]
        starts_group = np.r_[True, groups[1:] != groups[:-1]]
        starts_tie = starts_group | np.r_[True, scores[1:] != scores[:-1]]
        rank, offset = (
            places - np.maximum.accumulate(places * starts) for starts in (starts_group, starts_tie)
        )
        tie = starts_tie.cumsum() - 1
        return cls(rows, rank, tie, offset, np.bincount(tie)[tie])

    def in_tie(self, values: Any) -> Floats:
        """For each place, the sum of its tie's values."""
        return np.asarray(np.bincount(self.tie, values[self.rows])[self.tie], np.float64)

    def above_tie(self, values: Any) -> Floats:
        """For each place, the sum of the values that its group has before its tie."""
        before, places = np.r_[0, values[self.rows].cumsum()], np.arange(len(self.rows))
        return np.asarray(before[places - self.offset] - before[places - self.rank])


class GradedQueries:
    """Rows with their queries and relevance grades, which can judge any scores of those rows.

    A query whose rows all have one grade is left out, since every order of it is as good.
    """

    def __init__(self, ranking: Ranking, queries: Any, grades: Floats) -> None:
        numbers = numbered(queries)
        self._given = int(numbers.max(initial=-1)) + 1
        best = np.zeros(self._given)
        np.maximum.at(best, numbers, grades)
        is_varied = np.bincount(numbers, grades < best[numbers], self._given) > 0
        self._ranking, self.count = ranking, int(is_varied.sum())
        self._rows = np.flatnonzero(is_varied[numbers])
        self._queries, self._grades = numbered(numbers[self._rows]), grades[self._rows]
        self._by_place = np.sort(self._queries)
        # Each query's gains are scaled by its best, which keeps 2^grade finite.
        best = best[numbers[self._rows]]
        self._gains = self._grades / best
        if ranking.gain == "exponential":
            self._gains = np.exp2(self._grades - best) - np.exp2(-best)
        self._is_relevant = self._grades >= (ranking.relevant or np.nextafter(0, 1))
        self._relevant = np.bincount(self._queries, self._is_relevant)
        self._ideal = self._dcg(_Order.of(self._queries, self._grades)) if self.count else None

    def require(self, metric: str = "ndcg") -> None:
        """Refuse rows among which the metric has no query to judge."""
        if not self.count:
            raise InvalidInput.at(
                ["labels"],
                "no query has rows of different grades, so there is no order to judge. Give whole "
                "queries, with a 0 for each row that wasn't relevant",
            )
        if metric in ("map", "mrr") and not self._relevant.any():
            message = f"none reaches {self._ranking.relevant:g}, the registered `ranking.relevant`"
            raise InvalidInput.at(["labels"], message)

    def details(self) -> dict[str, Any]:
        return {"queries": self.count, "ranking": self._ranking.model_dump()}

    def warnings(self) -> list[str]:
        warning = (
            f"In {self._given - self.count:,} of the {self._given:,} queries all the rows have the "
            "same grade, so every order is as good. The figures are of the others."
        )
        return [warning] * (self.count < self._given)

    def measured(self, metric: str, scores: Floats) -> Floats:
        """One of `RANKING_METRICS` for each query. `map` and `mrr` need a relevant row there."""
        if self._ideal is None:
            return np.empty(0)
        order = _Order.of(self._queries, scores[self._rows])
        if metric == "ndcg":
            return np.minimum(self._dcg(order) / self._ideal, 1)
        hits, earlier = order.in_tie(self._is_relevant), order.above_tie(self._is_relevant)
        if metric == "map":  # how likely a place is to hold a hit, times the hits up to it then
            so_far = earlier + 1 + order.offset * (hits - 1) / np.maximum(order.tied - 1, 1)
            terms = hits / order.tied * so_far
            most = np.minimum(self._relevant, self._ranking.k or np.inf)
        else:
            terms = (earlier == 0) * _chance_of_first_hit(order.tied, hits, order.offset)
            most = np.minimum(self._relevant, 1)
        sums = self._summed(order, terms / (order.rank + 1))
        return np.minimum(sums[most > 0] / most[most > 0], 1)

    def auc(self, scores: Floats) -> Floats:
        """For each query, the share of its pairs of unequal grades that the scores put in order."""
        levels = np.unique(self._grades, return_inverse=True)[1]
        wins, pairs = np.zeros((2, self.count))
        # Two levels first differ in one bit, so each bit is a plain AUC within the higher bits.
        for bit in range(int(levels.max()).bit_length()):
            groups = numbered(self._queries * len(levels) + (levels >> (bit + 1)))
            is_low, order = (levels >> bit) % 2 == 0, _Order.of(groups, -scores[self._rows])
            beaten = order.above_tie(is_low) + order.in_tie(is_low) / 2
            wins += np.bincount(self._queries[order.rows], beaten * ~is_low[order.rows])
            pairs += np.bincount(self._queries, np.bincount(groups, is_low)[groups] * ~is_low)
        return np.asarray(wins / pairs)

    def _dcg(self, order: _Order) -> Floats:
        return self._summed(order, order.in_tie(self._gains) / order.tied / np.log2(order.rank + 2))

    def _summed(self, order: _Order, terms: Floats) -> Floats:
        """Over each query's first k places."""
        counted = terms * (order.rank < (self._ranking.k or np.inf))
        return np.asarray(np.bincount(self._by_place, counted), np.float64)


def _chance_of_first_hit(tied: Ints, hits: Floats, offset: Ints) -> Floats:
    """That a tie's first hit is at this offset: C(later places, hits - 1) / C(tied, hits)."""
    from scipy.special import gammaln

    chances, is_possible = np.zeros(len(tied)), (hits > 0) & (offset <= tied - hits)
    n, r, at = tied[is_possible], hits[is_possible], offset[is_possible]
    misses = gammaln(n - r + 1) - gammaln(n - r + 1 - at) + gammaln(n - at) - gammaln(n)
    chances[is_possible] = r / n * np.exp(misses)
    return chances
