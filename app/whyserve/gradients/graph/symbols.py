"""Arithmetic on tensors that depend on the input. Each operation adds its steps to a builder."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.gradients.graph.builder import NO_COLUMN, Builder
from whyserve.gradients.graph.step import Array, Elementwise, Step
from whyserve.gradients.graph.steps import elementwise, joint, linear
from whyserve.gradients.graph.steps.linear import Shape

Axes = Sequence[int]

# Masks use −inf or the lowest float for "never". A change of that size can't be shared out.
_ENDLESS, _FAR = 1e18, 1e9


@dataclass(frozen=True, eq=False)
class Symbol:
    """A tensor of one row that depends on the input, with the usual arithmetic."""

    builder: Builder
    elements: Ints  # the builder's number for each element, in the tensor's shape

    __array_ufunc__ = None  # so that `array * symbol` comes here

    @property
    def shape(self) -> Shape:
        return self.elements.shape

    @property
    def dtype(self) -> Any:
        return self.builder.dtype(self.elements)

    def moved(self, move: Callable[..., Any], *arguments: Any) -> Symbol:
        """The elements rearranged by a numpy function, which adds no step."""
        return Symbol(self.builder, np.asarray(move(self.elements, *arguments)))

    def reshape(self, shape: Sequence[int]) -> Symbol:
        return self.moved(np.reshape, shape)

    def __getitem__(self, index: Any) -> Symbol:
        return Symbol(self.builder, np.asarray(self.elements[index]))

    def join(self, others: Sequence[Any], axis: int) -> Symbol:
        parts = [self.lift(part).elements for part in (self, *others)]
        return Symbol(self.builder, np.concatenate(parts, axis))

    def lift(self, value: Any) -> Symbol:
        """The value as a symbol, even if it is a constant."""
        if isinstance(value, Symbol):
            return value
        return Symbol(self.builder, self.builder.constant(self._finite(value)))

    def step(self, step: Step, shape: Shape, *others: Symbol, dtype: Any = None) -> Symbol:
        """Add a step on this symbol and the others. Its result has `shape`."""
        operands = [self, *others]
        dtype = dtype or np.result_type(*(operand.dtype for operand in operands))
        made = self.builder.add(step, [operand.elements for operand in operands], dtype)
        return Symbol(self.builder, made.reshape(shape))

    def through(self, curve: Elementwise, dtype: Any = None) -> Symbol:
        curve.size = self.elements.size
        return self.step(curve, self.shape, dtype=dtype)

    def standing_for(self, operand: Symbol) -> Symbol:
        """Note that this is the operand cast or shifted, so that an id keeps its column."""
        self.builder.inherit_columns(self.elements, operand.elements)
        return self

    def cast(self, dtype: Any) -> Symbol:
        if self.dtype == dtype:
            return self
        step = linear.Cast(self.elements.size, self.dtype, dtype)
        return self.step(step, self.shape, dtype=dtype).standing_for(self)

    def broadcasting(self, kind: Callable[..., Step], *others: Symbol) -> Symbol:
        shapes = [operand.shape for operand in (self, *others)]
        output = np.broadcast_shapes(*shapes)
        return self.step(kind(*(_padded(shape, output) for shape in shapes)), output, *others)

    def __add__(self, other: Any) -> Symbol:
        if isinstance(other, Symbol):
            return self.broadcasting(linear.Add, other)
        return self._with_constant(np.add, other) if np.any(other) or np.ndim(other) else self

    def __mul__(self, other: Any) -> Symbol:
        if isinstance(other, Symbol):
            return self.broadcasting(joint.Product, other)
        return self._with_constant(np.multiply, other) if np.ndim(other) or other != 1 else self

    def __truediv__(self, other: Any) -> Symbol:
        if isinstance(other, Symbol):
            return self * other**-1
        return self._with_constant(np.divide, other)

    def __pow__(self, exponent: float) -> Symbol:
        return self.through(elementwise.power(exponent))

    def __neg__(self) -> Symbol:
        return self * -1

    def __sub__(self, other: Any) -> Symbol:
        return self + -other

    def __rsub__(self, other: Any) -> Symbol:
        return -self + other

    def __rtruediv__(self, other: Any) -> Symbol:
        return self**-1 * other

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, other: Any) -> Symbol:
        shape = (*self.shape[:-1], other.shape[-1])
        if isinstance(other, np.ndarray) and other.ndim == 2:
            weights = other.astype(self.dtype, copy=False)
            return self.step(linear.Dense(weights, math.prod(self.shape[:-1])), shape)
        if isinstance(other, np.ndarray) and not other.strides[0]:  # one matrix, expanded
            return self @ other[0]
        return self.step(joint.MatrixProduct(self.shape, other.shape), shape, self.lift(other))

    def __rmatmul__(self, other: Array) -> Symbol:
        return (self.moved(np.matrix_transpose) @ other.mT).moved(np.matrix_transpose)

    def sum(self, axes: Axes) -> Symbol:
        """The sum over some axes. Every reduction here keeps them, with size 1."""
        kept = self._kept(axes)
        return self.step(linear.Sum(self.shape, kept), kept)

    def count(self, axes: Axes) -> int:
        return math.prod(self.shape[axis] for axis in axes)

    def mean(self, axes: Axes, keepdim: Literal[True] = True) -> Symbol:
        return self.sum(axes) / self.count(axes)

    def max(self, axes: Axes) -> Symbol:
        return self._reduced(joint.Maximum, axes)

    def at_least(self, floor: float) -> Symbol:
        return (self - floor).through(elementwise.Relu()) + floor

    def logsumexp(self, axes: Axes) -> Symbol:
        return self._reduced(joint.LogSumExp, axes)

    def softmax(self, axis: int) -> Symbol:
        return (self - self.logsumexp([axis])).through(elementwise.exp())

    def look_up(self, table: Array) -> Symbol:
        """`table[self]`, for a symbol of ids."""
        columns = self.builder.columns(self.elements)
        self.builder.ids[columns[columns != NO_COLUMN]] = True
        step = joint.Embedding(table.reshape(len(table), -1), self.elements.size)
        return self.step(step, self.shape + table.shape[1:], dtype=table.dtype)

    def _with_constant(self, function: np.ufunc, value: Any) -> Symbol:
        constant = self._finite(value)
        output = np.broadcast_shapes(self.shape, constant.shape)
        step = linear.WithConstant(function, constant, _padded(self.shape, output))
        return self.step(step, output).standing_for(self)

    def _finite(self, value: Any) -> Array:
        value = np.asarray(value, dtype=np.float64)
        return np.where(np.abs(value) > _ENDLESS, np.sign(value) * _FAR, value).astype(self.dtype)

    def _kept(self, axes: Axes) -> Shape:
        reduced = {axis % len(self.shape) for axis in axes}
        return tuple(1 if axis in reduced else size for axis, size in enumerate(self.shape))

    def _reduced(self, kind: type[joint.Reduction], axes: Axes) -> Symbol:
        kept = self._kept(axes)
        runs = self.moved(np.moveaxis, axes, range(-len(axes), 0))
        return runs.step(kind(math.prod(kept), self.count(axes)), kept)


def _padded(shape: Shape, output: Shape) -> Shape:
    return (1,) * (len(output) - len(shape)) + shape
