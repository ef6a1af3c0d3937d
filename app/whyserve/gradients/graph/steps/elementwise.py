"""Element-wise steps that need only numpy."""

from collections.abc import Callable

import numpy as np

from whyserve.gradients.graph.step import Array, Elementwise, Step, StepValues

Function = Callable[[Array], Array]


class Relu(Elementwise):
    is_activation = True

    def forward(self, *inputs: Array) -> Array:
        return np.maximum(inputs[0], 0)

    def secant(self, at_input: StepValues, at_baseline: StepValues) -> Array:
        """The ratio is exact however small Δx is, so only 0/0 needs the derivative."""
        x = at_input.inputs[0]
        if at_input is at_baseline:
            return x > 0
        run, ratio = x - at_baseline.inputs[0], at_input.output - at_baseline.output
        ratio /= run
        if (same := run == 0).any():
            np.copyto(ratio, x > 0, where=same)
        return ratio


class Formula(Elementwise):
    """A function given with its derivative."""

    def __init__(self, function: Function, derivative: Function, *, is_activation: bool) -> None:
        self.function, self._derivative, self.is_activation = function, derivative, is_activation

    def forward(self, *inputs: Array) -> Array:
        return self.function(inputs[0])

    def slope(self, *inputs: Array) -> Array:
        return finite(self._derivative(inputs[0]))


def finite(slope: Array) -> Array:
    """The slope with 0 where it is infinite, as a root's is at 0."""
    return np.where(np.isfinite(slope), slope, 0)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def sigmoid() -> Elementwise:
    return Formula(_logistic, lambda x: _logistic(x) * _logistic(-x), is_activation=True)


def is_sigmoid(step: Step | None) -> bool:
    return isinstance(step, Formula) and step.function is _logistic


def tanh() -> Elementwise:
    return Formula(np.tanh, lambda x: np.cosh(x) ** -2, is_activation=True)


def exp() -> Elementwise:
    return Formula(np.exp, np.exp, is_activation=False)


def log() -> Elementwise:
    return Formula(np.log, np.reciprocal, is_activation=False)


def absolute() -> Elementwise:
    return Formula(np.abs, np.sign, is_activation=False)


def power(exponent: float) -> Elementwise:
    return Formula(
        lambda x: x**exponent, lambda x: exponent * x ** (exponent - 1), is_activation=False
    )
