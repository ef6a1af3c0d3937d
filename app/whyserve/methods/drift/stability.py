"""The population stability index: how far a column's distribution is from the reference's."""

from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.model.ranking import numbered

_MOST_BINS = 21  # rarer categories share one more
_SHUFFLES = 199


class Stability(NamedTuple):
    psi: float
    chance: float  # the mean index of unchanged data
    chance_high: float  # which unchanged data passes one time in twenty


def stability(tallies: Ints, rng: np.random.Generator, lump: float = 1) -> Stability:
    """From the reference's counts and the new rows', shape (2, bins), with no empty bin.

    The chance level is about (bins - 1) * (1/n + 1/m), but not where bins hold few rows. So it
    is found by dealing the rows out again at random, a `lump` of them at a time.
    """
    if tallies.shape[1] > _MOST_BINS:  # by both counts, or the reference's would look too high
        ranked = tallies[:, np.argsort(-tallies.sum(axis=0), kind="stable")]
        tallies = np.add.reduceat(ranked, np.arange(_MOST_BINS + 1), axis=1)
    totals, (n, m) = tallies.sum(axis=0), tallies.sum(axis=1)
    lumps = np.maximum(np.round(totals / lump), 1).astype(np.intp)
    drawn = rng.multivariate_hypergeometric(
        lumps, max(round(lumps.sum() * m / (n + m)), 1), _SHUFFLES
    )
    after = np.vstack([tallies[1], drawn * (totals / lumps)])
    # An empty bin has no logarithm.
    expected, found = np.maximum(totals - after, 0.5) / n, np.maximum(after, 0.5) / m
    indices = ((found - expected) * np.log(found / expected)).sum(axis=1)
    dealt = np.sort(indices[1:])
    return Stability(indices[0].item(), dealt.mean().item(), dealt[-(_SHUFFLES + 1) // 20].item())


def design_effect(labels: Ints, queries: Floats | None) -> float | None:
    """How many times as much the bins' counts vary as those of independent rows, on average
    (Rao and Scott, 1981). None where no row's query is known.
    """
    if queries is None or not (known := ~np.isnan(queries)).any():
        return None
    labels, numbers = numbered(labels[known]), numbered(queries[known])
    totals, sizes = np.bincount(labels), np.bincount(numbers)
    if len(totals) == 1 or len(sizes) == 1:
        return float(sizes.mean())
    cells, counts = np.unique(numbers * len(totals) + labels, return_counts=True)
    spread = (counts**2 / totals[cells % len(totals)]).sum() - (sizes**2).sum() / len(labels)
    return max(float(spread) / (len(totals) - 1) * len(sizes) / (len(sizes) - 1), 1.0)


def tallies_of(labels: Ints, reference_rows: int) -> Ints:
    """The counts (2, bins) of the first rows' labels and the others', without empty bins."""
    size = labels.max() + 1
    counts = np.array(
        [np.bincount(own, minlength=size) for own in np.split(labels, [reference_rows])]
    )
    return counts[:, counts.any(axis=0)]
