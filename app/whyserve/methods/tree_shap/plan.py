"""Which trees get tables, and after how many rows they pay."""

from dataclasses import dataclass

import numpy as np

from whyserve.methods.tree_shap.forest import Forest
from whyserve.methods.tree_shap.paths import Paths
from whyserve.methods.tree_shap.tables import table_bytes

# A table doubles with each player on a path. Past these it takes too long to fill.
_MOST_PLAYERS = 12
_MOST_BYTES_PER_NODE = 16_384
_MOST_BYTES = 2**34  # cells are numbered in 32 bits


@dataclass(frozen=True, eq=False)
class Plan:
    forest: Forest
    with_tables: Forest
    beyond_tables: Forest
    table_bytes: int

    @property
    def nbytes(self) -> int:
        return 2 * self.forest.nbytes

    def rows_to_repay(self, background_rows: int | None) -> float:
        """How many rows can be walked in the time of a build. The figures are nanoseconds."""
        nodes = self.with_tables.nodes.sum()
        if background_rows is None:
            return 4 * self.table_bytes / (30 * nodes)
        return (2 * self.table_bytes + nodes * background_rows) / (
            0.3 * nodes * background_rows + 10 * nodes
        )


def plan_tables(paths: Paths, forest: Forest, budget: int) -> Plan:
    """Spend the budget on the trees that save the most walking for each byte."""
    sizes = np.full(len(forest), np.inf)
    narrow = forest.distinct <= _MOST_PLAYERS
    if narrow.any():
        sizes[narrow] = table_bytes(paths, forest.only(narrow))
    price = sizes / forest.nodes
    order = np.argsort(price, kind="stable")
    chosen = price <= _MOST_BYTES_PER_NODE
    chosen[order] &= np.cumsum(sizes[order]) <= min(budget, _MOST_BYTES)
    return Plan(forest, forest.only(chosen), forest.only(~chosen), int(sizes[chosen].sum()))
