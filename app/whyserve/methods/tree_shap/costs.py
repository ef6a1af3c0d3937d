"""Rough times in nanoseconds. They size chunks of work and choose between two exact paths.

`background_rows` is None for the path-dependent variant.
"""

import math

# By whether the variant is interventional. The other one walks so quickly that only small
# tables beat it. The shares of the model's budget leave room for what other methods prepare.
TABLE_BYTES_PER_NODE = {True: 16_384, False: 1024}
BUDGET_SHARE = {True: 0.6, False: 0.2}


def walk_time(trees: int, nodes: int, players: int, background_rows: int | None) -> float:
    """For one row, where a path has up to `players` players."""
    if background_rows is None:
        return 2.0 * nodes * math.ceil(players / 16)
    return 0.3 * nodes * background_rows + 10 * nodes


def build_time(nodes: int, table_bytes: int, background_rows: int | None) -> float:
    return 3.0 * table_bytes + nodes * (background_rows or 0)
