"""The edges of each root-to-leaf path, merged by player.

A row satisfies a player at a node if it passes all of that player's edges on the way there.
Nothing else about a row matters to a leaf, which is why groups and encoded columns are exact.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from whyserve.core.arrays import Floats, Ints
from whyserve.structure.additive import Structure
from whyserve.structure.trees import Trees
from whyserve.trees.jit import Indices1, kernel
from whyserve.trees.layout import TreeLayout, layout_of

Axes = list[tuple[int, Floats]]  # raw positions, each with the points that it runs over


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


# No request can do without these. They are about as large as the model and live as long, outside
# the prepared data, from which tables could push them.
_PATHS: WeakKeyDictionary[Trees, LRUCache[bytes, Paths]] = WeakKeyDictionary()
_GROUPINGS_KEPT = 3


def paths_of(structure: Structure, owners: Ints) -> Paths:
    """The paths of a structure's trees. `owners` has the player of each raw position."""
    assert structure.trees is not None
    if (kept := _PATHS.get(structure.trees)) is None:
        kept = _PATHS[structure.trees] = LRUCache(_GROUPINGS_KEPT)
    if (paths := kept.get(key := owners.tobytes())) is None:
        layout, columns = layout_of(structure.trees), owners[structure.encoding.source]
        paths = kept[key] = _trace_paths(layout, columns, int(owners.max()) + 1)
    return paths


def points_table(example: Floats, axes: Axes) -> Floats:
    """Rows in which each axis runs over its points. One table serves all the axes, since each
    encoded column reads one raw column.
    """
    table = np.tile(example, (max(len(points) for _, points in axes), 1))
    for position, points in axes:
        table[:, position] = np.resize(points, len(table))
    return table


def _trace_paths(layout: TreeLayout, player_of_column: Ints, players: int) -> Paths:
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
