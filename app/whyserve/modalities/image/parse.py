"""One picture, sent as its file's bytes."""

from __future__ import annotations

import base64
import binascii
import io
import warnings
from typing import Any

import numpy as np

from whyserve.core.errors import InvalidInput, describe_exception, require
from whyserve.core.schema import PICTURE_NAME, Schema

MAX_BYTES = 16 * 2**20
MAX_PIXELS = 25_000_000
MAX_ASPECT = 50  # a sliver grows huge when its shorter side is scaled up

_FORMATS = ("PNG", "JPEG", "WEBP")
_EXPECTED = (
    'expected {"b64": "…"}, with the bytes of a PNG, JPEG or WebP file; never a URL or a path'
)


def picture_of(schema: Schema, code: float) -> Any:
    """The picture of a canonical value."""
    if np.isnan(code) or code >= 0:
        raise InvalidInput("The picture is missing.", code="model_refused_input")
    return decoded(schema.columns[0].display(float(code))["b64"])


def decoded(text: str) -> Any:
    """Upright by its EXIF data, and in RGB."""
    from PIL import ImageOps

    try:
        return ImageOps.exif_transpose(opened(text)).convert("RGB")
    except (OSError, ValueError, SyntaxError) as error:
        detail = f"The picture can't be decoded. {describe_exception(error)}"
        raise InvalidInput(detail, code="model_refused_input") from error


def checked(instance: Any) -> str:
    """From the file's header alone."""
    if isinstance(instance, list) and len(instance) == 1:
        instance = instance[0]
    value = instance.get(PICTURE_NAME, instance) if isinstance(instance, dict) else None
    if not isinstance(value, dict) or not isinstance(text := value.get("b64"), str):
        raise ValueError(_EXPECTED)
    if len(text) > MAX_BYTES * 4 // 3 + 4:
        raise ValueError(f"a picture's file is limited to {MAX_BYTES // 2**20} MB")
    width, height = opened(text := "".join(text.split())).size
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"a picture is limited to {MAX_PIXELS:,} pixels, and this has {width * height:,}"
        )
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(f"one side may be {MAX_ASPECT} times the other at most")
    return text


def opened(text: str) -> Any:
    image = require("PIL.Image", "pictures")
    try:
        with warnings.catch_warnings(action="ignore"):  # our own limit is lower
            return image.open(io.BytesIO(base64.b64decode(text, validate=True)), formats=_FORMATS)
    except image.DecompressionBombError:
        raise ValueError(f"a picture is limited to {MAX_PIXELS:,} pixels") from None
    except (binascii.Error, OSError, ValueError):
        raise ValueError(_EXPECTED) from None
