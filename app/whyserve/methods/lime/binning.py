"""Split each player's values into bins, and draw values by the bins' frequencies."""

import math
from itertools import pairwise

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.methods.lime.conditions import Wording, all_of
from whyserve.methods.marginals import FEW_VALUES, Bins, is_whole, nearest, row_ids

MISSING = np.inf  # the label of a missing value; canonical values are finite


class ColumnBins:
    """Each category or heavy value is a bin of its own, and the other values are in quartiles."""

    def __init__(self, column: Floats, discrete: bool) -> None:
        self.edges: Floats | None = None  # None where every value is its own bin
        self.whole = is_whole(column[~np.isnan(column)])
        if not discrete:
            bins = Bins.of(column, FEW_VALUES, rest=4, method="lower" if self.whole else "linear")
            self._heavy, self.edges = bins.heavy, bins.edges if len(bins.quantiles) else None

    def label(self, values: Floats) -> Floats:
        labels = values if self.edges is None else np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), MISSING, labels)

    def spread(self, seen: Floats, quantiles: Floats) -> Floats:
        """Quantiles of a normal with the mean and spread of one bin's ascending values, cut off
        at the bin's ends. Whole numbers and dates are moved to values that were seen.
        """
        from scipy.special import ndtr, ndtri

        assert self.edges is not None
        at = int(np.searchsorted(self.edges, seen[0]))
        low = self.edges[at - 1] if at else seen[0]
        high = self.edges[at] if at < len(self.edges) else seen[-1]
        unit = (seen - low) / (high - low)  # squares of raw values could overflow
        mean, deviation = unit.mean(), max(unit.std(), 1e-12)
        first, last = ndtr(-mean / deviation), ndtr((1 - mean) / deviation)
        drawn = (mean + deviation * ndtri(first + quantiles * (last - first))).clip(0, 1)
        values = low + drawn * (high - low)
        return nearest(values, seen) if self.whole else values

    def describe(self, wording: Wording, position: int, value: float) -> str:
        if self.edges is None or np.isnan(value) or value in self._heavy:
            return wording.equal(position)
        at = int(np.searchsorted(self.edges, value))
        low, high = [-np.inf, *self.edges.tolist(), np.inf][at : at + 2]
        if (above := math.nextafter(high, math.inf)) in self._heavy:
            return wording.between(position, low, above, closed=False)
        return wording.between(position, low, high)


class PlayerBins:
    """A group's bin is the combination of its members' bins, and it is drawn as a whole."""

    def __init__(self, population: Floats, positions: Ints, discrete: Bools) -> None:
        self.positions = positions
        values = population[:, positions]
        self._columns = [
            ColumnBins(column, flag)
            for column, flag in zip(values.T, discrete[positions], strict=True)
        ]
        labels = self._label(values)
        bins = row_ids(labels)
        # Rows in order of bin, so that evenly spread points give evenly spread bins.
        self._order = np.lexsort((values[:, 0], bins)).astype(np.int32)
        self._labels = labels[np.unique(bins, return_index=True)[1]]
        self._ends = np.concatenate([[0], np.bincount(bins).cumsum()])
        self.count = len(self._labels)
        self.nbytes = self._order.nbytes + self._labels.nbytes + self._ends.nbytes + 1024

    def find(self, row: Floats) -> tuple[int, float]:
        """The row's bin and its share of the population; (`count`, 0) if it isn't there."""
        same = (self._labels == self._label(row[None, self.positions])).all(axis=1)
        if not same.any():
            return self.count, 0.0
        at = int(same.argmax())
        return at, float((self._ends[at + 1] - self._ends[at]) / self._ends[-1])

    def confine(self, uniform: Floats, at: int, *, inside: bool) -> Floats:
        """Points of the unit interval, squeezed into the part that draws a bin, or the rest."""
        start, stop = self._ends[at : at + 2] / self._ends[-1]
        if inside:
            return start + uniform * (stop - start)
        points = uniform * (1 - (stop - start))
        return np.where(points < start, points, points + (stop - start))

    def describe(self, wording: Wording, row: Floats) -> str:
        members = zip(self._columns, self.positions.tolist(), strict=True)
        return all_of([bins.describe(wording, at, row[at]) for bins, at in members])

    def draw(self, population: Floats, uniform: Floats) -> tuple[Ints, Floats]:
        """The bins and the values, (count, members), at these points of the unit interval."""
        places = uniform * len(self._order)
        ordered = population[np.ix_(self._order, self.positions)]
        bin_of_place = np.repeat(np.arange(self.count), np.diff(self._ends))
        bins, values = bin_of_place[places.astype(np.intp)], ordered[places.astype(np.intp)]
        if len(self._columns) == 1 and self._columns[0].edges is not None:
            for at, (start, stop) in enumerate(pairwise(self._ends)):
                seen = ordered[start:stop, 0]
                if seen[0] < seen[-1]:  # neither the missing values nor a single value
                    inside = np.flatnonzero(bins == at)
                    quantiles = (places[inside] - start) / (stop - start)
                    values[inside, 0] = self._columns[0].spread(seen, quantiles)
        return bins, values

    def _label(self, values: Floats) -> Floats:
        return np.column_stack([bins.label(values[:, at]) for at, bins in enumerate(self._columns)])
