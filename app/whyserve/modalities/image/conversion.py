"""From an image's file to a Pillow image in a mode that the model takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import HAS_MORE_FRAMES
from whyserve.modalities.image.parse import WAS_TURNED, decoded

Ground = Literal["white", "black"]

_USUAL_TOPS = (1, 255, 65_535)  # of the values of an image that has more than 8 bits
_FAINT = 8  # levels of 255, within which an image counts as blank

_FIRST_FRAME = "The image has several frames or pages, and only the first is explained."
_IGNORED = "The model ignores transparency, so it saw the colours that lie under it."
_CLIPPED = "The image has more than 8 bits, and this version clips it to 255. Register it again."
_TURNED = "The image was turned upright by its EXIF data, which the model's own code ignores."
_WOULD_BE_BLANK = " The model's own code ignores transparency, and would have seen a blank."


@dataclass(frozen=True)
class Conversion:
    """An image in one of `modes` stays as it is. Any other becomes what a viewer shows."""

    modes: tuple[str, ...] = ("RGB",)  # Pillow's; the first is the one that others are put in
    # What a transparent image is laid on. None where the model's own code drops the transparency.
    ground: Ground | None = "white"
    upright: bool = True  # whether an image is turned by its EXIF data
    size: tuple[int, int] | None = None  # width and height, if the model takes no other
    # Modes, or `WAS_TURNED`, for which the model's own code would answer otherwise.
    warns_of: tuple[str, ...] = ()
    rescues: bool = True  # whether an image is scaled, or laid on a ground, rather than lost

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        return cls(**fields)

    def open(self, file: str) -> tuple[Any, list[str]]:
        """The image of a file in base64, and warnings that say what was done to it."""
        return self.convert(decoded(file, upright=self.upright))

    def convert(self, image: Any) -> tuple[Any, list[str]]:
        warnings = [_FIRST_FRAME] * (HAS_MORE_FRAMES in image.info)
        warnings += [_TURNED] * (WAS_TURNED in image.info and WAS_TURNED in self.warns_of)
        if image.mode in self.warns_of:
            warnings.append(
                f"The model's own code answers otherwise for an image in mode {image.mode}. It got "
                f"this one in {self.modes[0]}, like its data."
            )
        if is_deep(image) and image.mode not in self.modes:
            image = self._in_8_bits(image, warnings)
        if image.has_transparency_data:
            image = image if image.mode in ("LA", "RGBA") else image.convert("RGBA")
            image = self._laid(image, warnings)
        if image.mode not in self.modes:
            image = in_mode(image, self.modes[0])
        if self.size and image.size != self.size:
            warnings.append(
                "The model takes only {} by {} pixels, so the image was scaled.".format(*self.size)
            )
            image = image.resize(self.size)
        return image, warnings

    def _in_8_bits(self, image: Any, warnings: list[str]) -> Any:
        if image.mode not in ("I;16", "I", "F"):  # Pillow can't scale other orders of bytes
            image = image.convert("I")
        low, high = _range_of(image)
        if (low, high) != (0, 255) and not self.rescues:
            warnings.append(_CLIPPED)
        elif (low, high) != (0, 255):
            warnings.append(f"The image's values, from {low:g} to {high:g}, were scaled to 8 bits.")
            image = image.point(lambda value: (value - low) * (255 / (high - low)) + 0.5)
        return image.convert("L")

    def _laid(self, image: Any, warnings: list[str]) -> Any:
        """An image that has an alpha band, on its ground unless the model takes it as it is."""
        from PIL import Image

        *colours, (least_opaque, _) = image.getextrema()
        if least_opaque == 255:
            return image
        is_flat = all(high - low < _FAINT for low, high in colours)
        if self.ground is None and not (is_flat and self.rescues):
            warnings.append(_IGNORED)
            return image
        if self.ground and (image.mode in self.modes or "RGBA" in self.modes):
            return image if image.mode in self.modes else image.convert("RGBA")
        usual, other = ("black", "white") if self.ground == "black" else ("white", "black")
        laid = Image.new("RGB", image.size)
        for ground in (usual, other, usual):  # white ink needs black
            laid.paste(ground, (0, 0, *laid.size))
            laid.paste(image, mask=image)
            if not _is_blank(laid):
                break
        because = "" if self.ground else _WOULD_BE_BLANK
        warnings.append(f"The image is partly transparent, and was laid on {ground}.{because}")
        return laid


def is_lost_in_rgb(image: Any) -> bool:
    """Whether Pillow's own conversion to RGB would clip it, or leave a blank of it."""
    if is_deep(image):
        return _range_of(image.convert("F")) != (0, 255)
    return is_transparent(image) and _is_blank(image.convert("RGBA").convert("RGB"))


def is_transparent(image: Any) -> bool:
    return bool(image.has_transparency_data and image.convert("RGBA").getextrema()[3][0] < 255)


def is_deep(image: Any) -> bool:
    """Whether it is a grey image with more than 8 bits."""
    return bool(image.mode[0] in "IF")


def in_mode(image: Any, mode: str) -> Any:
    """An image of 8 bits in another mode. White stays white in one of 16 bits."""
    image = image if image.mode == "RGB" else image.convert("RGB")
    if mode.startswith("I;16"):
        return image.convert("L").convert("I").point(lambda value: value * 257).convert(mode)
    return image if mode == "RGB" else image.convert(mode)


def as_viewed(image: Any) -> Any:
    """An image of any mode in RGB, as a viewer shows it."""
    return Conversion().convert(image)[0]


def _range_of(image: Any) -> tuple[float, float]:
    """The values that stand for black and white in a deep image."""
    low, high = image.getextrema()
    if not math.isfinite(high - low):
        raise InvalidInput("The image has values that aren't finite.", code="model_refused_input")
    tops = [top for top in _USUAL_TOPS if low >= 0 and high <= top]
    return (0, tops[0]) if tops else (low, max(high, low + 1))


def _is_blank(image: Any) -> bool:
    return all(high - low < _FAINT for low, high in image.getextrema())
