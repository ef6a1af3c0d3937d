"""Steps that call torch's own kernels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from whyserve.gradients.graph.step import Array, Elementwise, LinearStep
from whyserve.gradients.graph.steps.elementwise import finite
from whyserve.gradients.graph.steps.linear import Shape

Function = Callable[[torch.Tensor], torch.Tensor]


def stored_dtype(dtype: torch.dtype) -> Any:
    """Ids are held as doubles, which keep them exact."""
    return np.float32 if dtype in (torch.float32, torch.bool) else np.float64


def _tensor(array: Array, *shape: int) -> torch.Tensor:
    return torch.from_numpy(np.require(array, requirements=["C", "W"])).reshape(shape)


def _array(tensor: torch.Tensor, like: Array) -> Array:
    return tensor.detach().contiguous().numpy().reshape(*like.shape[:2], -1)


class Pointwise(Elementwise):
    """Any element-wise operation whose other arguments are constant."""

    def __init__(self, function: Function, shape: Shape, takes: torch.dtype, gives: torch.dtype):
        self._function, self._shape, self._takes, self._gives = function, shape, takes, gives
        integers = [not (t.is_floating_point or t == torch.bool) for t in (takes, gives)]
        self.discrete = any(integers)

    def forward(self, *inputs: Array) -> Array:
        y = self._function(self._argument(inputs[0]))
        return _array(y, inputs[0]).astype(stored_dtype(self._gives), copy=False)

    def slope(self, *inputs: Array) -> Array:
        x = self._argument(inputs[0])
        if self._takes.is_floating_point and self._gives.is_floating_point:
            with torch.enable_grad():
                y = self._function(x.requires_grad_())
                if y.requires_grad and "NotImplemented" not in type(y.grad_fn).__name__:
                    return finite(_array(torch.autograd.grad(y.sum(), x)[0], inputs[0]))
        return np.zeros_like(inputs[0])

    def _argument(self, x: Array) -> torch.Tensor:
        return _tensor(x, -1, *self._shape).to(self._takes)


class Resampling(LinearStep):
    """Average pooling or interpolation, which treats each entry of the first axis alike."""

    def __init__(self, function: Function, shape: Shape, output: Shape) -> None:
        self._function, self._shape, self._output = function, shape[1:], output[1:]
        self.size = math.prod(output)

    def forward(self, *inputs: Array) -> Array:
        return _array(self._function(_tensor(inputs[0], -1, *self._shape)), inputs[0])

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        seeds = _tensor(multipliers, -1, *self._output)
        with torch.enable_grad():
            x = seeds.new_zeros(len(seeds), *self._shape).requires_grad_()
            return [
                _array(torch.autograd.grad((self._function(x) * seeds).sum(), x)[0], multipliers)
            ]


class Convolution(LinearStep):
    has_weights = True

    def __init__(self, weight: torch.Tensor, geometry: Sequence[Any], shape: Shape, output: Shape):
        self._weight, self._geometry, self._shape, self._output = weight, geometry, shape, output
        self.size = math.prod(output)

    @property
    def fan_in(self) -> int:
        return self._weight[0].numel()

    def forward(self, *inputs: Array) -> Array:
        x = _tensor(inputs[0], -1, *self._shape[1:]).to(self._weight.dtype)
        return _array(torch.convolution(x, self._weight, None, *self._geometry), inputs[0])

    def transpose(self, multipliers: Array) -> Sequence[Array]:
        seeds = _tensor(multipliers, -1, *self._output[1:]).to(self._weight.dtype)
        x = seeds.new_empty(len(seeds), *self._shape[1:])
        pulled = torch.ops.aten.convolution_backward(
            seeds, x, self._weight, None, *self._geometry, [True, False, False]
        )
        return [_array(pulled[0], multipliers)]

    def absolute(self) -> LinearStep:
        return Convolution(self._weight.abs(), self._geometry, self._shape, self._output)
