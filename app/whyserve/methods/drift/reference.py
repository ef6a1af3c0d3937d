"""The rows that drift is measured from, and how far other rows' columns are from theirs."""

from collections.abc import Iterable

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.pacing import checkpoint
from whyserve.methods.drift.significance import Clustering, Moments, pearson, simes, welch
from whyserve.methods.drift.stability import Stability, design_effect, stability, tallies_of
from whyserve.methods.marginals import Bins, levels
from whyserve.model.method import Scope

# For each batch of rows, their attributions and then their prediction: (rows, outputs, players + 1)
Explained = Iterable[tuple[slice, Floats]]

_DECILES, _FINE_BINS = 10, 20
_RARE = 30  # rows of one level
_CLUSTERS = 1_024  # queries are merged into so many, which bounds the memory and loses little


class RunningMoments:
    """The mean and variance of rows that come a batch at a time."""

    def __init__(self) -> None:
        self.count = 0
        self._first = self._total = self._squares = np.zeros(1)
        self._sums: Floats | None = None  # by cluster, of the rows whose query is known
        self._sizes = np.zeros(_CLUSTERS)

    def add(self, values: Floats, queries: Floats | None = None) -> None:
        if len(values) and not self.count:
            self._first = values[0].copy()  # so that a large mean costs the variance no digits
        values = values - self._first
        self._total = self._total + values.sum(axis=0)
        self._squares, self.count = (
            self._squares + (values**2).sum(axis=0),
            self.count + len(values),
        )
        if queries is not None and (known := ~np.isnan(queries)).any():
            if self._sums is None:
                self._sums = np.zeros((_CLUSTERS, *values.shape[1:]))
            clusters = (queries[known] % _CLUSTERS).astype(np.intp)
            np.add.at(self._sums, clusters, values[known])
            self._sizes += np.bincount(clusters, minlength=_CLUSTERS)

    def result(self) -> Moments:
        mean = self._total / self.count
        variance = np.maximum(self._squares - self._total * mean, 0) / (self.count - 1)
        return Moments(mean + self._first, variance, self.count, self._clustering(variance))

    def _clustering(self, variance: Floats) -> Clustering | None:
        if self._sums is None:
            return None
        rows, count = self._sizes.sum(), np.count_nonzero(self._sizes)
        if count == 1:
            return Clustering(rows, rows)
        # By the jackknife, since one long query may hold much of the rows and pull their mean.
        shares = (self._sizes / rows).reshape(-1, *[1] * variance.ndim)
        pulls = (self._sums - shares * self._sums.sum(axis=0)) / (1 - shares)
        spread = (pulls**2).sum(axis=0) * (count - 1) / count / rows
        effect = np.divide(spread, variance, out=np.ones_like(spread), where=variance > 0)
        return Clustering(effect.clip(1), (self._sizes**2).sum() / rows)


def moments_of(explained: Explained, queries: Floats | None) -> Moments:
    moments = RunningMoments()
    for batch, values in explained:
        moments.add(values, None if queries is None else queries[batch])
    return moments.result()


class Reference:
    """The rows' moments, each column's bins, and the mean attribution in each bin."""

    def __init__(
        self, scope: Scope, rows: Floats, outputs: int, explained: Explained, queries: Floats | None
    ) -> None:
        self._rows, self._queries, self._players = rows, queries, scope.players
        self._discrete = scope.profile.schema.discrete
        self._bins = [
            Bins.of(column, len(rows) if discrete else _DECILES, method="linear")
            for column, discrete in zip(rows.T, self._discrete, strict=True)
        ]
        self._sums = [np.zeros((len(bins.edges) + 2, outputs)) for bins in self._bins]
        self.moments = moments_of(self._summing(explained), queries)
        self.nbytes = rows.nbytes + sum(3 * sums.nbytes + 512 for sums in self._sums)

    def stability(self, rows: Floats, queries: Floats, seed: int) -> list[Stability]:
        """Each player's. A group has that of its column with the largest index."""
        rng, found = np.random.default_rng(seed), []
        for at, bins in enumerate(self._bins):
            checkpoint()
            both = np.concatenate([self._rows[:, at], rows[:, at]])
            labels = levels(both, True, 0) if self._discrete[at] else bins.label(both)
            n, m = len(self._rows), len(rows)
            before, after = map(design_effect, np.split(labels, [n]), (self._queries, queries))
            effect = ((before or after or 1) * m + (after or before or 1) * n) / (n + m)
            found.append(stability(tallies_of(labels, n), rng, effect))
        players = self._players
        return [max(found[at] for at in players.positions(p)) for p in range(len(players))]

    def p_values_of_inputs(self, rows: Floats, player: int) -> Floats:
        """For each output, the p-value of the change in a player's own columns.

        It holds though the model was trained on the reference, since no row's attribution is used.
        """
        checkpoint()
        return simes(np.vstack([self._tests(rows, at) for at in self._players.positions(player)]))

    def _tests(self, rows: Floats, at: int) -> Floats:
        """P-values (tests, outputs): of all the counts, of fixed attributions, and of a size.

        The size is a number's own value, since bins hide how far out it lies; or how common a
        category is in both sets together, which stands in for what the fixed attributions lack.
        """
        both, count = np.concatenate([self._rows[:, at], rows[:, at]]), len(self._rows)
        labels, pooled = self._bins[at].label(both), levels(both, self._discrete[at], _FINE_BINS)
        counts = np.bincount(labels[:count], minlength=len(self._sums[at]))
        if self._discrete[at] or np.isnan(both).all():
            size = np.log(np.bincount(pooled)[pooled])
        else:
            size = np.nan_to_num(both - np.nanmedian(both))
        size = (size - size[0]) / (np.ptp(size) or 1)
        scores = _fixed_attributions(self._sums[at], counts)[labels], size[:, None]
        found = [welch(Moments.of(own[:count]), Moments.of(own[count:]))[1] for own in scores]
        return np.array(np.broadcast_arrays(pearson(tallies_of(pooled, count)), *found))

    def _summing(self, explained: Explained) -> Explained:
        for batch, values in explained:
            for at, player in enumerate(self._players.of_position):
                labels = self._bins[at].label(self._rows[batch, at])
                np.add.at(self._sums[at], labels, values[..., player])
            yield batch, values


def _fixed_attributions(sums: Floats, counts: Ints) -> Floats:
    """Each bin's mean attribution, centred, shape (bins, outputs).

    A model scores a rare level partly by how often it saw it, and new rows hold more of the levels
    that it seldom saw. So what goes with the count is taken out.
    """
    means = sums / counts.clip(1)[:, None] - sums.sum(axis=0) / counts.sum()
    means[counts == 0] = 0
    rare = (counts > 0) & (counts < _RARE)
    terms = counts[rare, None] ** np.array([0.0, -1.0, 0.5])
    means[rare] -= terms @ np.linalg.lstsq(terms, means[rare], rcond=None)[0]
    return means
