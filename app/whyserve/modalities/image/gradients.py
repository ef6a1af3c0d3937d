"""An image as its network's input tensor. Attributions are a map of the pixels that it saw."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, packed
from whyserve.core.batch import Batch
from whyserve.modalities.differentiable import Differentiable, GradientView
from whyserve.modalities.image.mask import (
    PIXEL_VALUES,
    as_jpeg,
    blurred,
    image_model_of,
    image_of,
    scaled_like,
)
from whyserve.model.images import ModelImage, Pixels
from whyserve.model.method import Attribution, Context, Options

# Saved results hold these words, and a replay compares them.
_IN_WORDS = {"blur": "the picture, blurred", "zeros": "a tensor of zeros", "black": "black"}


class PixelOptions(Options):
    reference: Literal["blur", "zeros", "black"] = Field(
        "blur",
        description="`zeros` is in the tensor, so it is the mean colour of the training data.",
    )


class PixelView(GradientView):
    options = PixelOptions
    has_grid = True

    def reference(self) -> str | None:
        return _IN_WORDS.get(str(self.baseline))

    def values_per_output(self) -> int:
        return 2 * PIXEL_VALUES

    def deeplift_cost(self) -> float:
        return super().deeplift_cost() * (1 if self.baseline else len(self.scope.background))

    def split(
        self, context: Context, rows: Floats, k: int, given: Batch | None
    ) -> Iterator[Differentiable]:
        from whyserve.gradients.autograd.backend import AutogradBackend

        model, network = context.model, image_model_of(context)
        forward = partial(network.forward, units=context.units)
        for row in rows:
            predictions, image = model.score_rows(row[None], context.units), image_of(context, row)
            baselines = self._baselines(context, image.pixels)
            backend = AutogradBackend(
                forward, network.as_tensor(image.pixels), baselines, model.count
            )
            yield Differentiable(backend, predictions, partial(_as_maps, image))

    def _baselines(self, context: Context, pixels: Pixels) -> Iterator[Any]:
        as_tensor = image_model_of(context).as_tensor
        if self.baseline is None:
            for row in context.background:  # some preprocessing keeps each image's proportions
                yield as_tensor(scaled_like(pixels, image_of(context, row).pixels))
        elif self.baseline == "blur":
            yield as_tensor(blurred(pixels))
        else:
            yield as_tensor(0 * pixels) * (self.baseline == "black")


def _as_maps(image: ModelImage, found: Attribution) -> Attribution:
    """From values of shape (1, k, channels, height, width) to the image's total, with its map."""
    maps, shown = found.values.sum(axis=2).astype(np.float32), as_jpeg(image)
    return replace(
        found,
        values=maps.sum(axis=(2, 3), dtype=float)[..., None],
        sizes=np.abs(maps).sum(axis=(2, 3), dtype=float),
        warnings=[[*image.warnings, *found.warnings[0]]],
        annotations=[[{"map": [packed(each)], "picture": [shown]} for each in maps[0]]],
    )
