"""An image as superpixels (Achanta and others, 2012), in the pixels that the model sees."""

import base64
import io
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, batches, packed
from whyserve.core.errors import require
from whyserve.core.image_files import by_pixel
from whyserve.modalities.image.parse import image_of
from whyserve.modalities.masker import Masker
from whyserve.modalities.parts import Notes, Parts
from whyserve.model.media import ImageModel, Pixels
from whyserve.model.method import Context, Options

PIXEL_VALUES = 10_000  # what an image's arrays count for, against the limit of a reply

_BLUR_SHARE = 1 / 8  # the Gaussian's standard deviation, as a share of a side
_BLUR_SIDE = 64
_COMPACTNESS = 20
# Saved results hold these words, and a replay compares them.
_IN_PLACE = {"blur": "the picture, blurred", "mean": "the picture's mean colour", "black": "black"}


class SuperpixelOptions(Options):
    segments: int = Field(50, ge=2, le=250, description="About how many superpixels.")
    absent: Literal["blur", "mean", "black"] = Field(
        "blur", description="What an absent one shows."
    )


def image_model_of(context: Context) -> ImageModel:
    assert context.model.predictor.images is not None
    return context.model.predictor.images


def pixels_of(context: Context, row: Floats) -> Pixels:
    """A row's image as the model's preprocessing scales and crops it."""
    return image_model_of(context).seen(image_of(row[0], context.texts))


def blurred(pixels: Pixels) -> Pixels:
    """A wide Gaussian blur, of the same shape. It is made on a small copy, which is as good."""
    from scipy.ndimage import gaussian_filter, zoom

    step = max(1, min(pixels.shape[:2]) // _BLUR_SIDE)
    small = pixels[step // 2 :: step, step // 2 :: step]
    small = gaussian_filter(small, [side * _BLUR_SHARE for side in small.shape[:2]], axes=(0, 1))
    larger = zoom(
        small, np.divide(pixels.shape, small.shape), order=1, mode="nearest", grid_mode=True
    )
    return np.asarray(larger, np.float32)


def as_jpeg(pixels: Pixels) -> dict[str, str]:
    from PIL import Image

    shown = np.broadcast_to(pixels.round().clip(0, 255).astype(np.uint8), (*pixels.shape[:2], 3))
    Image.fromarray(np.ascontiguousarray(shown)).save(file := io.BytesIO(), "JPEG", quality=90)
    return {"b64": base64.b64encode(file.getvalue()).decode()}


class SuperpixelMasker(Masker):
    options = SuperpixelOptions
    has_parts = True

    def mask(self, context: Context, row: Floats) -> Parts:
        return Superpixels(context, row, self.chosen)

    def most_players(self) -> int:
        return int(self.chosen.segments)

    def values_per_output(self) -> int:
        return self.most_players() + PIXEL_VALUES

    def reference(self) -> str:
        return _IN_PLACE[self.chosen.absent]


class Superpixels(Parts):
    def __init__(self, context: Context, row: Floats, options: SuperpixelOptions) -> None:
        self._pixels = pixels = pixels_of(context, row)
        slic = require("skimage.segmentation", "pictures").slic
        colours = np.broadcast_to(pixels / 255, (*pixels.shape[:2], 3)).astype(float)
        labels = slic(colours, options.segments, _COMPACTNESS, sigma=1, start_label=0)
        self._labels = (
            np.unique(labels, return_inverse=True)[1].reshape(labels.shape).astype(np.uint16)
        )
        super().__init__(context, row, np.zeros(int(self._labels.max()) + 1, dtype=np.intp))
        level = pixels.mean(axis=(0, 1)) * (options.absent == "mean")
        self._absent = (
            blurred(pixels) if options.absent == "blur" else np.broadcast_to(level, pixels.shape)
        )

    def predict(self, present: Bools, whole: Floats) -> Floats:
        scores = []
        for batch in batches(len(present), self._pixels.size // 4):
            shown = [
                np.where(own[self._labels, None], self._pixels, self._absent)
                for own in present[batch]
            ]
            scores.append(image_model_of(self.context).score_pixels(shown, self.context.units))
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
            "picture": [as_jpeg(self._pixels)],
        }

    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        return np.asarray(
            np.bincount(self._labels.ravel(), by_pixel(attributions[0]).ravel()), float
        )
