"""Rough times in nanoseconds. They size chunks of work and choose between two exact paths.

`background_rows` is None for the path-dependent variant.
"""

import math

from whyserve.model.verified import DEFAULT_PREPARED_BYTES
from whyserve.structure.trees import TreeSize

# By whether the variant is interventional. The other one walks so quickly that only small
# tables beat it. The shares of the model's budget leave room for what other methods prepare.
TABLE_BYTES_PER_NODE = {True: 16_384, False: 1024}
BUDGET_SHARE = {True: 0.6, False: 0.2}

_PREDICTION_TIME_PER_SPLIT = 4.0


def walk_time(trees: int, nodes: int, players: int, background_rows: int | None) -> float:
    """The time to walk the trees for one row, where a path has up to `players` players."""
    if background_rows is None:
        return 2.5 * nodes * math.ceil(players / 16)
    # The larger a tree, the more of it is out of reach of every mix of two rows.
    return 0.3 * trees * (nodes / trees) ** 0.87 * (background_rows + 10)


def build_time(nodes: int, table_bytes: int, background_rows: int | None) -> float:
    return 3.0 * table_bytes + nodes * (background_rows or 0)


def predictions_per_row(size: TreeSize, players: int, background_rows: int | None) -> float:
    """The time to explain a row in a batch, over the time to predict it."""
    nodes, interventional = 2 * size.leaves, background_rows is not None
    # A path may meet a player twice, so this overstates the tables of deep trees.
    on_a_path = min(size.mean_depth, players, 64)
    price = 8 + 1.6 * on_a_path * 2**on_a_path
    tabled = min(1.0, BUDGET_SHARE[interventional] * DEFAULT_PREPARED_BYTES / (price * nodes))
    if price > TABLE_BYTES_PER_NODE[interventional]:
        tabled = 0.0
    walk = walk_time(size.trees, nodes, min(size.depth, players), background_rows)
    time = tabled * nodes + (1 - tabled) * walk
    return 1 + time / (_PREDICTION_TIME_PER_SPLIT * size.trees * max(size.mean_depth, 1))


def mixed_predictions_per_row(size: TreeSize, background_rows: int) -> float:
    """`predictions_per_row` over columns that mix, which have no tables and a slower walk."""
    time = 3 * walk_time(size.trees, 2 * size.leaves, size.depth, background_rows)
    return time / (_PREDICTION_TIME_PER_SPLIT * size.trees * max(size.mean_depth, 1))
