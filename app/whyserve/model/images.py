"""What a model of images offers beyond its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from whyserve.core.arrays import Floats
from whyserve.core.units import Units

Pixels = NDArray[np.float32]  # (height, width, bands), from 0 to 255 in an image of 8 bits


@dataclass(frozen=True, eq=False)
class ModelImage:
    """An image as a model sees it: converted, scaled and cut by its own preprocessing."""

    pixels: Pixels
    mode: str = "RGB"  # Pillow's name for the bands
    warnings: Sequence[str] = ()  # what was done to it that its sender should know
    info: Mapping[Any, Any] = field(default_factory=dict)  # Pillow's, such as a colour profile

    @classmethod
    def of(cls, image: Any, warnings: Sequence[str] = ()) -> Self:
        pixels = np.atleast_3d(np.asarray(image, dtype=np.float32))
        return cls(pixels, image.mode, warnings, image.info)

    def as_pillow(self) -> Any:
        from PIL import Image

        kind = np.asarray(Image.new(self.mode, (1, 1))).dtype
        cells = self.pixels if kind.kind == "f" else self.pixels.round()
        if kind.kind == "u":
            cells = cells.clip(0, np.iinfo(kind).max)
        packing = "1;8" if self.mode == "1" else self.mode
        size = self.pixels.shape[1::-1]
        image = Image.frombytes(self.mode, size, cells.astype(kind).tobytes(), "raw", packing)
        image.info.update(self.info)
        return image


class ImageModel(Protocol):
    def seen(self, file: str) -> ModelImage:
        """`file` is in base64."""

    def score_images(self, images: Sequence[ModelImage], units: Units) -> Floats:
        """Shape (images, outputs), for images of one mode and size."""

    def as_tensor(self, pixels: Pixels) -> Any:
        """The network's input, with channels first, as `forward` takes a batch of them."""

    def forward(self, batch: Any, units: Units) -> Any: ...
