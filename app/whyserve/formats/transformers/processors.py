"""Open a stored image processor so that it gives the same tensors on any server.

transformers picks torchvision's code where that is installed, and Pillow's otherwise. The two
round a scaled pixel differently.
"""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import transformers
from PIL.Image import Resampling
from transformers.image_processing_backends import PilBackend

from whyserve.formats.transformers.opening import SAFELY

# Stored names. `torch` is Pillow's processor with torch's scaling, which is what torchvision
# calls. None leaves the choice to transformers.
Backend = Literal["pil", "torch", "torchvision"] | None
# For the owner's backend, those that may give its tensors. The first needs the least.
STAND_INS: dict[str, tuple[Backend, ...]] = {
    "pil": ("pil",),
    "torchvision": ("torch", "torchvision"),
}

_MODES = {Resampling.NEAREST: "nearest-exact"}  # torch's names, where they aren't Pillow's


class _ScaledByTorch(PilBackend):
    def resize(self, image: Any, size: Any, resample: Any = None, *_: Any, **__: Any) -> Any:
        shape = super().resize(image[:1], size, Resampling.NEAREST).shape[1:]
        how = Resampling(Resampling.BILINEAR if resample is None else resample)
        planes = torch.from_numpy(np.require(image, requirements="W"))[None]
        mode = _MODES.get(how, how.name.lower())
        scaled = torch.nn.functional.interpolate(
            planes, shape, mode=mode, antialias=how != Resampling.NEAREST
        )
        return scaled[0].numpy()


def open_processor(folder: Path, backend: Backend) -> Any:
    reader: Any = transformers.AutoImageProcessor
    library = "pil" if backend == "torch" else backend
    processor = reader.from_pretrained(folder, backend=library, **SAFELY)
    if library not in (None, getattr(processor, "backend", None)):
        raise ImportError(f"its image processor needs {library}")
    if backend == "torch":
        own = type(processor)
        processor.__class__ = type(own.__name__, (own, _ScaledByTorch), {})
    return processor


def pixel_values(processor: Any, image: Any) -> Any:
    """The tensor of one Pillow image, without the axis of a batch."""
    return processor(images=image, return_tensors="pt")["pixel_values"][0]
