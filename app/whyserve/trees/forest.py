"""The trees that add up to one score: the unit that every kernel works on."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.cached import cached_property
from whyserve.structure.trees import Trees
from whyserve.trees.paths import Paths


@dataclass(frozen=True, eq=False)
class Forest:
    roots: Ints  # (trees,): nodes of the layout
    column: Ints  # (trees,): which of the layout's value columns each tree adds
    nodes: Ints  # (trees,)
    depth: Ints  # (trees,)
    distinct: Ints  # (trees,): the most players on any one path

    @cached_property
    def levels(self) -> int:
        return int(self.depth.max()) + 1

    @cached_property
    def most_players(self) -> int:
        return int(self.distinct.max())

    def __len__(self) -> int:
        return len(self.roots)

    def only(self, which: Bools) -> "Forest":
        parts = self.roots, self.column, self.nodes, self.depth, self.distinct
        return Forest(*(part[which] for part in parts))


def forest_of(trees: Trees, paths: Paths, score: int) -> Forest:
    """The trees that add to one score. One with no split moves only the base, and is left out."""
    layout, chosen = paths.layout, trees.adding_to(score)
    roots = layout.roots[chosen]
    forest = Forest(
        roots,
        score - trees.first_score[chosen].astype(np.int64),
        layout.end[roots] - roots,
        paths.tree_depth[chosen],
        paths.tree_distinct[chosen],
    )
    return forest.only(forest.nodes > 1)


@lru_cache(maxsize=8)
def shapley_weights(players: int) -> Floats:
    """[a, c] is a! c! / (a + c + 1)!, as a running product, which can't overflow."""
    a, c = np.ogrid[: players + 1, : players + 1]
    return np.cumprod(np.maximum(c, 1) / (a + c + 1), axis=1)
