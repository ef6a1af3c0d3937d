"""Which rows fail which branch. This is the only kernel that looks at a row's values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, chunks
from whyserve.core.heavy import pd
from whyserve.structure.trees import Trees
from whyserve.trees.jit import (
    LANES,
    Bools1,
    Failures,
    Floats1,
    Floats2,
    Ints1,
    Ints2,
    kernel,
)

_FAILURE_BYTES = 32 * 2**20


@dataclass(frozen=True, eq=False)
class Conditions:
    """The distinct splits of an ensemble. Split s has the edges 2s (left) and 2s + 1 (right)."""

    feature: Ints
    threshold: Floats
    missing_left: Bools
    exception_range: Ints  # (splits, 2)
    exceptions: Floats

    @classmethod
    def distinct(cls, trees: Trees, nodes: Ints) -> tuple[Conditions, Ints]:
        """The conditions of these split nodes, and the left edge of each node."""
        ranges = np.column_stack([trees.exception_starts[nodes], trees.exception_starts[nodes + 1]])
        plain = (ranges[:, 0] == ranges[:, 1]) & np.isfinite(trees.threshold[nodes])
        # A complex number is a pair that pandas can hash. Only plain splits are merged.
        column = 2 * trees.feature[nodes] + trees.missing_left[nodes]
        pairs = np.where(plain, trees.threshold[nodes], 0) + 1j * np.where(plain, column, ~nodes)
        split, distinct = pd.factorize(pairs)
        example = np.empty(len(distinct), dtype=np.intp)
        example[split] = np.arange(len(nodes))
        conditions = cls(
            trees.feature[nodes[example]].astype(np.int64),
            trees.threshold[nodes[example]].astype(np.float64),
            trees.missing_left[nodes[example]].astype(bool),
            ranges[example].astype(np.int64),
            np.array(trees.exceptions, dtype=np.float64, order="C").reshape(-1, 2),
        )
        return conditions, 2 * split

    @property
    def bytes_per_word(self) -> int:
        return 16 * max(len(self.feature), 1)

    def chunks(self, count: int, most_rows: int) -> Iterator[slice]:
        """Split `count` rows so that each part's failures take bounded memory."""
        step = min(most_rows, LANES * max(_FAILURE_BYTES // self.bytes_per_word, 1))
        return chunks(count, step)

    def failures(self, encoded: Floats) -> Failures:
        failures = np.empty((2 * len(self.feature), -(-len(encoded) // LANES)), dtype=np.int64)
        _find_failures(
            np.array(encoded.T, dtype=np.float64, order="C"),
            self.feature,
            self.threshold,
            self.missing_left,
            self.exception_range,
            self.exceptions,
            failures,
        )
        return failures


@kernel
def _find_failures(
    columns: Floats2,
    feature: Ints1,
    threshold: Floats1,
    missing_left: Bools1,
    exception_range: Ints2,
    exceptions: Floats2,
    failures: Failures,
) -> None:
    for word in range(failures.shape[1]):
        first = word * LANES
        lanes = min(LANES, columns.shape[1] - first)
        for split in range(len(feature)):
            column, limit, nan_left = feature[split], threshold[split], missing_left[split]
            left = 0
            for lane in range(lanes):
                x = columns[column, np.uint64(first + lane)]
                left |= int((x <= limit) | (nan_left & (x != x))) << lane
            for at in range(exception_range[split, 0], exception_range[split, 1]):
                low, high = exceptions[at, 0], exceptions[at, 1]
                for lane in range(lanes):
                    x = columns[column, np.uint64(first + lane)]
                    left ^= int((low <= x) & (x <= high)) << lane
            failures[2 * split, word] = ~left
            failures[2 * split + 1, word] = left
