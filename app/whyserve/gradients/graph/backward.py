"""The backward pass, from one output's change to the multipliers of the input."""

from collections.abc import Sequence

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.gradients.graph.network import INPUT, Activations, Graph
from whyserve.gradients.graph.step import Array, LinearStep, Step


class Multipliers:
    """Multipliers by node, summed over the steps that read each one."""

    def __init__(self, activations: Activations, pairs: tuple[int, ...]) -> None:
        self._activations, self._pairs = activations, pairs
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
            if step.places is None or part.shape[2] == self._activations.values[node].shape[2]:
                self.add(node, part)
            else:
                self._buffer(node)[..., step.places[at]] += part

    def _buffer(self, node: int) -> Array:
        if node not in self._owned:
            value = self._activations.values[node]
            buffer = np.zeros((*self._pairs, value.shape[2]), value.dtype)
            if node in self._sums:
                buffer += self._sums[node]
            self._sums[node] = buffer
            self._owned.add(node)
        return self._sums[node]


def seeded(
    graph: Graph, at_input: Activations, at_baseline: Activations, outputs: Ints
) -> Multipliers:
    """Multipliers that start from 1 at each row's output. `outputs` has shape (rows,)."""
    scores = at_input.values[graph.output]
    seed = np.zeros((len(outputs), 1, scores.shape[2]), scores.dtype)
    seed[np.arange(len(outputs)), 0, outputs] = 1
    totals = Multipliers(at_input, pairs_of(at_input, at_baseline))
    totals.add(graph.output, seed)
    return totals


def pairs_of(at_input: Activations, at_baseline: Activations) -> tuple[int, ...]:
    """The numbers of rows and of baselines."""
    return tuple(map(max, at_input.values[INPUT].shape[:2], at_baseline.values[INPUT].shape[:2]))


def rescale(
    graph: Graph, at_input: Activations, at_baseline: Activations, outputs: Ints
) -> Array | None:
    """The input's multipliers, (rows, baselines, width); None if the output ignores it."""
    totals = seeded(graph, at_input, at_baseline, outputs)
    for node, step in reversed(graph.steps.items()):
        if (multipliers := totals.pop(node)) is None:
            continue
        if isinstance(step, LinearStep):  # most are, and they need no values
            pulled = step.transpose(multipliers)
        else:
            pulled = step.backward(
                multipliers, at_input.of_step(node, step), at_baseline.of_step(node, step)
            )
        totals.add_sources(step, pulled)
    return totals.pop(INPUT)


def path_gradients(
    graph: Graph, at_input: Activations, at_baseline: Activations, outputs: Ints, points: Floats
) -> Array | None:
    """The gradient, (rows, points, width), at points from 0 to 1 on the way to the input.

    Nothing lies between two ids, so the path runs straight between their embeddings.
    """
    straight = {}
    for node in graph.path_nodes:
        start, end = at_baseline.values[node], at_input.values[node]
        straight[node] = (start + points[:, None] * (end - start)).astype(end.dtype)
    path = graph.run(straight[INPUT], given=straight)
    totals = seeded(graph, path, path, outputs)
    for node, step in reversed(graph.steps.items()):
        if (gradient := totals.pop(node)) is None:
            continue
        if node in straight:
            ends = at_input.of_step(node, step), at_baseline.of_step(node, step)
        else:
            ends = (here := path.of_step(node, step)), here
        totals.add_sources(step, step.backward(gradient, *ends))
    return totals.pop(INPUT)


def credit(multipliers: Array | None, change: Array) -> Array:
    """Multipliers times the input's change, summed over the baselines: shape (rows, width)."""
    if multipliers is None:
        return np.zeros((len(change), change.shape[2]))
    parts = multipliers * change
    total = parts.sum(axis=1, dtype=np.float64)
    if np.isnan(total).any():  # NaN in a column that the model doesn't read is no fault
        return np.where(multipliers == 0, 0, parts).sum(axis=1, dtype=np.float64)
    return total
