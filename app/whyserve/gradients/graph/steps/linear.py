"""Linear steps, whose multipliers are the ordinary gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.gradients.graph.step import Array, LinearStep, Place

Shape = tuple[int, ...]


def shaped(array: Array, shape: Shape) -> Array:
    """From (rows, baselines, size) to (rows, baselines, *shape). `flat` undoes it."""
    return array.reshape(*array.shape[:2], *shape)


def flat(array: Array) -> Array:
    return array.reshape(*array.shape[:2], -1)


def summed_to(array: Array, shape: Shape) -> Array:
    """Undo the broadcasting of a value of this shape, and flatten it."""
    axes = tuple(at for at, size in enumerate(shape, 2) if size != array.shape[at])
    return flat(array.sum(axis=axes) if axes else array)


class Constant(LinearStep):
    def __init__(self, value: Array) -> None:
        self.value, self.size = value.reshape(1, 1, -1), value.size

    def forward(self, *inputs: Array) -> Array:
        return self.value

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        return ()

    def absolute(self) -> LinearStep:
        return Constant(np.zeros_like(self.value))


class Gather(LinearStep):
    """Every way of moving values: each output element is one element of one source."""

    def __init__(self, source: Ints, position: Ints, dtype: Any) -> None:
        self.size, self._dtype = len(source), dtype
        self.sources = tuple(np.unique(source).tolist())
        self._moves, self._returns, places = [], [], []
        for node in self.sources:
            targets = np.flatnonzero(source == node)
            read = position[targets]
            order = np.argsort(read, kind="stable")
            distinct, starts = np.unique(read[order], return_index=True)
            self._moves.append((_place(read), _place(targets)))
            repeats = starts if len(distinct) < len(read) else None
            self._returns.append((_place(targets[order]), repeats))
            places.append(_place(distinct))
        self.places = places

    def forward(self, *inputs: Array) -> Array:
        if len(inputs) == 1:
            return _take(inputs[0], self._moves[0][0])
        lead = np.broadcast_shapes(*(x.shape[:2] for x in inputs))
        output = np.empty((*lead, self.size), self._dtype)
        for x, (read, targets) in zip(inputs, self._moves, strict=True):
            output[..., targets] = _take(x, read)
        return output

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        parts = ((_take(multipliers, targets), repeats) for targets, repeats in self._returns)
        return [part if at is None else np.add.reduceat(part, at, axis=2) for part, at in parts]


def _place(positions: Ints) -> Place:
    is_run = (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if is_run else positions


def _take(array: Array, place: Place) -> Array:
    return array[..., place] if isinstance(place, slice) else array.take(place, axis=2)


class Cast(LinearStep):
    def __init__(self, size: int, before: Any, after: Any) -> None:
        self.size, self._before, self._after = size, before, after

    def forward(self, *inputs: Array) -> Array:
        return inputs[0].astype(self._after)

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        return [multipliers.astype(self._before)]


class WithConstant(LinearStep):
    """x + c, x · c or x / c, rounded as the model rounds it, since an id may come of it."""

    def __init__(self, function: np.ufunc, constant: Array, shape: Shape) -> None:
        self._function, self._constant, self._shape = function, constant, shape
        self._output = np.broadcast_shapes(shape, constant.shape)
        self.size = math.prod(self._output)

    def forward(self, *inputs: Array) -> Array:
        return flat(self._function(shaped(inputs[0], self._shape), self._constant))

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        multipliers = shaped(multipliers, self._output)
        if self._function is not np.add:
            multipliers = self._function(multipliers, self._constant)
        return [summed_to(multipliers, self._shape)]

    def absolute(self) -> LinearStep:
        change = np.zeros_like if self._function is np.add else np.abs
        return WithConstant(self._function, change(self._constant), self._shape)


class Add(LinearStep):
    def __init__(self, *shapes: Shape) -> None:
        self._shapes, self._output = shapes, np.broadcast_shapes(*shapes)
        self.size = math.prod(self._output)

    def forward(self, *inputs: Array) -> Array:
        return flat(np.add(*map(shaped, inputs, self._shapes)))

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        return [summed_to(shaped(multipliers, self._output), shape) for shape in self._shapes]


class Sum(LinearStep):
    def __init__(self, shape: Shape, kept: Shape) -> None:
        self._shape, self._kept, self.size = shape, kept, math.prod(kept)

    def forward(self, *inputs: Array) -> Array:
        return summed_to(shaped(inputs[0], self._shape), self._kept)

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        shape = (*multipliers.shape[:2], *self._shape)
        return [flat(np.broadcast_to(shaped(multipliers, self._kept), shape))]


class Dense(LinearStep):
    """`count` vectors, each times one matrix of shape (inputs, outputs)."""

    has_weights = True

    def __init__(self, weights: Array, count: int) -> None:
        self._weights, self._count, self.size = weights, count, count * weights.shape[1]

    @property
    def fan_in(self) -> int:
        return len(self._weights)

    def forward(self, *inputs: Array) -> Array:
        return _times(inputs[0], self._weights)

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        return [_times(multipliers, self._weights.T)]

    def absolute(self) -> LinearStep:
        return Dense(np.abs(self._weights), self._count)


def _times(vectors: Array, matrix: Array) -> Array:
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(*vectors.shape[:2], -1)
