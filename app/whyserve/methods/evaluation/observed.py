"""Rows with what the model made of them. They come from the model itself, or from the log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import NO_TEXTS, Texts
from whyserve.model.method import Context
from whyserve.model.target import Target

_BLOCK_ROWS, _BLOCK_VALUES = 20_000, 1_000_000


@dataclass(frozen=True, eq=False)
class Observed:
    """Some of the rows. NaN stands for what isn't known of a row."""

    values: Floats  # (rows, width), canonical
    scores: Floats  # (rows,): these three are as `Target` gives them
    answers: Floats
    truths: Floats
    attributes: Sequence[Mapping[str, Any]]  # for each row
    times: Ints | None = None
    explained: Floats | None = None  # (rows, outputs, players + 1): attributions, then prediction
    texts: Texts = field(default_factory=lambda: NO_TEXTS)
    queries: Floats | None = None  # a ranker's: a number for each row's query

    def __len__(self) -> int:
        return len(self.scores)


def block_rows(width: int) -> int:
    """How many rows to hold at once."""
    return max(1, min(_BLOCK_ROWS, _BLOCK_VALUES // width))


def observe(
    context: Context, target: Target, rows: Floats, labels: Floats | None
) -> Iterator[Observed]:
    """Score a request's rows, a block at a time."""
    truths = np.full(len(rows), np.nan) if labels is None else target.truths(labels)
    metadata, size = context.metadata or [{}] * len(rows), block_rows(rows.shape[1])
    queries = context.queries(len(rows)) if context.profile.ranking else None
    for block in (slice(start, start + size) for start in range(0, len(rows), size)):
        scores = context.model.score_rows(rows[block], target.units)
        decided: Floats | float = np.nan
        if rule := target.rule:
            assert rule.units
            decided = scores
            if rule.units != target.units:
                decided = context.model.score_rows(rows[block], rule.units)
            decided = decided[:, target.output]
        own = metadata[block]
        yield Observed(
            rows[block],
            *target.judge(scores, decided),
            truths[block],
            [each.get("attributes", {}) for each in own],
            np.array([each["time"] for each in own]) if "time" in own[0] else None,
            texts=context.texts,
            queries=None if queries is None else queries[block],
        )


class Reservoir:
    """A seeded random choice among rows that come a block at a time, kept in their order."""

    def __init__(self, size: int, seed: int = 0) -> None:
        self._size, self._rng = size, np.random.default_rng(seed)
        self._keys = np.empty(0)
        self.rows: Floats = np.empty(0)

    def add(self, rows: Floats) -> None:
        keys = self._rng.random(len(rows))
        if len(self._keys) == self._size:
            enters = keys < self._keys.max()
            keys, rows = keys[enters], rows[enters]
        self.rows = np.concatenate([self.rows, rows]) if len(self._keys) else rows
        self._keys = np.concatenate([self._keys, keys])
        if len(self._keys) > self._size:
            kept = np.sort(np.argpartition(self._keys, self._size)[: self._size])
            self._keys, self.rows = self._keys[kept], self.rows[kept]
