"""One picture, sent as its file's bytes."""

from __future__ import annotations

import base64
import binascii
import io
import warnings
from typing import Any

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.columns import Unseen, unseen_code
from whyserve.core.errors import InvalidInput, describe_exception, require
from whyserve.core.heavy import is_frame
from whyserve.core.schema import PICTURE_NAME, Players, Schema
from whyserve.modalities.base import Groups, Instance, Modality
from whyserve.modalities.faults import RowFaults

MAX_BYTES = 16 * 2**20
MAX_PIXELS = 25_000_000
MAX_ASPECT = 50  # a sliver grows huge when its shorter side is scaled up

_FORMATS = ("PNG", "JPEG", "WEBP")
_EXPECTED = (
    'expected {"b64": "…"}, with the bytes of a PNG, JPEG or WebP file; never a URL or a path'
)


class Image(Modality):
    name = "picture"

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return schema.is_picture

    def read(self, data: Any, faults: RowFaults) -> Batch:
        if is_frame(data):
            data = data.to_dict("records")
        values, unseen = np.zeros((len(data), 1)), Unseen()
        for index, instance in enumerate(data):
            try:
                text = _checked(instance)
            except ValueError as error:
                faults.add(index, str(error), PICTURE_NAME)
                continue
            values[index] = code = unseen_code(text)
            unseen[code] = text
        return Batch(values, unseen)

    def show(self, batch: Batch) -> list[Instance]:
        files = self.schema.columns[0].display_all(batch.values[:, 0], batch.texts)
        return [{PICTURE_NAME: file} for file in files]

    def players(self, groups: Groups) -> Players:
        if groups:
            raise InvalidInput.at(["groups"], "a picture has no columns to group")
        return Players((PICTURE_NAME,), np.zeros(1, dtype=np.intp))

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """Only its size, since the request holds its bytes."""
        width, height = _opened(instance[PICTURE_NAME]["b64"]).size
        return {PICTURE_NAME: {"width": width, "height": height}}


def picture_of(schema: Schema, code: float) -> Any:
    """The picture of a canonical value."""
    if np.isnan(code) or code >= 0:
        raise InvalidInput("The picture is missing.", code="model_refused_input")
    return decoded(schema.columns[0].display(float(code))["b64"])


def decoded(text: str) -> Any:
    """Upright by its EXIF data, and in RGB."""
    from PIL import ImageOps

    try:
        return ImageOps.exif_transpose(_opened(text)).convert("RGB")
    except (OSError, ValueError, SyntaxError) as error:
        detail = f"The picture can't be decoded. {describe_exception(error)}"
        raise InvalidInput(detail, code="model_refused_input") from error


def _checked(instance: Any) -> str:
    """From the file's header alone."""
    if isinstance(instance, list) and len(instance) == 1:
        instance = instance[0]
    value = instance.get(PICTURE_NAME, instance) if isinstance(instance, dict) else None
    if not isinstance(value, dict) or not isinstance(text := value.get("b64"), str):
        raise ValueError(_EXPECTED)
    if len(text) > MAX_BYTES * 4 // 3 + 4:
        raise ValueError(f"a picture's file is limited to {MAX_BYTES // 2**20} MB")
    width, height = _opened(text := "".join(text.split())).size
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"a picture is limited to {MAX_PIXELS:,} pixels, and this has {width * height:,}"
        )
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(f"one side may be {MAX_ASPECT} times the other at most")
    return text


def _opened(text: str) -> Any:
    image = require("PIL.Image", "pictures")
    try:
        with warnings.catch_warnings(action="ignore"):  # our own limit is lower
            return image.open(io.BytesIO(base64.b64decode(text, validate=True)), formats=_FORMATS)
    except image.DecompressionBombError:
        raise ValueError(f"a picture is limited to {MAX_PIXELS:,} pixels") from None
    except (binascii.Error, OSError, ValueError):
        raise ValueError(_EXPECTED) from None
