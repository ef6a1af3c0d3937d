"""Which values a column can take, for the methods that make up new ones."""

import numpy as np

from whyserve.core.arrays import Floats, Ints

FEW_VALUES = 10


def distinct_values(column: Floats) -> Floats:
    """In ascending order, without the missing value."""
    return np.unique(column[~np.isnan(column)])


def is_whole(values: Floats) -> bool:
    """Counts, ids and dates: a model may have no meaning for what lies between two of them."""
    return bool((values == np.trunc(values)).all())


def nearest(values: Floats, allowed: Floats) -> Floats:
    """Each value moved to the closest of the ascending `allowed`."""
    return allowed[np.searchsorted(allowed[:-1] / 2 + allowed[1:] / 2, values)]


def row_ids(rows: Floats) -> Ints:
    """One number for each distinct canonical row. It doesn't depend on the rows' order."""
    if rows.shape[1] == 1:
        return np.unique(rows[:, 0], return_inverse=True)[1]
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")
    return np.unique(as_bytes[:, 0], return_inverse=True)[1]
