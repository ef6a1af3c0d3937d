"""Grad-CAM, on the last features that are laid out like the image and that the output reads."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from whyserve.core.errors import InvalidInput
from whyserve.gradients.autograd.tensors import operation_name, varies

Grid = tuple[int, int]  # height and width

_MOST_EXTRA_TOKENS = 8  # a class token and registers, before the patches
_CONVOLUTIONS = ("conv2d", "convolution", "conv_transpose2d")
_RESAMPLINGS = ("pool2d", "upsample", "interpolate", "pixel_")  # parts of their names
_OF_TOKENS = ("layer_norm", "rms_norm", "add")


class _Features(TorchFunctionMode):
    """Keeps the tensors of a network's run that hold features by place, in order.

    Unpadded and uneven steps change a grid's proportions, so a grid is known by the convolution
    or the pooling that made it.
    """

    def __init__(self, image: Grid) -> None:
        super().__init__()
        self._grids = [image]
        # Each with its grid, and whether its channels come last.
        self.found: list[tuple[Tensor, Grid, bool]] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), operation_name(func)
        if not varies(result) or result.ndim not in (3, 4) or len(result) > 2:
            return result  # a longer first axis holds windows or heads
        grid = result.shape[-2], result.shape[-1]
        if result.ndim == 4 and _makes_a_grid(name, grid) and grid not in self._grids:
            self._grids.append(grid)
        if result.ndim == 4 and grid in self._grids and name not in ("layer_norm", "rms_norm"):
            self.found.append((result, grid, False))
        elif name in _OF_TOKENS and (patches := self._grid_of_tokens(result.shape[1:-1])):
            self.found.append((result, patches, True))
        return result

    def _grid_of_tokens(self, places: Sequence[int]) -> Grid | None:
        """Patches come from a convolution or straight from the image, and may have been merged."""
        grids = [
            (math.ceil(height / step), math.ceil(width / step))
            for height, width in self._grids
            for step in range(1, min(height, width))
            if step.bit_count() == 1 or not (height % step or width % step)
        ]
        if len(places) == 2:
            return next((grid for grid in grids if grid == tuple(places)), None)
        fitting = [grid for grid in grids if 0 <= places[0] - math.prod(grid) <= _MOST_EXTRA_TOKENS]
        made = [grid for grid in fitting if grid in self._grids]
        return max(made or fitting, key=math.prod, default=None)


def _makes_a_grid(name: str, grid: Grid) -> bool:
    if name in _CONVOLUTIONS:
        return max(grid) > 1
    return any(part in name for part in _RESAMPLINGS) and min(grid) > 1


def class_map(network: Callable[[Any], Any], image: Tensor, output: int) -> Tensor:
    """The map, (1, 1, height, width), for an image of shape (channels, height, width)."""
    with torch.enable_grad():
        with _Features((image.shape[1], image.shape[2])) as watched:
            scores = network(image[None].clone().requires_grad_())
        features, gradient = _last_read(scores[0, output], watched.found)
    weights = gradient.mean(dim=(2, 3), keepdim=True)
    coarse = (weights * features.detach()).sum(dim=1, keepdim=True).relu()
    fine = functional.interpolate(coarse, image.shape[1:], mode="bilinear")
    return fine * coarse.numel() / image[0].numel()


def _last_read(score: Tensor, found: list[tuple[Tensor, Grid, bool]]) -> tuple[Tensor, Tensor]:
    """The last features that the score depends on, and its gradient, as (1, channels, *grid).

    After a transformer's last attention only its class token is read, so later patches don't count.
    """
    for features, grid, channels_last in reversed(found):
        (gradient,) = torch.autograd.grad(score, features, retain_graph=True, allow_unused=True)
        if gradient is None:
            continue
        planes, slopes = (_as_planes(each, grid, channels_last) for each in (features, gradient))
        if slopes.any() or not gradient.any():
            return planes, slopes
    message = "grad_cam found no features in a grid in this network; use deeplift"
    raise InvalidInput.at(["method"], message, code="method_not_usable")


def _as_planes(values: Tensor, grid: Grid, channels_last: bool) -> Tensor:
    if not channels_last:
        return values[:1]  # a network that needs two rows got the image twice
    patches = values[:1].flatten(1, -2)[:, -math.prod(grid) :]
    return patches.unflatten(1, grid).permute(0, 3, 1, 2)
