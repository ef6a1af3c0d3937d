"""From an image to a tensor, with the rounding of torchvision's own steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.core.schema import TENSOR_NAME, Schema
from whyserve.model.media import Pixels
from whyserve.model.spec import ImageSpec


class Preprocessing:
    def __init__(self, spec: ImageSpec) -> None:
        self.spec, channels = spec, len(spec.mean)
        shape = (*spec.size, channels) if spec.channels_last else (channels, *spec.size)
        self.schema = Schema((Column(TENSOR_NAME, "tensor", "float32", shape=shape),))
        self._mean, self._std = np.array([spec.mean, spec.std], dtype=np.float32)[..., None, None]

    def seen(self, image: Any) -> Pixels:
        from PIL import Image

        spec, how = self.spec, Image.Resampling[self.spec.interpolation.upper()]
        image, size = image.convert("L") if len(spec.mean) == 1 else image, spec.size[::-1]
        if spec.resize is None:
            image = image.resize(size, how)
        else:
            scaled = [int(spec.resize * side / min(image.size)) for side in image.size]
            left, top = (round((side - kept) / 2) for side, kept in zip(scaled, size, strict=True))
            image = image.resize(scaled, how).crop((left, top, left + size[0], top + size[1]))
        return np.atleast_3d(np.asarray(image, dtype=np.float32))

    def normalized(self, pixels: Pixels) -> Pixels:
        """The network's input, shape (channels, height, width)."""
        return np.asarray(
            (np.ascontiguousarray(pixels.transpose(2, 0, 1)) / np.float32(255) - self._mean)
            / self._std
        )

    def rows(self, images: Sequence[Pixels]) -> Floats:
        axes = (1, 2, 0) if self.spec.channels_last else (0, 1, 2)
        return np.array(
            [self.normalized(each).transpose(axes).ravel() for each in images], dtype=float
        )
