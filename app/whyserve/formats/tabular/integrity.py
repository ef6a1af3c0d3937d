"""Libraries follow a model's indices without bounds checks, so a file's are checked first."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Ints

MAX_SCORES = 100_000


def ensure(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(f"the model is damaged: {otherwise}")


def within(values: Any, low: int, stop: int | Ints) -> bool:
    values = np.asarray(values)
    return bool(((values >= low) & (values < stop)).all())


def is_partition(ends: Any, total: int) -> bool:
    """Whether these are the boundaries of consecutive parts of `total` items."""
    return len(ends) > 0 and ends[0] == 0 and ends[-1] == total and (np.diff(ends) >= 0).all()


def check_splits(left: Ints, right: Ints, feature: Ints, node_count: int, width: int) -> None:
    """One tree's splits. If the root has no parent and no node has two, every walk ends."""
    children = np.concatenate([left, right])
    ensure(node_count > 0 and within(children, 1, node_count), "a split leads outside its tree")
    ensure(len(np.unique(children)) == len(children), "a tree has a loop")
    ensure(within(feature, 0, width), "a split is on a column that the model doesn't have")
