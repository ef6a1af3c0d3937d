"""The values that stand in for a player's own."""

from typing import Literal

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.methods.marginals import FEW_VALUES, distinct_values, is_whole, nearest
from whyserve.model.method import Context

Replace = Literal["shuffle", "zero", "random"]

RANDOM_ROWS = 2048
RANDOM_CELLS = 2**21
NAMES_SHOWN = 10


def donor_rows(context: Context, replace: Replace, rows: Floats) -> tuple[Floats, list[str]]:
    """Rows to take replacements from, and any warnings."""
    if replace == "zero":
        return _zeros(context)
    if replace == "random":
        return _random_rows(context), []
    if len(rows) < 2:
        raise InvalidInput.at(
            ["instances"], "one row can't be shuffled; post more, or none to use the stored sample"
        )
    return rows, []


def _zeros(context: Context) -> tuple[Floats, list[str]]:
    schema = context.profile.schema
    row, without_zero = np.zeros(schema.width), []
    for position, column in enumerate(schema.columns):
        if column.kind in ("text", "datetime") or 0 not in (column.categories or [0]):
            values, counts = np.unique(context.sample[:, position], return_counts=True)
            middle = np.searchsorted(counts.cumsum(), counts[~np.isnan(values)].sum() / 2)
            row[position] = values[counts.argmax() if column.discrete else middle]
            without_zero.append(repr(column.name))
    more = len(without_zero) - NAMES_SHOWN
    warning = (
        "Columns with no zero were set to their commonest category or median date: "
        f"{', '.join(without_zero[:NAMES_SHOWN])}{f' and {more} more' if more > 0 else ''}."
    )
    return row[None], [warning] * bool(without_zero)


def _random_rows(context: Context) -> Floats:
    """Each column evenly spread over its range or categories in the stored sample."""
    schema, rng = context.profile.schema, np.random.default_rng(context.seed)
    count = max(2, min(RANDOM_ROWS, RANDOM_CELLS // schema.width))
    rows = np.full((count, schema.width), np.nan)
    for position, column in enumerate(context.sample.T):
        seen = distinct_values(column)
        shares = (rng.permutation(count) + rng.random(count)) / count
        if len(seen) > FEW_VALUES and not schema.discrete[position]:
            values = seen[0] * (1 - shares) + seen[-1] * shares
            rows[:, position] = nearest(values, seen) if is_whole(seen) else values
        elif len(seen):
            rows[:, position] = seen[(shares * len(seen)).astype(np.intp)]
    return rows
