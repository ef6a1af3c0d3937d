"""One image, sent as its file's bytes."""

from __future__ import annotations

import binascii
import io
import warnings
from typing import Any

import numpy as np

from whyserve.core.batch import Texts
from whyserve.core.errors import InvalidInput, describe_exception, require
from whyserve.core.image_files import (
    FORMATS,
    FORMATS_IN_WORDS,
    HAS_MORE_FRAMES,
    ORIENTATION,
    has_more_frames,
)
from whyserve.core.schema import IMAGE_NAME

MAX_BYTES = 16 * 2**20
MAX_PIXELS = 25_000_000
MAX_ANIMATED_WEBP_PIXELS = 9_000_000
MAX_ASPECT = 50  # a sliver grows huge when its shorter side is scaled up
WAS_TURNED = "Turned upright"

_EXPECTED = (
    f'expected {{"b64": "…"}}, with the bytes of a {FORMATS_IN_WORDS} file; never a URL or a path'
)
_ARRAY = f"{_EXPECTED}. In Python, an array will do if it is (height, width, 3) of uint8"


def file_at(code: float, texts: Texts) -> str:
    """The file in base64 that a cell of a batch stands for."""
    if np.isnan(code) or code >= 0:
        raise InvalidInput("The image is missing.", code="model_refused_input")
    return texts[int(code)]


def decoded(text: str, *, upright: bool = True) -> Any:
    """The first frame of a file in base64, as a Pillow image in the file's own mode.

    Its `info` has `HAS_MORE_FRAMES` if there are others, and `WAS_TURNED` if `upright` turned it
    by its EXIF data.
    """
    from PIL import ImageOps

    try:
        image = opened(text)
        if has_more_frames(image):
            image.info[HAS_MORE_FRAMES] = "yes"
        if _is_large_webp(image):
            info, mode, image = image.info, image.mode, None  # it holds two copies of the file
            image = _decoded_webp(_file(text), mode, info)
        image.load()
        if upright and image.getexif().get(ORIENTATION) in range(2, 9):
            ImageOps.exif_transpose(image, in_place=True)
            image.info[WAS_TURNED] = "yes"
        return image
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's readers has its own for a damaged file
        detail = f"The image can't be decoded. {describe_exception(error)}"
        raise InvalidInput(detail, code="model_refused_input") from error


def checked(instance: Any) -> str:
    """An instance's file in base64, if its header is within the limits."""
    if isinstance(instance, list) and len(instance) == 1:
        instance = instance[0]
    value = instance.get(IMAGE_NAME, instance) if isinstance(instance, dict) else None
    if not isinstance(value, dict) or not isinstance(text := value.get("b64"), str):
        raise ValueError(_ARRAY if isinstance(instance, list) else _EXPECTED)
    if len(text) > MAX_BYTES * 4 // 3 + 4:
        raise ValueError(f"an image's file is limited to {MAX_BYTES // 2**20} MB")
    image = opened(text := "".join(text.split()))  # the same object, unless it has white space
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"an image is limited to {MAX_PIXELS:,} pixels, and this has {width * height:,}"
        )
    if _is_large_webp(image) and image.is_animated:
        raise ValueError(f"an animated WebP is limited to {MAX_ANIMATED_WEBP_PIXELS:,} pixels")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(f"one side may be {MAX_ASPECT} times the other at most")
    return text


def opened(text: str) -> Any:
    """A Pillow image of which only the header has been read."""
    image = require("PIL.Image", "pictures")
    try:
        with warnings.catch_warnings(action="ignore"):  # our own limit is lower
            return image.open(io.BytesIO(_file(text)), formats=[*FORMATS])
    except image.DecompressionBombError:
        raise ValueError(f"an image is limited to {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, RuntimeError):
        raise ValueError(f"{_EXPECTED}. These bytes are none that Pillow can read") from None


def _file(text: str) -> bytes:
    return binascii.a2b_base64(text, strict_mode=True)  # `b64decode` would copy the text first


def _is_large_webp(image: Any) -> bool:
    return bool(image.format == "WEBP" and image.width * image.height > MAX_ANIMATED_WEBP_PIXELS)


def _decoded_webp(file: bytes, mode: str, info: dict[str, Any]) -> Any:
    """Pillow decodes every WebP as an animation, with four copies of the frame. This takes two."""
    from PIL import Image

    webp = require("webp", "pictures")
    try:
        image = Image.fromarray(webp.WebPData.from_buffer(file).decode(webp.WebPColorMode[mode]))
    except webp.WebPError as error:
        raise ValueError(error) from None
    image.info.update(info)
    return image
