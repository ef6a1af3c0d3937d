"""The kinds of step in a graph. Each computes one node, and knows its own DeepLIFT rule.

A node's value for one row is flat. Every array has the shape (rows, baselines, size), with 1 on
an axis along which it doesn't vary, so that rows and baselines pair up by broadcasting.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Ints
from whyserve.gradients.rules import midpoint

Array = NDArray[Any]
Place = slice | Ints  # positions along a node's last axis


class StepValues(NamedTuple):
    """A step's arguments, result and derivative, at the input or at the baseline."""

    inputs: list[Array]
    output: Array
    slope: Array | None


class Step(ABC):
    """One operation, which makes a node of `size` values a row."""

    sources: tuple[int, ...] = ()  # the nodes that it reads
    size: int
    operation = ""  # the model's own operation that this is part of
    discrete = False  # takes or makes ids, between which there is no path
    places: Sequence[Place] | None = None  # what it reads of each source, if not all

    @property
    def fan_in(self) -> int:
        """The multiply-adds behind each value, where it is a matrix product or a convolution."""
        return 0

    @abstractmethod
    def forward(self, *inputs: Array) -> Array: ...

    def slope(self, *inputs: Array) -> Array | None:
        """The derivative, if `backward` needs it. It is computed once a row, and not a pair."""
        return None

    @abstractmethod
    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        """Multipliers of the sources that explain the same change as those of the output.

        With `at_input is at_baseline` this is the gradient.
        """


class LinearStep(Step):
    """An affine step, whose multipliers depend on neither the input nor the baseline."""

    has_weights = False  # whether it is a layer of weights, whose terms RevealCancel splits by sign

    @abstractmethod
    def transpose(self, multipliers: Array) -> Sequence[Array]: ...

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        return self.transpose(multipliers)

    def absolute(self) -> LinearStep:
        """The step with absolute weights and no bias."""
        return self


class Elementwise(Step):
    """An element-wise function of one source, under the Rescale rule."""

    is_activation = False  # defined everywhere, so RevealCancel may try it between the ends

    def values_at(self, x: Array) -> StepValues:
        return StepValues([x], self.forward(x), self.slope(x))

    def backward(
        self, multipliers: Array, at_input: StepValues, at_baseline: StepValues
    ) -> Sequence[Array]:
        return [multipliers * self.secant(at_input, at_baseline)]

    def secant(self, at_input: StepValues, at_baseline: StepValues) -> Array:
        """Δy/Δx, or the mean derivative where that gives Δy too and the ratio may be noise."""
        assert at_input.slope is not None and at_baseline.slope is not None
        if at_input is at_baseline:
            return at_input.slope
        run, rise = at_input.inputs[0] - at_baseline.inputs[0], at_input.output - at_baseline.output
        tangent = midpoint(at_input.slope, at_baseline.slope)
        flat = np.abs(tangent * run - rise) <= _rounding(at_input) + _rounding(at_baseline)
        return np.where(flat | (run == 0), tangent, rise / run)


def _rounding(end: StepValues) -> Array:
    """How far rounding may have moved a step's result."""
    size = np.abs(end.output) + np.abs(end.slope * end.inputs[0])
    return size * np.finfo(end.output.dtype).eps
