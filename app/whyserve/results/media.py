"""The parts and the arrays of an attribution to a text or an image."""

import base64
import io
from typing import Any

import numpy as np

from whyserve.core.pixel_maps import by_pixel
from whyserve.core.wording import Json

_BLOCKS = 32  # along each side of a map, for `verify`


def seen_image(entry: Json) -> Any:
    """The pixels that the model saw, as a Pillow image."""
    from PIL import Image

    return Image.open(io.BytesIO(base64.b64decode(entry["picture"]["b64"])), formats=["JPEG"])


def comparable_media(entry: Json) -> Json:
    """Without the JPEG, whose bytes depend on its library, and with a map as sums of blocks."""
    fields = {key: value for key, value in entry.items() if key != "picture"}
    if "map" in entry:
        try:
            pixels = by_pixel(entry)
        except (ValueError, OSError, EOFError):
            return fields
        for axis, length in enumerate(pixels.shape):
            pixels = np.add.reduceat(pixels, np.arange(0, length, -(-length // _BLOCKS)), axis=axis)
        fields["map"] = pixels.tolist()
    return fields
