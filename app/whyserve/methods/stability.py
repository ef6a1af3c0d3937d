"""The population stability index: how far a column's distribution is from the stored sample's."""

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.model.method import Context

_BINS = 10
_MOST_CATEGORIES = 20  # the rarer ones share a bin


def population_stability(context: Context, rows: Floats) -> list[float]:
    """Each player's index for `rows` (rows, width). A group has the largest of its columns'."""
    discrete, players = context.profile.schema.discrete, context.players
    each = [_index(context.sample[:, at], rows[:, at], discrete[at]) for at in range(rows.shape[1])]
    return [max(each[at] for at in players.positions(player)) for player in range(len(players))]


def _index(before: Floats, after: Floats, discrete: bool) -> float:
    present = before[~np.isnan(before)]
    values, counts = np.unique(present, return_counts=True)
    by_value = discrete or len(values) <= 2
    if by_value:
        marks = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]])
    else:
        marks = np.unique(np.quantile(present, np.arange(1, _BINS) / _BINS))

    def bins(column: Floats) -> Ints:
        found = np.searchsorted(marks, column)
        if by_value:
            found[~np.isin(column, marks)] = len(marks)
        return np.where(np.isnan(column), len(marks) + 1, found)

    tallies = np.array([np.bincount(bins(c), minlength=len(marks) + 2) for c in (before, after)])
    tallies = np.maximum(tallies[:, tallies.any(axis=0)], 0.5)  # an empty bin has no logarithm
    expected, found = tallies / [[len(before)], [len(after)]]
    return float(((found - expected) * np.log(found / expected)).sum())
