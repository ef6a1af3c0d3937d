"""An image as superpixels (Achanta and others, 2012), in the pixels that the model sees."""

import base64
import io
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, batches, packed
from whyserve.core.errors import require
from whyserve.core.pixel_maps import by_pixel
from whyserve.modalities.image.conversion import as_viewed, in_mode
from whyserve.modalities.image.parse import file_at
from whyserve.modalities.masker import Masker
from whyserve.modalities.parts import Notes, Parts
from whyserve.model.images import ImageModel, ModelImage, Pixels
from whyserve.model.method import Context, Options

PIXEL_VALUES = 10_000  # what an image's arrays count for, against the limit of a reply

_BLUR_SHARE = 1 / 8  # the Gaussian's standard deviation, as a share of a side
_BLUR_SIDE = 64
_COMPACTNESS = 20
# Saved results hold these words, and a replay compares them.
_IN_PLACE = {"blur": "the picture, blurred", "mean": "the picture's mean colour", "black": "black"}
_RIVAL_CHANGED = (
    "The image in `against` was given this one's size and colour mode, so the base value may "
    "differ from its own prediction."
)


class SuperpixelOptions(Options):
    segments: int = Field(50, ge=2, le=250, description="About how many superpixels.")
    absent: Literal["blur", "mean", "black"] = Field(
        "blur", description="What an absent one shows."
    )


def image_model_of(context: Context) -> ImageModel:
    assert context.model.predictor.images is not None
    return context.model.predictor.images


def image_of(context: Context, row: Floats) -> ModelImage:
    return image_model_of(context).seen(file_at(row[0], context.texts))


def blurred(pixels: Pixels) -> Pixels:
    """A wide Gaussian blur, of the same shape. It is made on a small copy, which is as good."""
    from scipy.ndimage import gaussian_filter

    step = max(1, min(pixels.shape[:2]) // _BLUR_SIDE)
    small = pixels[step // 2 :: step, step // 2 :: step]
    small = gaussian_filter(small, [side * _BLUR_SHARE for side in small.shape[:2]], axes=(0, 1))
    return scaled_like(pixels, small)


def scaled_like(pixels: Pixels, other: Pixels) -> Pixels:
    """The second image, stretched to the shape of the first."""
    from scipy.ndimage import zoom

    if other.shape == pixels.shape:
        return other
    factors = np.divide(pixels.shape, other.shape)
    return np.asarray(zoom(other, factors, order=1, mode="nearest", grid_mode=True), np.float32)


def as_jpeg(image: ModelImage) -> dict[str, str]:
    as_viewed(image.as_pillow()).save(file := io.BytesIO(), "JPEG", quality=90)
    return {"b64": base64.b64encode(file.getvalue()).decode()}


def _absent(image: ModelImage, absent: str) -> Pixels:
    from PIL import Image

    if absent == "blur":
        return blurred(image.pixels)
    if absent == "mean":
        return np.broadcast_to(image.pixels.mean(axis=(0, 1)), image.pixels.shape)
    black = ModelImage.of(in_mode(Image.new("RGB", (1, 1)), image.mode))  # opaque, or full of ink
    return np.broadcast_to(black.pixels, image.pixels.shape)


class SuperpixelMasker(Masker):
    options = SuperpixelOptions
    has_parts = True

    def mask(self, context: Context, row: Floats) -> Parts:
        return Superpixels(context, row, self.chosen)

    def most_players(self) -> int:
        return int(self.chosen.segments)

    def values_per_output(self) -> int:
        return self.most_players() + PIXEL_VALUES

    def reference(self) -> str | None:
        return None if self.scope.has_rivals else _IN_PLACE[self.chosen.absent]


class Superpixels(Parts):
    def __init__(self, context: Context, row: Floats, options: SuperpixelOptions) -> None:
        self._image = image = image_of(context, row)
        slic = require("skimage.segmentation", "pictures").slic
        colours = (ModelImage.of(as_viewed(image.as_pillow())).pixels / 255).astype(float)
        labels = slic(colours, options.segments, _COMPACTNESS, sigma=1, start_label=0)
        self._labels = (
            np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.uint16)
        )
        super().__init__(context, row, np.zeros(int(self._labels.max()) + 1, dtype=np.intp))
        self.warnings += image.warnings
        if context.has_rivals:
            rival = image_of(context, context.background[0])
            if (rival.mode, rival.pixels.shape) != (image.mode, image.pixels.shape):
                rival = ModelImage.of(in_mode(rival.as_pillow(), image.mode))
                self.warnings.append(_RIVAL_CHANGED)
            self._absent = scaled_like(image.pixels, rival.pixels)
        else:
            self._absent = _absent(image, options.absent)

    def predict(self, present: Bools, whole: Floats) -> Floats:
        scores, pixels = [], self._image.pixels
        for batch in batches(len(present), pixels.size // 4):
            masked = [
                replace(self._image, pixels=np.where(own[self._labels, None], pixels, self._absent))
                for own in present[batch]
            ]
            scores.append(image_model_of(self.context).score_images(masked, self.context.units))
        self.context.model.count(len(present))
        return np.concatenate(scores)

    def notes(self, values: Floats, stderr: Floats) -> Notes:
        parts = [
            {"segment": at, "attribution": value + 0.0, "stderr": error}
            for at, (value, error) in enumerate(zip(values.tolist(), stderr.tolist(), strict=True))
        ]
        return {
            "parts": [parts],
            "segments": [packed(self._labels)],
            "picture": [as_jpeg(self._image)],
        }

    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        return np.asarray(
            np.bincount(self._labels.ravel(), by_pixel(attributions[0]).ravel()), float
        )
