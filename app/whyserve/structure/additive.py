"""An additive model: margins that are sums of trees and weights, and a link function to each of
the model's units.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.cached import cached_property
from whyserve.core.units import Units
from whyserve.structure.encoding import Encoding
from whyserve.structure.linear import Linear
from whyserve.structure.links import BOTH_MARGINS, Affine, Link, chain
from whyserve.structure.trees import LEAF, Trees


@dataclass(frozen=True, eq=False)
class Structure:
    """outputs = links[units](trees(x) + linear(x)), where x = encoding.transform(rows).

    It has trees, weights or both. A plain regressor's link is the identity. A classifier's
    probabilities, a calibration, a vote and a stack are other links over the same kind of margins.
    """

    encoding: Encoding
    trees: Trees | None
    linear: Linear | None
    links: Mapping[Units, Link]  # the model's first units come first
    is_one_ensemble: bool = False  # whether the trees are one library's, with its gains and covers

    @property
    def _parts(self) -> list[Trees | Linear]:
        return [part for part in (self.trees, self.linear) if part is not None]

    @property
    def base(self) -> Floats:
        """Each margin before any leaf or column has added to it, shape (margins,)."""
        starts = (part.base if isinstance(part, Trees) else part.intercept for part in self._parts)
        return np.sum(list(starts), axis=0)

    @property
    def tolerance(self) -> float:
        return max(part.tolerance for part in self._parts)

    @property
    def affine_units(self) -> tuple[Units, ...]:
        """The units in which the attributions of the trees and weights add up to the outputs."""
        return tuple(units for units, link in self.links.items() if isinstance(link, Affine))

    def margins(self, encoded: Floats) -> Floats:
        """Shape (rows, margins). It shares no code with the kernels, so it can check them."""
        return np.sum([part.margins(encoded) for part in self._parts], axis=0)

    def predict(self, encoded: Floats, units: Units) -> Floats:
        return self.links[units](self.margins(encoded))

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        return self._parts[0].probes(encoded, rng)

    def affine_link(self, units: Units) -> Affine:
        link = self.links[units]
        assert isinstance(link, Affine)
        return link

    def folded(self, units: Units) -> Structure:
        """The same model in one of `affine_units`, with at most one margin behind each output.

        A kernel runs once for each margin, so the members of a vote are summed beforehand.
        """
        if units not in self._folded:
            self._folded[units] = _fold(self, units)
        return self._folded[units] or self

    @cached_property
    def _folded(self) -> dict[Units, Structure | None]:
        return {}


def _fold(structure: Structure, units: Units) -> Structure | None:
    """Multiply the link's matrix into the leaves and weights. None if there is no need to."""
    link, trees, linear = structure.affine_link(units), structure.trees, structure.linear
    if np.count_nonzero(link.matrix, axis=0).max() <= 1:
        return None
    matrix, rest = link.matrix, np.eye(len(link.offset))
    if len(rest) == 2 and np.array_equal(matrix[:, 0], -matrix[:, 1]):
        matrix, rest = matrix[:, 1:], BOTH_MARGINS.matrix
    return Structure(
        structure.encoding,
        trees and merge_trees([(trees, 0, matrix)]),
        linear and Linear(linear.weights @ matrix, linear.intercept @ matrix, linear.tolerance),
        {units: Affine(rest, link.offset)},
    )


def merge_margins(
    members: Sequence[Structure],
) -> tuple[Trees | None, Linear | None, list[dict[Units, Link]]]:
    """The members' margins side by side, over their encoded columns side by side.

    The third result has, for each member, its links from all those margins.
    """
    columns = np.cumsum([0, *(len(member.encoding.source) for member in members)])
    margins = np.cumsum([0, *(len(member.base) for member in members)])
    forests, links = [], []
    weights, intercept = np.zeros((columns[-1], margins[-1])), np.zeros(margins[-1])
    for at, member in enumerate(members):
        own = slice(*margins[at : at + 2])
        taking = Affine.taking(own, margins[-1])
        links.append({units: chain(taking, link) for units, link in member.links.items()})
        if member.trees is not None:
            forests.append((member.trees, int(columns[at]), taking.matrix.T))
        if member.linear is not None:
            weights[columns[at] : columns[at + 1], own] = member.linear.weights
            intercept[own] = member.linear.intercept
    tolerances = [member.linear.tolerance for member in members if member.linear is not None]
    linear = Linear(weights, intercept, max(tolerances)) if tolerances else None
    return merge_trees(forests) if forests else None, linear, links


def merge_trees(parts: Sequence[tuple[Trees, int, Floats]]) -> Trees:
    """One ensemble from several. Each comes with the place of its first column among all the
    columns, and the matrix that turns its scores into the merged ones.
    """
    forests = [trees for trees, _, _ in parts]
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
