"""Element-wise steps that need only numpy."""

from collections.abc import Callable

import numpy as np

from whyserve.gradients.graph.network import Array, Curve, End, Step

Function = Callable[[Array], Array]


class Relu(Curve):
    is_activation = True

    def forward(self, *inputs: Array) -> Array:
        return np.maximum(inputs[0], 0)

    def chord(self, now: End, then: End) -> Array:
        """The ratio is exact however small Δx is, so only 0/0 needs the derivative."""
        x = now.inputs[0]
        if now is then:
            return x > 0
        run, ratio = x - then.inputs[0], now.output - then.output
        ratio /= run
        if (same := run == 0).any():
            np.copyto(ratio, x > 0, where=same)
        return ratio


class Formula(Curve):
    def __init__(self, function: Function, derivative: Function, *, is_activation: bool) -> None:
        self.function, self._derivative, self.is_activation = function, derivative, is_activation

    def forward(self, *inputs: Array) -> Array:
        return self.function(inputs[0])

    def slope(self, *inputs: Array) -> Array:
        return finite(self._derivative(inputs[0]))


def finite(slope: Array) -> Array:
    """An infinite slope, as a root has at 0, explains no change."""
    return np.where(np.isfinite(slope), slope, 0)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def sigmoid() -> Curve:
    return Formula(_logistic, lambda x: _logistic(x) * _logistic(-x), is_activation=True)


def is_sigmoid(step: Step | None) -> bool:
    return isinstance(step, Formula) and step.function is _logistic


def tanh() -> Curve:
    return Formula(np.tanh, lambda x: np.cosh(x) ** -2, is_activation=True)


def exp() -> Curve:
    return Formula(np.exp, np.exp, is_activation=False)


def log() -> Curve:
    return Formula(np.log, np.reciprocal, is_activation=False)


def absolute() -> Curve:
    return Formula(np.abs, np.sign, is_activation=False)


def power(exponent: float) -> Curve:
    return Formula(
        lambda x: x**exponent, lambda x: exponent * x ** (exponent - 1), is_activation=False
    )
