"""Which trees get tables, and after how many rows they pay."""

from dataclasses import dataclass

import numpy as np

from whyserve.trees.costs import TABLE_BYTES_PER_NODE, build_time, walk_time
from whyserve.trees.forest import Forest
from whyserve.trees.paths import Paths
from whyserve.trees.tables import table_bytes

_MOST_PLAYERS = 12  # a table doubles with each player on a path
_MOST_BYTES = 2**34  # cells are numbered in 32 bits
_NODES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class TablePlan:
    forest: Forest
    with_tables: Forest
    beyond_tables: Forest
    table_bytes: int

    def rows_to_repay(self, background_rows: int | None) -> float:
        """How many rows can be walked in the time of a build."""
        trees, nodes = len(self.with_tables), int(self.with_tables.nodes.sum())
        walk = walk_time(trees, nodes, self.with_tables.most_players, background_rows)
        return build_time(nodes, self.table_bytes, background_rows) / walk


def plan_tables(paths: Paths, forest: Forest, budget: int, interventional: bool) -> TablePlan:
    """Spend the budget on the trees that save the most walking for each byte."""
    sizes = np.full(len(forest), np.inf)
    narrow = forest.distinct <= _MOST_PLAYERS
    part = np.cumsum(forest.nodes) // _NODES_AT_ONCE
    for number in np.unique(part[narrow]):
        some = narrow & (part == number)
        sizes[some] = table_bytes(paths, forest.only(some))
    price = sizes / forest.nodes
    order = np.argsort(price, kind="stable")
    chosen = price <= TABLE_BYTES_PER_NODE[interventional]
    chosen[order] &= np.cumsum(sizes[order]) <= min(budget, _MOST_BYTES)
    return TablePlan(forest, forest.only(chosen), forest.only(~chosen), int(sizes[chosen].sum()))
