"""The edges of each root-to-leaf path, merged by player.

A row satisfies a player at a node if it passes all of that player's edges on the way there.
Nothing else about a row matters to a leaf, which is why groups and encoded columns are exact.
"""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.trees.jit import Indices1, kernel
from whyserve.trees.layout import TreeLayout


@dataclass(frozen=True, eq=False)
class Paths:
    layout: TreeLayout
    players: int
    player: Indices1  # (edges,)
    previous: Indices1  # (nodes,): the depth of the same player's last edge above; 0 if none
    distinct: Indices1  # (nodes,): how many players the path to the node has
    slot: Indices1  # (nodes,): the place of the edge's player among those, from the root down
    tree_depth: Ints  # (trees,)
    tree_distinct: Ints  # (trees,): the most players on any one path


def trace_paths(layout: TreeLayout, player_of_column: Ints, players: int) -> Paths:
    player = player_of_column[layout.conditions.feature].astype(np.uint32).repeat(2)
    previous, distinct, slot = np.zeros((3, len(layout.depth)), dtype=np.uint32)
    path = np.empty(layout.depth.max(initial=0) + 1, dtype=np.uint32)
    _trace(layout.depth, layout.edge, player, path, previous, distinct, slot)
    deepest, most = (
        np.maximum.reduceat(each, layout.roots).astype(np.intp) for each in (layout.depth, distinct)
    )
    return Paths(layout, players, player, previous, distinct, slot, deepest, most)


@kernel
def _trace(
    depth: Indices1,
    edge: Indices1,
    player: Indices1,
    path: Indices1,
    previous: Indices1,
    distinct: Indices1,
    slot: Indices1,
) -> None:
    for node in range(len(depth)):
        level = depth[node]
        path[level] = node
        if level:
            above = level - 1
            while above and player[edge[path[above]]] != player[edge[node]]:
                above -= 1
            previous[node] = above
            distinct[node] = distinct[path[level - 1]] + (above == 0)
            slot[node] = slot[path[above]] if above else distinct[node] - 1
