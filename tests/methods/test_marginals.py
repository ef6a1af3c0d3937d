"""The grid and bins that effects, LIME, anchors and drift share."""

import numpy as np
import pytest

from whyserve.methods.marginals import Bins


@pytest.mark.parametrize("seed", range(40))
def test_heavy_values_are_alone_and_no_other_bin_is_crowded(seed):
    rng = np.random.default_rng(seed)
    count, column = rng.integers(2, 25), rng.normal(size=rng.integers(1, 3_000)).round(seed % 4)
    for marker in rng.choice([0, 999, -1, np.nan], rng.integers(4)):
        column[rng.random(len(column)) < rng.random()] = marker
    bins, present = Bins.of(column, count), column[~np.isnan(column)]
    distinct = np.unique(present)
    assert set(distinct[:1]) | set(distinct[-1:]) <= set(bins.points) <= set(distinct)
    assert min(len(distinct), count) <= len(bins.points) <= count + 1
    for value in bins.heavy:
        assert (present[bins.label(present) == bins.label(value)] == value).all()
    if len(rest := present[~np.isin(present, bins.heavy)]):
        assert np.bincount(bins.label(rest)).max() <= 2 * len(rest) / (len(bins.quantiles) - 1)


def test_a_value_that_is_heavy_only_among_the_rest_is_found_too():
    column = np.concatenate([np.zeros(9_600), np.full(200, 999), np.arange(1, 201)])
    bins = Bins.of(column, 6)
    assert bins.heavy.tolist() == [0, 999]
    assert bins.points.tolist() == [0, 1, 50, 100, 150, 200, 999]
