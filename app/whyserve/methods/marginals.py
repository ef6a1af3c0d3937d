"""Which values a column can take, and its grid and bins."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.cached import cached_property

FEW_VALUES = 10


@dataclass(frozen=True, eq=False)
class Bins:
    """A quantity's heavy values, each with a point or bin of its own, and quantiles of the rest.

    Plain quantiles collapse on a column that is mostly zero, mostly a marker, or capped.
    """

    heavy: Floats  # ascending
    quantiles: Floats  # ascending, from the least of the rest to the greatest; or none

    @classmethod
    def of(
        cls,
        column: Floats,
        count: int,
        *,
        rest: int | None = None,
        method: Literal["inverted_cdf", "lower", "linear"] = "inverted_cdf",
    ) -> Bins:
        """Share `count` bins among a column's values. One that would fill a bin is heavy.

        The other values get the bins that are left, or `rest` of them. `method` is numpy's.
        """
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) <= count:
            return cls(values, values[:0])
        commonest = np.argsort(-counts, kind="stable")[:count]
        rows_left = counts.sum() - counts[commonest].cumsum() + counts[commonest]
        fills = counts[commonest] * np.arange(count, 0, -1) >= rows_left
        heavy = np.sort(commonest[: fills.argmin()])
        counts[heavy] = 0
        shares = np.linspace(0, 1, (rest or count - len(heavy)) + 1)
        return cls(values[heavy], np.quantile(values.repeat(counts), shares, method=method))

    @property
    def points(self) -> Floats:
        """A grid of at most one more point than there are bins, in ascending order."""
        return np.union1d(self.heavy, self.quantiles)

    @cached_property
    def edges(self) -> Floats:
        """A bin is above one edge and up to the next."""
        below = np.nextafter(self.heavy, -np.inf)
        return np.unique(np.concatenate([self.quantiles[1:-1], self.heavy, below]))

    def label(self, values: Floats) -> Ints:
        """Each value's bin. The last, `len(edges) + 1`, is for a missing value."""
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))


def distinct_values(column: Floats) -> Floats:
    """In ascending order, without the missing value."""
    return np.unique(column[~np.isnan(column)])


def is_whole(values: Floats) -> bool:
    """Counts, ids and dates: a model may have no meaning for what lies between two of them."""
    return bool((values == np.trunc(values)).all())


def nearest(values: Floats, allowed: Floats) -> Floats:
    """Each value moved to the closest of the ascending `allowed`."""
    return allowed[np.searchsorted(allowed[:-1] / 2 + allowed[1:] / 2, values)]


def levels(column: Floats, discrete: bool, count: int) -> Ints:
    """Each value's category, or its place among `count` bins. Missing is a level of its own."""
    if discrete:
        return row_ids(column[:, None])
    return Bins.of(column, count, method="linear").label(column)


def row_ids(rows: Floats) -> Ints:
    """One number for each distinct canonical row. It doesn't depend on the rows' order."""
    if rows.shape[1] == 1:
        return np.unique(rows[:, 0], return_inverse=True)[1]
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    return np.unique(as_bytes[:, 0], return_inverse=True)[1]
