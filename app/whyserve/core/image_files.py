"""Images as callers hold them: files, their bytes, Pillow images and arrays."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, unpacked

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")


def image_paths(path: Path) -> list[Path]:
    """The file itself, or those below a folder, in order."""
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [
        each for each in paths if each.suffix.lower() in SUFFIXES and not each.name.startswith(".")
    ]


def is_image(given: Any) -> bool:
    if isinstance(given, str | Path):
        return (
            str(given).lower().endswith(SUFFIXES)
            and len(str(given)) < 1_000
            and Path(given).is_file()
        )
    is_array = (
        getattr(given, "ndim", 0) == 3 and str(given.dtype) == "uint8" and given.shape[2] in (3, 4)
    )
    return is_array or isinstance(given, bytes) or hasattr(given, "getexif")


def as_b64(image: Any) -> str:
    if isinstance(image, str | Path):
        image = Path(image).read_bytes()
    if not isinstance(image, bytes):
        from PIL import Image, ImageOps

        image = image if hasattr(image, "getexif") else Image.fromarray(image)
        ImageOps.exif_transpose(image).convert("RGB").save(
            file := io.BytesIO(), "PNG", compress_level=1
        )
        image = file.getvalue()
    return base64.b64encode(image).decode()


def by_pixel(entry: Mapping[str, Any]) -> Floats:
    """An image's attribution as (height, width). A superpixel's value is spread evenly."""
    if "map" in entry:
        return unpacked(entry["map"]).astype(float)
    labels = unpacked(entry["segments"])
    values = np.array([part["attribution"] for part in entry["parts"]])
    return np.asarray(values / np.bincount(labels.ravel()))[labels]
