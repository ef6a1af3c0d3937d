"""A neural network as a graph of steps, and its forward pass."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, chunks
from whyserve.core.cached import cached_property
from whyserve.core.units import Units
from whyserve.gradients.graph.step import Array, LinearStep, Step, StepValues

INPUT = 0  # the node that holds the encoded columns; step i makes node i + 1
_HELD_VALUES = 4_000_000  # of all nodes together, in one pass
_CACHED_VALUES = 100_000
_FEWEST_PAIRS = 128
_OPERATIONS_PER_VALUE = 10  # to write a value takes as long as so many multiply-adds of a product


@dataclass(frozen=True, eq=False)
class Activations:
    """What a forward pass leaves, by node. Each array has shape (rows, baselines, size)."""

    values: dict[int, Array]
    slopes: dict[int, Array]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.values.values(), *self.slopes.values()))

    def of_step(self, node: int, step: Step) -> StepValues:
        inputs = [self.values[source] for source in step.sources]
        return StepValues(inputs, self.values[node], self.slopes.get(node))

    def rows(self, part: slice) -> Activations:
        """Those of some rows. Activations that all rows share stay as they are."""
        if len(self.values[INPUT]) == 1:
            return self
        return Activations(
            {node: value[part] for node, value in self.values.items()},
            {node: slope[part] for node, slope in self.slopes.items()},
        )


@dataclass(frozen=True, eq=False)
class Graph:
    """The steps from the encoded columns to the outputs in one unit."""

    steps: dict[int, Step]  # by the node that each makes, in order
    output: int  # the node of the outputs
    width: int  # the number of encoded columns
    dtype: type[np.floating[Any]]

    @cached_property
    def sizes(self) -> list[int]:
        return [self.width, *(step.size for step in self.steps.values())]

    @property
    def operations(self) -> int:
        """The work of one row's forward pass, in multiply-adds."""
        products = sum(step.size * step.fan_in for step in self.steps.values())
        return products + _OPERATIONS_PER_VALUE * sum(self.sizes)

    @cached_property
    def most_rows(self) -> int:
        """How many rows one pass may hold."""
        return max(1, _HELD_VALUES // sum(self.sizes))

    @cached_property
    def pairs_at_once(self) -> int:
        """How many pairs of a row and a baseline go through one backward pass.

        Its widest layer should stay in the processor's cache, but matrix products need some size.
        """
        return min(self.most_rows, max(_FEWEST_PAIRS, _CACHED_VALUES // max(self.sizes)))

    @cached_property
    def path_nodes(self) -> set[int]:
        """The input, and the discrete steps with only linear or discrete ones before them."""
        linear = {INPUT}
        for node, step in self.steps.items():
            if linear.issuperset(step.sources) and (step.discrete or isinstance(step, LinearStep)):
                linear.add(node)
        return {node for node in linear if node == INPUT or self.steps[node].discrete}

    def run(
        self, inputs: Array, *, slopes: bool = True, given: dict[int, Array] | None = None
    ) -> Activations:
        """The forward pass. `given` holds values for nodes that are not to be computed."""
        found = Activations({INPUT: inputs.astype(self.dtype, copy=False), **(given or {})}, {})
        with np.errstate(all="ignore"):
            for node, step in self.steps.items():
                if node in found.values:
                    continue
                sources = [found.values[source] for source in step.sources]
                value = step.forward(*sources)
                if not sources:
                    value = np.broadcast_to(value, (*inputs.shape[:2], step.size))
                found.values[node] = value
                if slopes and (slope := step.slope(*sources)) is not None:
                    found.slopes[node] = slope
        return found


@dataclass(frozen=True, eq=False)
class Network:
    """A model's graph in each of its units."""

    graphs: dict[Units, Graph]
    ids: Bools  # the encoded columns that choose an embedding
    whole: Bools  # those that the model takes only as whole numbers
    tolerance: float  # how far it may be from the model's own predictions, relatively

    @property
    def units(self) -> tuple[Units, ...]:
        return tuple(self.graphs)

    def predict(self, encoded: Floats, units: Units) -> Floats:
        """From (rows, encoded columns) to (rows, outputs)."""
        graph = self.graphs[units]
        parts = (encoded[part, None] for part in chunks(len(encoded), graph.most_rows))
        scores = [graph.run(part, slopes=False).values[graph.output][:, 0] for part in parts]
        return np.concatenate(scores, dtype=np.float64)

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        """Rows off the data, where other units are active and other clamps bind."""
        moved = encoded * rng.normal(1, 1, encoded.shape)
        return np.where(self.ids | self.whole, encoded, moved)
