"""A model as margins that are sums of trees and weights, and a bend for each of its units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.units import Units
from whyserve.structure.linear import Linear
from whyserve.structure.links import BOTH_MARGINS, Affine, Bend, chain
from whyserve.structure.trees import LEAF, Trees


@dataclass(frozen=True, eq=False)
class Bent:
    """The outputs of `trees` and `linear` are the margins, whatever their own `units` say."""

    trees: Trees | None
    linear: Linear | None
    bends: dict[Units, Bend]

    @property
    def parts(self) -> list[Trees | Linear]:
        return [part for part in (self.trees, self.linear) if part is not None]

    @property
    def base(self) -> Floats:
        """Each margin before any leaf or column has added to it."""
        starts = (part.base if isinstance(part, Trees) else part.intercept for part in self.parts)
        return np.sum(list(starts), axis=0)

    @property
    def tolerance(self) -> float:
        return max(part.tolerance for part in self.parts)

    def margins(self, encoded: Floats) -> Floats:
        """A plain walk, independent of the kernels. Shape (rows, margins)."""
        return np.sum([part.predict(encoded, "margin") for part in self.parts], axis=0)

    def predict(self, encoded: Floats, units: Units) -> Floats:
        return self.bends[units](self.margins(encoded))

    @property
    def units(self) -> tuple[Units, ...]:
        return tuple(self.bends)

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        return self.parts[0].probes(encoded, rng)

    def straightened(self, units: Units) -> tuple[Trees | None, Linear | None]:
        """Trees and weights that together add up to the outputs, where the bend is affine."""
        bend, trees, linear = self.bends[units], None, None
        assert isinstance(bend, Affine)
        if self.linear is not None:
            intercept = self.linear.intercept @ bend.matrix + (0 if self.trees else bend.offset)
            linear = Linear(self.linear.weights @ bend.matrix, intercept, (units,), self.tolerance)
        if self.trees is not None:
            whole = np.vstack([bend.matrix, bend.offset])
            mirrored = whole.shape[1] == 2 and np.array_equal(whole[:, 0], -whole[:, 1])
            trees = merge_trees([(self.trees, 0, bend.matrix[:, mirrored:])])
            to_outputs = BOTH_MARGINS.matrix if mirrored else trees.to_outputs
            base = trees.base + bend.offset[mirrored:]
            trees = replace(trees, base=base, to_outputs=to_outputs, units=(units,))
        return trees, linear


def merge_bents(bents: Sequence[Bent], columns: Ints) -> tuple[Bent, list[dict[Units, Bend]]]:
    """All their margins side by side, as yet with no bend; and each one's bends from those.

    Each reads the columns from its own entry of `columns` up to the next.
    """
    margins = np.cumsum([0, *(len(bent.base) for bent in bents)])
    forests, members = [], []
    weights, intercept = np.zeros((columns[-1], margins[-1])), np.zeros(margins[-1])
    for at, bent in enumerate(bents):
        own = slice(*margins[at : at + 2])
        taking = Affine.taking(own, margins[-1])
        members.append({units: chain(taking, bend) for units, bend in bent.bends.items()})
        if bent.trees is not None:
            forests.append((bent.trees, int(columns[at]), taking.matrix.T))
        if bent.linear is not None:
            weights[columns[at] : columns[at + 1], own] = bent.linear.weights
            intercept[own] = bent.linear.intercept
    tolerances = [bent.linear.tolerance for bent in bents if bent.linear is not None]
    linear = Linear(weights, intercept, ("margin",), max(tolerances)) if tolerances else None
    return Bent(merge_trees(forests) if forests else None, linear, {}), members


def merge_trees(parts: Sequence[tuple[Trees, int, Floats]]) -> Trees:
    """One ensemble from several. Each comes with the place of its first column among all the
    columns, and the matrix that turns its scores into the merged ones.
    """
    forests, scores = [trees for trees, _, _ in parts], parts[0][2].shape[1]
    width = max(
        _span(matrix[first : first + trees.value.shape[1]])[1]
        for trees, _, matrix in parts
        for first in np.unique(trees.first_score)
    )
    values, firsts = zip(*(_mapped(t, matrix, width) for t, _, matrix in parts), strict=True)
    starts = np.cumsum([0, *(len(trees.left) for trees in forests)])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(trees, name) for trees in forests])

    def nodes(name: str) -> Ints:
        own = zip((getattr(trees, name) for trees in forests), starts, strict=False)
        return np.concatenate([np.where(ids == LEAF, LEAF, ids + start) for ids, start in own])

    exception_counts = np.concatenate([[0], *(np.diff(t.exception_starts) for t in forests)])
    return Trees(
        roots=nodes("roots"),
        left=nodes("left"),
        right=nodes("right"),
        feature=np.concatenate([trees.feature + column for trees, column, _ in parts]),
        threshold=joined("threshold"),
        missing_left=joined("missing_left"),
        exception_starts=np.cumsum(exception_counts),
        exceptions=joined("exceptions"),
        cover=joined("cover"),
        gain=joined("gain"),
        value=np.concatenate(values),
        first_score=np.concatenate(firsts),
        base=np.sum([trees.base @ matrix for trees, _, matrix in parts], axis=0),
        to_outputs=np.eye(scores),
        units=("margin",),
        tolerance=max(trees.tolerance for trees in forests),
    )


def _span(block: Floats) -> tuple[int, int]:
    """The first column that isn't all zeros, and how many there are from it to the last."""
    used = np.flatnonzero(block.any(axis=0))
    return (int(used[0]), int(used[-1] - used[0]) + 1) if len(used) else (0, 1)


def _mapped(trees: Trees, matrix: Floats, width: int) -> tuple[Floats, Ints]:
    """Each node's `width` values in the new scores, and each tree's first score among those."""
    first_of_node = np.zeros(len(trees.left), np.intp)
    first_of_node[trees.roots] = trees.first_score
    for splits in trees.splits_by_depth(trees.roots):
        for children in (trees.left[splits], trees.right[splits]):
            first_of_node[children] = first_of_node[splits]
    values, firsts = np.zeros((len(trees.left), width)), np.empty_like(trees.first_score)
    for first in np.unique(trees.first_score):
        block, own = matrix[first : first + trees.value.shape[1]], first_of_node == first
        start = min(_span(block)[0], matrix.shape[1] - width)
        values[own] = trees.value[own] @ block[:, start : start + width]
        firsts[trees.first_score == first] = start
    return values, firsts
