"""From an image to a network's tensor, in two halves: first its geometry, and then its values.

Images are masked between the two, so that no mask is scaled or cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import TENSOR_NAME, Schema
from whyserve.modalities.image.conversion import in_mode
from whyserve.model.images import ModelImage, Pixels
from whyserve.model.spec import ImageSpec

_NOISE = 1e-3  # in a pixel from 0 to 255, once float32 has scaled it there and back
_MOST_PIXELS = 2**22
_FLAT_SIZE = 256, 256


class Preprocessing(ABC):
    channels_last: bool  # in the network's input

    @abstractmethod
    def seen(self, image: Any) -> ModelImage:
        """A Pillow image, scaled and cut, in RGB or in grey."""

    @abstractmethod
    def normalized(self, pixels: Pixels) -> Pixels:
        """The network's input, shape (channels, height, width)."""

    def tensor(self, image: ModelImage) -> Pixels:
        """The same, with the axes in the network's own order."""
        return self.normalized(image.pixels).transpose(
            (1, 2, 0) if self.channels_last else (0, 1, 2)
        )

    def rows(self, images: Sequence[ModelImage]) -> Floats:
        return np.array([self.tensor(each).ravel() for each in images], dtype=float)


def tensor_schema(shape: Sequence[int]) -> Schema:
    return Schema((Column(TENSOR_NAME, "tensor", "float32", shape=tuple(shape)),))


class Described(Preprocessing):
    """The steps of an `ImageSpec`, with the rounding of torchvision's and timm's own."""

    def __init__(self, spec: ImageSpec) -> None:
        self._spec, self.channels_last = spec, spec.channels_last
        self._mean, self._std = np.array([spec.mean, spec.std], dtype=np.float32)[..., None, None]

    def seen(self, image: Any) -> ModelImage:
        from PIL import Image

        spec, size = self._spec, self._spec.size[::-1]
        image = image.convert("L") if len(spec.mean) == 1 else image
        image = image.resize(self._scaled(image.size), Image.Resampling[spec.interpolation.upper()])
        corner = [
            -round((side - kept) / 2) if side > kept else (kept - side) // 2
            for side, kept in zip(image.size, size, strict=True)
        ]
        border = tuple(round(255 * level) * (spec.crop_mode == "border") for level in spec.mean)
        (middle := Image.new(image.mode, size, border)).paste(image, tuple(corner))
        return ModelImage.of(middle)

    def _scaled(self, size: tuple[int, int]) -> Sequence[int]:
        """Width and height, before the middle is cut out."""
        resize, mode = self._spec.resize or self._spec.size, self._spec.crop_mode
        if isinstance(resize, int) and mode == "center":
            return [int(resize * side / min(size)) for side in size]
        box = (resize, resize) if isinstance(resize, int) else resize[::-1]
        if mode == "squash" or (mode == "center" and not self._spec.resize):
            return box
        ratio = (max if mode == "border" else min)(size[0] / box[0], size[1] / box[1])
        return [max(1, round(side / ratio)) for side in size]

    def normalized(self, pixels: Pixels) -> Pixels:
        levels = np.ascontiguousarray(pixels.transpose(2, 0, 1)) / np.float32(255)
        return np.asarray((levels - self._mean) / self._std)


class Measured(Preprocessing):
    """The owner's own transform, from a Pillow image to a tensor, which runs as it is.

    Its tensors for flat colours show how it scales and orders the channels. That is undone to get
    the pixels, and done again to a masked copy of them.
    """

    def __init__(self, transform: Callable[[Any], Any], mode: str = "RGB") -> None:
        from PIL import Image

        self._transform = transform
        flat = [in_mode(Image.new("RGB", _FLAT_SIZE, c), mode) for c in ("black", "white", "red")]
        shape = np.shape(transform(flat[0].copy()))
        if len(shape) != 3 or not {shape[0], shape[2]} & {1, 3}:
            raise _unsupported(f"gives the shape {list(shape)}, not one or three planes of pixels")
        self.channels_last = shape[0] not in (1, 3)
        black, white, red = (_middle(self._planes(each)) for each in flat)
        self._black, self._step = black, (white - black) / np.float32(255)
        if not (np.isfinite(self._step) & (self._step != 0)).all():
            raise _unsupported("gives the same for black as for white")
        is_bgr = ((red - black) / self._step).round().ravel().tolist() == [0, 0, 255]
        self._order = np.s_[:: -1 if is_bgr else 1]

    def seen(self, image: Any) -> ModelImage:
        if (planes := self._planes(image))[0].size > _MOST_PIXELS:
            message = f"The model's preprocessing leaves more than {_MOST_PIXELS:,} pixels."
            raise InvalidInput(f"{message} Send a smaller image.", code="model_refused_input")
        levels = ((planes - self._black) / self._step)[self._order]
        whole = levels.round()
        levels = np.where(np.abs(levels - whole) < _NOISE, whole, levels)
        return ModelImage(levels.transpose(1, 2, 0), "RGB" if len(levels) == 3 else "L")

    def normalized(self, pixels: Pixels) -> Pixels:
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)[self._order], dtype=np.float32)
        return np.asarray(planes * self._step + self._black)

    def _planes(self, image: Any) -> Pixels:
        tensor = np.asarray(self._transform(image)).astype(np.float32)
        return tensor.transpose(2, 0, 1) if self.channels_last else tensor


def _middle(planes: Pixels) -> Pixels:
    """Shape (channels, 1, 1). The edges may be padding."""
    return planes[:, planes.shape[1] // 2, planes.shape[2] // 2, None, None]


def _unsupported(fault: str) -> InvalidInput:
    return InvalidInput(
        f"The model's preprocessing {fault}. Register a function from images to scores.",
        code="unsupported_model",
    )
