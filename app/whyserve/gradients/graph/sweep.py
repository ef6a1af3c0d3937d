"""The backward pass, from one output's change to the multipliers of the input."""

from collections.abc import Sequence

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.gradients.graph.network import INPUT, Array, Graph, LinearStep, Step, Trace


class Multipliers:
    """Multipliers by node, summed over the steps that read each one."""

    def __init__(self, trace: Trace, pairs: tuple[int, ...]) -> None:
        self._trace, self._pairs = trace, pairs
        self._sums: dict[int, Array] = {}
        self._owned: set[int] = set()  # the others may be views that more nodes share

    def pop(self, node: int) -> Array | None:
        return self._sums.pop(node, None)

    def add(self, node: int, part: Array) -> None:
        if node in self._sums:
            self._buffer(node)[...] += part
        else:
            self._sums[node] = part

    def add_sources(self, step: Step, parts: Sequence[Array]) -> None:
        for at, (node, part) in enumerate(zip(step.sources, parts, strict=True)):
            if step.places is None or part.shape[2] == self._trace.values[node].shape[2]:
                self.add(node, part)
            else:
                self._buffer(node)[..., step.places[at]] += part

    def _buffer(self, node: int) -> Array:
        if node not in self._owned:
            value = self._trace.values[node]
            buffer = np.zeros((*self._pairs, value.shape[2]), value.dtype)
            if node in self._sums:
                buffer += self._sums[node]
            self._sums[node] = buffer
            self._owned.add(node)
        return self._sums[node]


def seeded(graph: Graph, now: Trace, then: Trace, outputs: Ints) -> Multipliers:
    """Multipliers that start from 1 at each row's own output."""
    scores = now.values[graph.output]
    seed = np.zeros((len(outputs), 1, scores.shape[2]), scores.dtype)
    seed[np.arange(len(outputs)), 0, outputs] = 1
    totals = Multipliers(now, pairs_of(now, then))
    totals.add(graph.output, seed)
    return totals


def pairs_of(now: Trace, then: Trace) -> tuple[int, ...]:
    return tuple(map(max, now.values[INPUT].shape[:2], then.values[INPUT].shape[:2]))


def rescale(graph: Graph, now: Trace, then: Trace, outputs: Ints) -> Array | None:
    """DeepLIFT's multipliers, or None if the output doesn't depend on the input."""
    totals = seeded(graph, now, then, outputs)
    for node, step in reversed(graph.steps.items()):
        if (multipliers := totals.pop(node)) is None:
            continue
        if isinstance(step, LinearStep):  # most are, and they need no values
            pulled = step.transpose(multipliers)
        else:
            pulled = step.pull(multipliers, now.end(node, step), then.end(node, step))
        totals.add_sources(step, pulled)
    return totals.pop(INPUT)


def credit(multipliers: Array | None, change: Array) -> Array:
    """Each input's part of the output's change, summed over the references."""
    if multipliers is None:
        return np.zeros((len(change), change.shape[2]))
    parts = multipliers * change
    total = parts.sum(axis=1, dtype=np.float64)
    if np.isnan(total).any():  # NaN in a column that the model doesn't read is no fault
        return np.where(multipliers == 0, 0, parts).sum(axis=1, dtype=np.float64)
    return total
