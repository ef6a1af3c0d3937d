"""Store a pipeline of images, hold what was stored to its own answers, and serve it."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from whyserve.core.arrays import Floats, chunks
from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.images.models import ImagePredictor
from whyserve.formats.images.preprocessing import Measured
from whyserve.formats.images.probes import probes
from whyserve.formats.scores import ScoreMeaning
from whyserve.formats.torch.device import device, rows_at_once
from whyserve.formats.torch.ids import call_checked
from whyserve.formats.torch.modules import converted
from whyserve.formats.transformers.meaning import gives_answer, meaning_of
from whyserve.formats.transformers.opening import open_network, quietly
from whyserve.formats.transformers.processors import (
    STAND_INS,
    Backend,
    open_processor,
    pixel_values,
)
from whyserve.modalities.image.conversion import Conversion, is_lost_in_rgb
from whyserve.modalities.image.parse import decoded
from whyserve.model.images import ModelImage, Pixels
from whyserve.model.media import MediaProfile
from whyserve.model.spec import Spec

_IMAGES_AT_ONCE = 4
_BYTES_PER_IMAGE = 2**23  # of the largest tensor, for a GPU
_COMPARED_IMAGES = 8
_WAY_OUT = "Register a function that calls it."


class ImageTransformer(ImagePredictor):
    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        self._scale = ScoreMeaning.from_json(settings["scale"])
        super().__init__(schema, self._scale, MediaProfile(True, None), settings)
        with quietly():
            self._network = open_network(folder, "ImageClassification").to(device())
            processor = open_processor(folder, settings["backend"])
            self._steps = Measured(partial(pixel_values, processor))

    def preprocess(self, image: Any) -> ModelImage:
        return self._steps.seen(image)

    def as_tensor(self, pixels: Pixels) -> torch.Tensor:
        return torch.from_numpy(self._steps.normalized(pixels)).to(device())

    def forward(self, batch: torch.Tensor, units: Units) -> torch.Tensor:
        return converted(self._scale, self._network(pixel_values=batch).logits, units)

    def score_images(self, images: Sequence[ModelImage], units: Units) -> Floats:
        return self._scale.convert(self.logits_of(images), units)

    def logits_of(self, images: Sequence[ModelImage]) -> Floats:
        logits = []
        for part in chunks(len(images), rows_at_once(_IMAGES_AT_ONCE, _BYTES_PER_IMAGE)):
            with torch.inference_mode():
                batch = torch.stack([self.as_tensor(each.pixels) for each in images[part]])
                found = call_checked(device(), self._network, pixel_values=batch)
                logits.append(found.logits.cpu().numpy())
        return np.concatenate(logits, dtype=float)


def save(pipeline: Any, folder: Path, schema: Schema, spec: Spec) -> FormatState:
    given = spec.given_data[:_COMPARED_IMAGES]
    made = probes(decoded(as_b64(given[0])))
    with quietly():
        _check_supported(pipeline, spec, made["turned"])
        pipeline.model.save_pretrained(folder)
        pipeline.image_processor.save_pretrained(folder)
        settings = {
            "scale": asdict(meaning_of(pipeline, spec)),
            "conversion": asdict(Conversion(ground=None)),  # as a pipeline opens an image
            "backend": _backend_of(pipeline.image_processor, folder, [made["wide"], made["tall"]]),
        }
        stored = ImageTransformer(folder, schema, settings)
        for name, file, answer in _own_answers(pipeline, given, made):
            if not gives_answer(pipeline, answer, stored.logits_of([stored.seen(file)])[0]):
                raise InvalidInput(
                    f"Once stored, the model answers otherwise than the pipeline on {name}. It has "
                    f"a step or a change that save_pretrained leaves out. {_WAY_OUT}",
                    code="unfaithful_model",
                )
    return settings


def _check_supported(pipeline: Any, spec: Spec, image: Any) -> None:
    stock: Any = transformers.ImageClassificationPipeline
    if not isinstance(pipeline, stock):
        raise _unsupported(
            "With images, register an image-classification pipeline, or the folder that one saved. "
            "For any other model, register a function that calls it."
        )
    if spec.image or spec.transform:
        field = "image" if spec.image else "transform"
        raise InvalidInput.at(["spec", field], "a pipeline has its own processor; leave this out")
    for part in (pipeline.model, pipeline.image_processor):
        if type(part).__module__.partition(".")[0] != "transformers":
            raise _unsupported(f"This {type(part).__name__} needs code of its own. {_WAY_OUT}")
    if pipeline.model.training:
        raise _unsupported("The network is in training mode. Put it in eval mode.")
    if (inputs := list(pipeline.image_processor(images=image))) != ["pixel_values"]:
        name = type(pipeline.image_processor).__name__
        raise _unsupported(f"{name} gives {', '.join(inputs)}, and not just pixels. {_WAY_OUT}")


def _backend_of(own: Any, folder: Path, images: list[Any]) -> Backend:
    """The first backend whose tensors are those of the pipeline's own processor."""
    expected = [pixel_values(own, image) for image in images]
    for backend in STAND_INS.get(getattr(own, "backend", ""), [None]):
        with suppress(Exception):  # it may not be installed, or lack this kind of scaling
            processor = open_processor(folder, backend)
            for image, tensor in zip(images, expected, strict=True):
                torch.testing.assert_close(pixel_values(processor, image), tensor)
            return backend
    name = type(own).__name__
    raise _unsupported(f"This {name} has a setting that save_pretrained leaves out. {_WAY_OUT}")


def _own_answers(
    pipeline: Any, given: Sequence[Any], made: dict[str, Any]
) -> Iterator[tuple[str, str, Any]]:
    """A name for each image that the pipeline takes, its file, and the pipeline's answer."""
    named = [("an image of the data", image) for image in given]
    for name, image in [*named, *((f"a {kind} image", image) for kind, image in made.items())]:
        if is_lost_in_rgb(decoded(file := as_b64(image))):
            continue  # we serve what a viewer shows instead, with a warning
        if isinstance(image, bytes | Path):
            image = str(image) if isinstance(image, Path) else Image.open(io.BytesIO(image))
        try:
            answer = pipeline(image)
        except Exception:  # its owner gets no answer for this one, so there is none to hold
            continue
        yield name, file, answer


def _unsupported(detail: str) -> InvalidInput:
    return InvalidInput(detail, code="unsupported_model")
