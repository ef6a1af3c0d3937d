"""Small helpers for torch's tensors and functions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from whyserve.core.arrays import Floats


def operation_name(function: Any) -> str:
    """One name for `torch.relu`, `Tensor.relu_`, `F.relu` and `aten.relu.default`."""
    return str(getattr(function, "__name__", "")).partition(".")[0].strip("_")


def varies(value: Any) -> bool:
    """Whether a value may depend on the network's input."""
    return isinstance(value, Tensor) and value.requires_grad


def gradient_of(score: Tensor, inputs: Tensor) -> Tensor:
    """The gradient of a scalar, in the shape of `inputs`. It is 0 if they don't affect it."""
    if not score.requires_grad:
        return torch.zeros_like(inputs)
    return torch.autograd.grad(score, inputs, materialize_grads=True)[0]


def as_array(values: Tensor) -> Floats:
    return np.asarray(values.detach().cpu().numpy(), dtype=float)
