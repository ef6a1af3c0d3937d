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
    _mend_batch_norms(score)
    return torch.autograd.grad(score, inputs, materialize_grads=True)[0]


def _mend_batch_norms(score: Tensor) -> None:
    """On the CPU, torch scrambles a batch or instance norm's gradient for a batch of one, where its
    output is transposed, as patches are into tokens. A contiguous gradient comes through right.
    """
    pending, seen = [score.grad_fn], set()
    while pending:
        if (node := pending.pop()) is None or node in seen:
            continue
        seen.add(node)
        if "BatchNorm" in node.name():
            node.register_prehook(
                lambda given: tuple(g if g is None else g.contiguous() for g in given)
            )
        pending += [earlier for earlier, _ in node.next_functions]


def as_array(values: Tensor) -> Floats:
    return np.asarray(values.detach().cpu().numpy(), dtype=float)
