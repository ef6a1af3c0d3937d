"""The images of a registration. They are kept in the manifest, so only a few small ones are."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import image_paths, is_image
from whyserve.modalities.image.parse import decoded
from whyserve.model.spec import Spec

STORED_IMAGES = 16

_STORED_SIDE, _STORED_CHARACTERS = 448, 100_000


def images_in(data: Any) -> list[Any] | None:
    """The images of a folder or a list; None if the data is something else."""
    if isinstance(data, str | Path):
        return image_paths(Path(data)) or None
    return data if isinstance(data, list) and data and all(map(is_image, data)) else None


def kept_images(count: int, labels: Any, spec: Spec) -> Ints:
    """The positions of a seeded choice, in order."""
    if spec.groups or spec.free_text or spec.categorical or spec.target:
        raise InvalidInput.at(["spec"], "images have no columns to group, name or take labels from")
    if labels is not None and len(labels) != count:
        raise InvalidInput.at(["labels"], f"there are {len(labels)} labels for {count} rows")
    return np.sort(np.random.default_rng(0).permutation(count)[:STORED_IMAGES])


def scaled_down(file: str) -> str:
    """A file in base64: itself if it is small, and otherwise a thumbnail of it."""
    if len(file) <= _STORED_CHARACTERS:
        return file
    (image := decoded(file)).thumbnail((_STORED_SIDE, _STORED_SIDE))
    image.save(thumbnail := io.BytesIO(), "JPEG", quality=90)
    return base64.b64encode(thumbnail.getvalue()).decode()
