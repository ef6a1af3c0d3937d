"""Build the neutral tree form from a library's node arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.structure.trees import LEAF, Trees

FLOAT32_TOLERANCE = 1e-5
FLOAT64_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class NodeArrays:
    """The nodes of every tree, one tree after another; see `Trees` for their meaning."""

    sizes: Ints  # (trees,): node counts. A tree's first node is its root
    left: Ints  # places within the node's own tree
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Bools
    cover: Floats
    gain: Floats
    value: Floats
    first_score: Ints
    base: Floats
    tolerance: float
    exceptions: dict[int, Floats] = field(default_factory=dict)  # by node, (count, 2)

    def to_trees(self) -> Trees:
        roots = np.cumsum(self.sizes, dtype=np.intp) - self.sizes
        offset = np.repeat(roots, self.sizes)
        leaf = self.left == LEAF
        counts = np.zeros(len(leaf) + 1, dtype=np.intp)
        owners = sorted(self.exceptions)
        intervals = [self.exceptions[node] for node in owners]
        counts[1:][owners] = [len(each) for each in intervals]
        return Trees(
            roots=roots,
            left=np.where(leaf, LEAF, self.left + offset).astype(np.intp),
            right=np.where(leaf, LEAF, self.right + offset).astype(np.intp),
            feature=np.where(leaf, 0, self.feature).astype(np.intp),
            threshold=np.where(leaf, np.nan, self.threshold),
            missing_left=self.missing_left.astype(bool),
            exception_starts=np.cumsum(counts),
            exceptions=np.concatenate([np.empty((0, 2)), *intervals]),
            cover=self.cover.astype(np.float64),
            gain=np.where(leaf, 0.0, self.gain).astype(np.float64),
            value=np.where(leaf[:, None], self.value, 0.0).astype(np.float64),
            first_score=self.first_score.astype(np.intp),
            base=self.base.astype(np.float64),
            tolerance=self.tolerance,
        )


def last_rounding_to(limit: np.ndarray) -> Floats:
    """The largest float64 that a cast to float32 leaves at or below each limit."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = limit.astype(np.float32)
        below = np.where(below > limit, np.nextafter(below, np.float32(-np.inf)), below)
        middle = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(middle.astype(np.float32) > below, np.nextafter(middle, -np.inf), middle)


def members(words: Sequence[int] | np.ndarray) -> Ints:
    """The numbers in a bit set of 32-bit words."""
    as_bytes = np.ascontiguousarray(words, dtype="<u4").view(np.uint8)
    return np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))


def truncating_to(codes: Sequence[int] | np.ndarray, *, float32: bool) -> Floats:
    """The intervals of non-negative values whose whole part is one of these sorted codes."""
    ends = np.add.outer(np.asarray(codes, dtype=np.float64), [0.0, 1.0])
    before = np.nextafter(ends, -np.inf)
    if float32:
        before = last_rounding_to(before)
    before[:, 0] = np.nextafter(before[:, 0], np.inf)
    return before
