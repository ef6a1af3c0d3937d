"""One neutral form for the tree ensembles of every library."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, batches

LEAF = -1


@dataclass(frozen=True)
class TreeSize:
    """Enough of an ensemble to say what explaining it costs, without loading it."""

    trees: int
    leaves: int
    mean_depth: float  # of a leaf
    depth: int


@dataclass(frozen=True, eq=False)
class Trees:
    """All nodes of all trees in flat arrays, over the model's encoded columns.

    A NaN goes left where `missing_left` says so. Any other x goes left when
    `x <= threshold` in float64, with the answer reversed if x lies in one of the node's
    closed `exceptions` intervals. A parser folds its library's habits into those two:
    a float32 cast or `<` moves the threshold, a missing-value sentinel is one exception,
    and a category split is a NaN threshold with one exception per category that goes left.
    Nodes that no root reaches may be present, and mean nothing.
    """

    roots: Ints  # (trees,)
    left: Ints  # (nodes,), LEAF for a leaf
    right: Ints
    feature: Ints
    threshold: Floats
    missing_left: Bools
    exception_starts: Ints  # (nodes + 1,): node i owns exceptions[starts[i]:starts[i + 1]]
    exceptions: Floats  # (count, 2): low and high, sorted and disjoint within a node
    cover: Floats  # (nodes,): training weight that reached the node
    gain: Floats  # (nodes,): loss reduction of the split
    value: Floats  # (nodes, 1 or scores): leaf values, with rates and averaging folded in
    first_score: Ints  # (trees,): the score that a tree's first value adds to
    base: Floats  # (scores,)
    tolerance: float  # relative to the model's own predictions, which may be float32

    def splits_by_depth(self, roots: Ints) -> list[Ints]:
        """The split nodes that these roots reach, one array for each depth."""
        levels, nodes = [], roots
        while len(splits := nodes[self.left[nodes] != LEAF]):
            levels.append(splits)
            nodes = np.concatenate([self.left[splits], self.right[splits]])
        return levels

    def size(self) -> TreeSize:
        splits = [len(level) for level in self.splits_by_depth(self.roots)]
        leaves = len(self.roots) + sum(splits)
        # A split turns one leaf at its own depth into two that are one deeper.
        depths = sum(count * (depth + 2) for depth, count in enumerate(splits))
        return TreeSize(len(self.roots), leaves, depths / leaves, len(splits))

    def adding_to(self, score: int) -> Ints:
        """The trees whose leaves have a value for this score."""
        column = score - self.first_score
        return np.flatnonzero((column >= 0) & (column < self.value.shape[1]))

    def goes_left(self, nodes: Ints, values: Floats) -> Bools:
        """The branch that each value takes at its node."""
        left = values <= self.threshold[nodes]
        at, stop = self.exception_starts[nodes], self.exception_starts[nodes + 1]
        pending = np.flatnonzero(at < stop)
        while len(pending):
            low, high = self.exceptions[at[pending]].T
            left[pending] ^= (low <= values[pending]) & (values[pending] <= high)
            at[pending] += 1
            pending = pending[(at[pending] < stop[pending]) & (values[pending] > high)]
        return np.where(np.isnan(values), self.missing_left[nodes], left)

    def margins(self, encoded: Floats) -> Floats:
        """The summed leaves, shape (rows, scores), by a walk apart from the kernels."""
        scores = np.tile(self.base, (len(encoded), 1))
        for batch in batches(len(encoded), len(self.roots) * self.value.shape[1]):
            table = encoded[batch]
            nodes = np.tile(self.roots, len(table))
            walking = np.flatnonzero(self.left[nodes] != LEAF)
            while len(walking):
                at = nodes[walking]
                left = self.goes_left(at, table[walking // len(self.roots), self.feature[at]])
                nodes[walking] = at = np.where(left, self.left[at], self.right[at])
                walking = walking[self.left[at] != LEAF]
            leaves = self.value[nodes.reshape(len(table), -1)]
            for first in np.unique(self.first_score):
                own = leaves[:, self.first_score == first]
                scores[batch, first : first + self.value.shape[1]] += own.sum(axis=1)
        return scores

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        """The rows with about half their cells on, or a hair past, a split's boundary."""
        splits = np.flatnonzero(self.left != LEAF)
        owners = np.repeat(np.arange(len(self.left)), np.diff(self.exception_starts))
        features = np.concatenate([self.feature[splits], self.feature[owners]])
        bounds = np.concatenate([self.threshold[splits], self.exceptions[:, 0]])
        usable = np.abs(bounds) < 1e38
        probes = encoded.copy()
        for feature in np.unique(features[usable]):
            rows = np.flatnonzero(rng.random(len(probes)) < 0.5)
            chosen = rng.choice(bounds[usable & (features == feature)], len(rows))
            past = rng.random(len(rows)) < 0.5
            probes[rows, feature] = np.where(past, np.nextafter(chosen, np.inf), chosen)
        return probes
