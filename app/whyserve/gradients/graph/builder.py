"""Collect steps into a network. Every element of every node has a number of its own.

A tensor is then an array of such numbers, so reshaping, slicing and joining cost nothing until
a step needs the values, and any chain of them becomes one `Gather` at most.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Ints
from whyserve.core.errors import Unsupported
from whyserve.core.units import Units
from whyserve.gradients.graph.network import INPUT, Graph, Network
from whyserve.gradients.graph.step import Array, Step, StepValues
from whyserve.gradients.graph.steps.linear import Constant, Gather

NO_COLUMN = -1
TOLERANCE = 1e-4  # float32 sums round differently in another order


class Unknown(Step):
    """An operation with no rule. It is refused only if an output depends on it."""

    def forward(self, *inputs: Array) -> Array:
        raise Unsupported(f"there is no attribution rule for the operation {self.operation}")

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        return [self.forward()]


class Builder:
    """Builds a network over `width` encoded columns, whose elements are `inputs`."""

    def __init__(self, width: int, dtype: Any) -> None:
        self.operation = ""  # names the steps that are added from now on
        self.inputs = np.arange(width)
        self.ids = np.zeros(width, dtype=bool)
        self._steps: dict[int, Step] = {}
        self._starts = [0, width]
        self._dtypes = [dtype]
        self._columns: dict[int, Ints] = {INPUT: self.inputs}  # for nodes that only pass them on
        self._gathered: dict[bytes, int] = {}

    def add(self, step: Step, operands: Sequence[Ints], dtype: Any) -> Ints:
        """Add a step on these elements, and return the numbers of its own."""
        if operands:
            step.sources = tuple(self.node(elements) for elements in operands)
        step.operation = self.operation
        self._steps[len(self._dtypes)] = step
        self._dtypes.append(dtype)
        self._starts.append(self._starts[-1] + step.size)
        return np.arange(*self._starts[-2:])

    def constant(self, value: Array) -> Ints:
        return self.add(Constant(value), (), value.dtype).reshape(value.shape)

    def dtype(self, elements: Ints) -> Any:
        nodes = np.unique(self._locate(elements)[0])
        return np.result_type(*(self._dtypes[node] for node in nodes))

    def node(self, elements: Ints) -> int:
        """The node that holds exactly these elements, in this order."""
        nodes, positions = self._locate(elements)
        first = int(nodes[0])
        if np.array_equal(elements.ravel(), np.arange(*self._starts[first : first + 2])):
            return first
        if (key := elements.tobytes()) not in self._gathered:
            dtype = self.dtype(elements)
            self.add(Gather(nodes, positions, dtype), (), dtype)
            self._gathered[key] = len(self._dtypes) - 1
        return self._gathered[key]

    def step_of(self, elements: Ints) -> tuple[Step | None, Ints]:
        """The one-source step that made all of these, and the same places in its source."""
        nodes, positions = self._locate(elements)
        step = self._steps.get(int(nodes[0]))
        if step is None or len(step.sources) != 1 or (nodes != nodes[0]).any():
            return None, elements
        return step, (self._starts[step.sources[0]] + positions).reshape(elements.shape)

    def columns(self, elements: Ints) -> Ints:
        """The input column that each element stands for, if it was only cast or shifted."""
        nodes, positions = self._locate(elements)
        found = np.full(len(nodes), NO_COLUMN)
        for node in self._columns.keys() & np.unique(nodes).tolist():
            found[nodes == node] = self._columns[node][positions[nodes == node]]
        return found

    def inherit_columns(self, made: Ints, operand: Ints) -> None:
        """Let the elements `made` stand for the same input columns as those of `operand`."""
        if made.size == operand.size and (columns := self.columns(operand)).max() != NO_COLUMN:
            self._columns[self.node(made)] = columns

    def network(self, outputs: Mapping[Units, Ints], whole: Bools | None = None) -> Network:
        graphs = {units: self._graph(self.node(elements)) for units, elements in outputs.items()}
        return Network(graphs, self.ids, self.ids if whole is None else whole, TOLERANCE)

    def _graph(self, output: int) -> Graph:
        needed = {output}
        for node, step in reversed(self._steps.items()):
            if node in needed:
                needed.update(step.sources)
        steps = {node: step for node, step in self._steps.items() if node in needed}
        for step in steps.values():
            if isinstance(step, Unknown):
                step.forward()
        return Graph(steps, output, len(self.inputs), self._dtypes[INPUT])

    def _locate(self, elements: Ints) -> tuple[Ints, Ints]:
        starts = np.array(self._starts)
        nodes = starts.searchsorted(elements.ravel(), side="right") - 1
        return nodes, elements.ravel() - starts[nodes]
