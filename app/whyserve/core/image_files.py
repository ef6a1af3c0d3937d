"""Images as callers hold them: files, their bytes, Pillow images and arrays."""

import base64
import io
import os
import re
import warnings
from pathlib import Path
from typing import Any

from whyserve.core.errors import DataWarning, require

FORMATS = {  # by Pillow's names
    "PNG": (".png", ".apng"),
    "JPEG": (".jpg", ".jpeg", ".jfif", ".jpe", ".pjpeg", ".mpo"),
    "WEBP": (".webp",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "AVIF": (".avif",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm"),
}
FORMATS_IN_WORDS = "PNG, JPEG, WebP, GIF, BMP, TIFF, AVIF or PNM"
SUFFIXES = tuple(suffix for own in FORMATS.values() for suffix in own)
ORIENTATION = 0x0112  # its EXIF tag
HAS_MORE_FRAMES = "More frames"  # a key in the `info` of an image that is one frame of several

_UNREAD = (".heic", ".heif", ".jxl", ".jp2", ".svg", ".psd", ".ico", ".tga", ".dcm", ".dng")
_SIGNATURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_NEAREST_MODE = {"HSV": "RGB", "RGBX": "RGB", "RGBa": "RGBA", "PA": "RGBA"}  # that a TIFF holds


def image_paths(path: Path) -> list[Path]:
    """The file itself, or the images below a folder, in order. Hidden files are left out."""
    below = sorted(path.rglob("*")) if path.is_dir() else [path]
    files = [
        each
        for each in below
        if each.is_file() and not any(part[0] == "." for part in each.relative_to(path).parts)
    ]
    if unread := [each.name for each in files if each.suffix.lower() in _UNREAD]:
        message = f"Left out {len(unread)} of the images, such as {unread[0]}: save them as"
        warnings.warn(f"{message} {FORMATS_IN_WORDS}.", DataWarning, stacklevel=2)
    return [each for each in files if _is_image_file(each)]


def _is_image_file(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    with path.open("rb") as file:  # a download often has no ending, or an odd one
        return bool(_SIGNATURE.match(file.read(12)))


def is_image(given: Any) -> bool:
    """Whether it is an image's path or bytes, a Pillow image, or an array of pixels."""
    if isinstance(given, str | Path):
        is_named = isinstance(given, Path) or given.lower().endswith(SUFFIXES)
        return is_named and os.path.isfile(given) and _is_image_file(Path(given))
    if _is_array(given):
        if given.ndim == 2 or given.shape[2:] == (1,):
            return given.dtype.name in ("uint8", "uint16")
        return given.dtype.name == "uint8" and given.shape[2:] in ((3,), (4,))
    return isinstance(given, bytes) or hasattr(given, "getexif")


def images_among(data: Any) -> list[Any] | None:
    """The members of a list, a tuple, a Series or an array, if each is an image."""
    is_sequence = isinstance(data, list | tuple) or getattr(data, "ndim", 0) in (1, 4)
    return list(data) if is_sequence and len(data) and all(map(is_image, data)) else None


def as_b64(image: Any) -> str:
    """An image's file in base64. One that has no file gets one that loses nothing."""
    if isinstance(image, str | Path):
        image = Path(image).read_bytes()
    if _is_array(image):
        cells = image[..., 0] if image.shape[2:] == (1,) else image
        image = require("PIL.Image", "pictures").fromarray(cells)
    return base64.b64encode(image if isinstance(image, bytes) else file_of(image)).decode()


def file_of(image: Any) -> bytes:
    """A Pillow image with its mode, colour profile and orientation, and no other EXIF data."""
    from PIL import Image, PngImagePlugin

    image.load()  # a TIFF is turned upright only now
    exif, notes = Image.Exif(), PngImagePlugin.PngInfo()
    if (orientation := image.getexif().get(ORIENTATION)) in range(2, 9):
        exif[ORIENTATION] = int(orientation)
    if has_more_frames(image):
        notes.add_text(HAS_MORE_FRAMES, "yes")
    image, file = image.copy(), io.BytesIO()  # without the tags of the file that it came from
    options = {"exif": exif} if exif else {}
    if image.mode in _PNG_MODES:
        image.save(file, "PNG", compress_level=1, pnginfo=notes, **options)
    else:
        image.convert(_NEAREST_MODE.get(image.mode, image.mode)).save(file, "TIFF", **options)
    return file.getvalue()


def has_more_frames(image: Any) -> bool:
    if image.format == "MPO":  # a camera's JPEG, whose other frames are previews or depth maps
        return False
    return HAS_MORE_FRAMES in image.info or bool(getattr(image, "is_animated", False))


def _is_array(given: Any) -> bool:
    """Told by its traits, since the client doesn't import NumPy."""
    return hasattr(given, "dtype") and hasattr(given, "__array_interface__")
