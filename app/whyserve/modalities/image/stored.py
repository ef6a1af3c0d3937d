"""The images of a registration. They are kept in the manifest, so only a few small ones are."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64, image_paths, images_among
from whyserve.modalities.image.conversion import is_deep, is_transparent
from whyserve.modalities.image.parse import decoded, opened
from whyserve.model.spec import Spec

STORED_IMAGES = 16

_STORED_SIDE, _STORED_CHARACTERS = 448, 100_000


def images_in(data: Any, *, stacked: bool = False) -> list[Any] | None:
    """The images of a folder or a sequence; None if the data is something else.

    One array of four axes is a tensor, unless `stacked` says that it holds images.
    """
    if isinstance(data, str | Path):
        return image_paths(Path(data)) or None
    return images_among(data) if stacked or getattr(data, "ndim", 0) != 4 else None


def kept_images(count: int, labels: Any, spec: Spec) -> Ints:
    """The positions of a seeded choice, in order."""
    if spec.groups or spec.free_text or spec.categorical or spec.target:
        raise InvalidInput.at(["spec"], "images have no columns to group, name or take labels from")
    if labels is not None and len(labels) != count:
        raise InvalidInput.at(["labels"], f"there are {len(labels)} labels for {count} rows")
    return np.sort(np.random.default_rng(0).permutation(count)[:STORED_IMAGES])


def scaled_down(file: str) -> str:
    """A file in base64: itself if it is small, and otherwise a thumbnail of it."""
    if len(file) <= _STORED_CHARACTERS:  # the explorer shows it, so a browser must read it
        return as_b64(decoded(file)) if opened(file).format in ("TIFF", "PPM") else file
    image = decoded(file)
    if is_deep(image) or is_transparent(image):  # no JPEG holds these, so they get less room
        wide = image.convert("F" if is_deep(image) else "RGBA")
        wide.thumbnail((_STORED_SIDE // 2, _STORED_SIDE // 2))
        return as_b64(wide.convert("I").convert(image.mode) if image.mode[0] == "I" else wide)
    image = image if image.mode in ("L", "RGB") else image.convert("RGB")
    image.thumbnail((_STORED_SIDE, _STORED_SIDE))
    image.save(thumbnail := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(thumbnail.getvalue()).decode()
