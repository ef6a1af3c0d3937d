"""Grad-CAM, on the last features that are laid out like the image."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from whyserve.core.errors import InvalidInput
from whyserve.gradients.autograd.tensors import gradient_of, operation_name, varies

_MOST_EXTRA_TOKENS = 8  # a class token and registers


class _LastFeatures(TorchFunctionMode):
    """Keeps a network's last feature planes, or the tokens that its last attention reads.

    After that attention only the class token matters, so later tokens would have no gradient.
    """

    def __init__(self, aspect: float) -> None:
        super().__init__()
        self._aspect = aspect
        self.planes: torch.Tensor | None = None
        self.tokens: torch.Tensor | None = None
        self._normed: torch.Tensor | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), operation_name(func)
        if not varies(result):
            return result
        if name == "layer_norm":
            self._normed = result
        elif name in ("softmax", "scaled_dot_product_attention") and result.ndim > 2:
            self.tokens = self._normed
        elif result.ndim == 4 and min(result.shape[2:]) > 1 and self._is_like_the_image(result):
            self.planes = result
        return result

    def _is_like_the_image(self, planes: torch.Tensor) -> bool:
        height, width = planes.shape[2:]
        return abs(height * self._aspect - width) <= max(1, self._aspect)


def class_map(network: Callable[[Any], Any], image: torch.Tensor, output: int) -> torch.Tensor:
    """The map, (1, 1, height, width), for an image of shape (channels, height, width)."""
    aspect = image.shape[2] / image.shape[1]
    with torch.enable_grad():
        with _LastFeatures(aspect) as watched:
            scores = network(image[None].clone().requires_grad_())
        features = watched.planes if watched.tokens is None else watched.tokens
        if features is None:
            raise _no_grid()
        gradient = gradient_of(scores[0, output], features)
    if watched.tokens is not None:
        features, gradient = (_as_planes(each, aspect) for each in (features, gradient))
    weights = gradient.mean(dim=(2, 3), keepdim=True)
    coarse = (weights * features.detach()).sum(dim=1, keepdim=True).relu()
    fine = functional.interpolate(coarse, image.shape[1:], mode="bilinear")
    return fine * coarse.numel() / image[0].numel()


def _as_planes(tokens: torch.Tensor, aspect: float) -> torch.Tensor:
    """From (1, tokens, channels) or (1, height, width, channels) to channels first."""
    if tokens.ndim == 3:
        height = int(math.sqrt(tokens.shape[1] / aspect))
        count = height * round(height * aspect)
        if not 0 <= tokens.shape[1] - count <= _MOST_EXTRA_TOKENS:
            raise _no_grid()
        tokens = tokens[:, -count:].unflatten(1, (height, -1))
    return tokens.permute(0, 3, 1, 2)


def _no_grid() -> InvalidInput:
    message = "grad_cam found no features in a grid in this network; use deeplift"
    return InvalidInput.at(["method"], message, code="method_not_usable")
