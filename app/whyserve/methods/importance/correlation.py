"""Find columns that carry the same information, and so hide each other's importance."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.heavy import pd
from whyserve.methods.marginals import row_ids
from whyserve.model.method import Context

STRONG = 0.85
FEWEST_ROWS = 30  # below this, chance alone gives strong correlations
MOST_ROWS = 1000
MOST_CATEGORICAL = 100  # their pairs are compared one by one
GROUPS_SHOWN = 5


def correlated_groups(context: Context, rows: Floats) -> list[list[str]]:
    """Sets of columns, made of whole players, that strong correlations link together."""
    schema, players = context.profile.schema, context.players
    rows = rows if len(rows) >= FEWEST_ROWS else context.sample
    if len(rows) < FEWEST_ROWS or schema.tensor_shape:
        return []
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    group = np.arange(len(players))
    for linked in (*_ranked_alike(rows, schema.discrete), *_split_alike(rows, schema.discrete)):
        merged = group[players.of_position[linked]]
        group[np.isin(group, merged)] = merged.min()
    return [
        [schema.names[at] for at in np.flatnonzero(group[players.of_position] == number)]
        for number in np.flatnonzero(np.bincount(group) > 1)
    ]


def correlation_warnings(groups: list[list[str]]) -> list[str]:
    if not groups:
        return []
    named = {f"{columns[0]} group": columns for columns in groups[:GROUPS_SHOWN]}
    warning = (
        "Strongly correlated columns can hide each other's importance. Measure each set as one: "
        f'"groups": {json.dumps(named, ensure_ascii=False)}'
    )
    return [warning]


def _ranked_alike(rows: Floats, discrete: Bools) -> Iterator[Ints]:
    """Positions linked by Spearman's correlation. A category of two values has an order too."""
    table = pd.DataFrame(rows)
    ordered = np.flatnonzero(
        [not flag or table[at].nunique() == 2 for at, flag in enumerate(discrete)]
    )
    ranks = table[ordered].rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    present = ranks.notna().to_numpy(dtype=np.float64)
    squares = centred**2
    for batch in batches(len(ordered), len(ordered)):
        # Over the rows where both columns have a value.
        spread = (squares[:, batch].T @ present) * (present[:, batch].T @ squares)
        strong = np.abs(centred[:, batch].T @ centred) > STRONG * np.sqrt(spread)
        strong &= present[:, batch].T @ present >= FEWEST_ROWS
        yield from (ordered[links] for links in strong if links.sum() > 1)


def _split_alike(rows: Floats, discrete: Bools) -> Iterator[Ints]:
    """Pairs of categorical positions linked by Cramér's V: each tells the other."""
    codes = {at: row_ids(rows[:, [at]]) for at in np.flatnonzero(discrete)[:MOST_CATEGORICAL]}
    counts = {at: np.bincount(ids) for at, ids in codes.items()}
    # Ids, with a value for nearly every row, would seem to tell any other column.
    usable = [at for at in codes if 1 < len(counts[at]) <= len(rows) / 5]
    for a, b in combinations(usable, 2):
        shape = len(counts[a]), len(counts[b])
        table = np.bincount(codes[a] * shape[1] + codes[b], minlength=shape[0] * shape[1])
        phi_squared = (table**2 / np.outer(counts[a], counts[b]).ravel()).sum() - 1
        if phi_squared > STRONG**2 * (max(shape) - 1):
            yield np.array([a, b])
