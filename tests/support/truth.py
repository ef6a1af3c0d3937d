"""Shapley values straight from their definition. It shares no code with the product."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def brute_force_shapley(predict, row, background, groups=None):
    """Shape (players,), or (players, outputs) if `predict` gives several.

    With a DataFrame as background, `row` is a one-row DataFrame and `groups` maps names to
    columns. With an array, `row` is 1-D and `groups` maps names to positions. Players are in
    column order, with a group in the place of its first column.
    """
    is_frame = isinstance(background, pd.DataFrame)
    columns = list(background.columns) if is_frame else list(range(np.shape(background)[1]))
    group_of = {c: tuple(members) for members in (groups or {}).values() for c in members}
    players = list(dict.fromkeys(group_of.get(c, (c,)) for c in columns))
    count, size = len(players), len(background)
    coalitions = [s for k in range(count + 1) for s in combinations(range(count), k)]
    kept = np.array([[any(c in players[p] for p in s) for c in columns] for s in coalitions])
    # The row sits after the background, so each cell of a mix is one index into a column.
    picks = np.where(kept[:, None, :], size, np.arange(size)[:, None]).reshape(-1, len(columns))
    if is_frame:
        both = pd.concat([background, row[columns]], ignore_index=True)
        mixed = pd.DataFrame(
            {c: both[c].iloc[picks[:, j]].reset_index(drop=True) for j, c in enumerate(columns)}
        )
    else:
        mixed = np.take_along_axis(np.vstack([background, row]), picks, axis=0)
    scores = np.asarray(predict(mixed), dtype=float)
    means = scores.reshape(len(coalitions), size, *scores.shape[1:]).mean(axis=1)
    value = dict(zip(coalitions, means, strict=True))
    shapley = np.zeros((count, *scores.shape[1:]))
    for coalition in coalitions[:-1]:
        weight = (
            factorial(len(coalition)) * factorial(count - len(coalition) - 1) / factorial(count)
        )
        for player in set(range(count)) - set(coalition):
            joined = tuple(sorted((*coalition, player)))
            shapley[player] += weight * (value[joined] - value[coalition])
    return shapley


def shapley_values(worth, count):
    """Of a game that scores rows of switches."""
    return brute_force_shapley(worth, np.ones(count, bool), np.zeros((1, count), bool))
