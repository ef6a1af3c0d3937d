"""A neural network as a list of steps that each know their DeepLIFT rule, and SENet gates.

A step's value for one row is flat. Every array has the shape (rows, references, size), with 1
on an axis along which it doesn't vary, so that rows and references pair up by broadcasting.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Bools, Floats, Ints, chunks
from whyserve.core.units import Units

Array = NDArray[Any]
Place = slice | Ints

INPUT = 0  # the node that holds the encoded columns; step i makes node i + 1
HELD_VALUES = 4_000_000  # of all nodes together, in one pass


class End(NamedTuple):
    """What a step saw and made, at the rows or at the references."""

    inputs: list[Array]
    output: Array
    slope: Array | None


class Step(ABC):
    sources: tuple[int, ...] = ()
    size: int
    operation = ""  # the model's own operation that this is part of
    discrete = False  # takes or makes ids, between which there is no path
    places: Sequence[Place] | None = None  # what it reads of each source, if not all

    @abstractmethod
    def forward(self, *inputs: Array) -> Array: ...

    def slope(self, *inputs: Array) -> Array | None:
        """What `pull` needs beyond the values. It is computed once per row, not per pair."""
        return None

    @abstractmethod
    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        """Multipliers of the sources that explain the same change as those of the output.

        With `now is then` this is the gradient.
        """


class LinearStep(Step):
    mixes = False  # whether it is a layer of weights, whose terms RevealCancel splits by sign

    @abstractmethod
    def transpose(self, multipliers: Array) -> Sequence[Array]: ...

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        return self.transpose(multipliers)

    def absolute(self) -> LinearStep:
        """The step with absolute weights and no bias."""
        return self


class Curve(Step):
    """An element-wise function of one source, under the Rescale rule."""

    is_activation = False  # defined everywhere, so RevealCancel may try it between the ends

    def end(self, x: Array) -> End:
        return End([x], self.forward(x), self.slope(x))

    def pull(self, multipliers: Array, now: End, then: End) -> Sequence[Array]:
        return [multipliers * self.chord(now, then)]

    def chord(self, now: End, then: End) -> Array:
        """Δy/Δx, or the mean derivative where that gives Δy too and the ratio may be noise."""
        assert now.slope is not None and then.slope is not None
        if now is then:
            return now.slope
        run, rise = now.inputs[0] - then.inputs[0], now.output - then.output
        tangent = 0.5 * now.slope + 0.5 * then.slope
        flat = np.abs(tangent * run - rise) <= _rounding(now) + _rounding(then)
        return np.where(flat | (run == 0), tangent, rise / run)


def _rounding(end: End) -> Array:
    size = np.abs(end.output) + np.abs(end.slope * end.inputs[0])
    return size * np.finfo(end.output.dtype).eps


@dataclass(frozen=True, eq=False)
class Trace:
    """The value of every node that an output needs."""

    values: dict[int, Array]
    slopes: dict[int, Array]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.values.values(), *self.slopes.values()))

    def end(self, node: int, step: Step) -> End:
        inputs = [self.values[source] for source in step.sources]
        return End(inputs, self.values[node], self.slopes.get(node))

    def rows(self, part: slice) -> Trace:
        return Trace(
            {node: value[part] for node, value in self.values.items()},
            {node: slope[part] for node, slope in self.slopes.items()},
        )


@dataclass(frozen=True, eq=False)
class Graph:
    """The steps from the encoded columns to the outputs in one unit."""

    steps: dict[int, Step]  # by the node that each makes, in order
    output: int
    width: int
    dtype: type[np.floating[Any]]

    @cached_property
    def sizes(self) -> list[int]:
        return [self.width, *(step.size for step in self.steps.values())]

    @cached_property
    def most_rows(self) -> int:
        """How many rows one pass may hold."""
        return max(1, HELD_VALUES // sum(self.sizes))

    def run(
        self, inputs: Array, *, slopes: bool = True, given: dict[int, Array] | None = None
    ) -> Trace:
        """`given` holds values for nodes that are not to be computed."""
        trace = Trace({INPUT: inputs.astype(self.dtype, copy=False), **(given or {})}, {})
        with np.errstate(all="ignore"):
            for node, step in self.steps.items():
                if node in trace.values:
                    continue
                sources = [trace.values[source] for source in step.sources]
                value = step.forward(*sources)
                if not sources:
                    value = np.broadcast_to(value, (*inputs.shape[:2], step.size))
                trace.values[node] = value
                if slopes and (slope := step.slope(*sources)) is not None:
                    trace.slopes[node] = slope
        return trace


@dataclass(frozen=True, eq=False)
class Network:
    graphs: dict[Units, Graph]
    ids: Bools  # the encoded columns that choose an embedding
    whole: Bools  # those that the model takes only as whole numbers
    tolerance: float

    @property
    def units(self) -> tuple[Units, ...]:
        return tuple(self.graphs)

    def predict(self, encoded: Floats, units: Units) -> Floats:
        graph = self.graphs[units]
        parts = (encoded[part, None] for part in chunks(len(encoded), graph.most_rows))
        scores = [graph.run(part, slopes=False).values[graph.output][:, 0] for part in parts]
        return np.concatenate(scores, dtype=np.float64)

    def probes(self, encoded: Floats, rng: np.random.Generator) -> Floats:
        """Rows off the data, where other units are active and other clamps bind."""
        moved = encoded * rng.normal(1, 1, encoded.shape)
        return np.where(self.ids | self.whole, encoded, moved)
