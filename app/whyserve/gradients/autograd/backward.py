"""Integrated gradients and DeepLIFT by torch's own backward pass, for networks of any size."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.special import roots_legendre

from whyserve.core.arrays import Floats, chunks
from whyserve.core.pacing import checkpoint
from whyserve.gradients.autograd.rescale import Rescaling

Network = Callable[[torch.Tensor], torch.Tensor]

_INPUT_VALUES = 200_000  # in one pass, whose activations are all kept


def gradient_of(scores: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    if not scores.requires_grad:
        return torch.zeros_like(inputs)
    return torch.autograd.grad(scores, inputs, materialize_grads=True)[0]


def integrate(
    network: Network, own: Any, reference: Any, output: int, steps: int
) -> tuple[Floats, float]:
    """Gauss–Legendre along the straight path (Sundararajan, Taly and Yan, 2017)."""
    points, weights = (own.new_tensor(each) for each in roots_legendre(steps))
    change, total = own - reference, torch.zeros_like(own)
    shape = (-1, *[1] * own.ndim)
    for part in chunks(steps, max(1, _INPUT_VALUES // own.numel())):
        with torch.enable_grad():
            path = (reference + (points[part].view(shape) + 1) / 2 * change).requires_grad_()
            total += gradient_of(network(path)[:, output] @ weights[part] / 2, path).sum(dim=0)
    with torch.no_grad():
        return _as_array(total * change), float(network(reference[None])[0, output])


def rescale(network: Network, own: Any, reference: Any, output: int) -> tuple[Floats, float]:
    """DeepLIFT (Shrikumar, Greenside and Kundaje, 2017)."""
    checkpoint()  # and none below: other work must not run under our rules
    now, then = (each[None].clone().requires_grad_() for each in (own, reference))
    with torch.enable_grad():
        with Rescaling() as rules:
            base_value = float(network(then)[0, output].detach())
            rules.replay()
            score = network(now)[0, output]
        return _as_array(gradient_of(score, now)[0] * (own - reference)), base_value


def _as_array(values: torch.Tensor) -> Floats:
    return np.asarray(values.detach().cpu().numpy(), dtype=float)
