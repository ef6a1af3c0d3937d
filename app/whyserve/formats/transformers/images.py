"""A stored transformer of images."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from whyserve.core.arrays import Floats, chunks
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.images.models import ImagePredictor
from whyserve.formats.scores import ScoreMeaning
from whyserve.formats.torch.device import device, rows_at_once
from whyserve.formats.torch.ids import call_checked
from whyserve.formats.torch.modules import converted
from whyserve.formats.transformers.meaning import meaning_of
from whyserve.formats.transformers.opening import SAFELY, open_network, quietly
from whyserve.modalities.image.parse import image_of
from whyserve.model.media import MediaProfile, Pixels
from whyserve.model.spec import Spec

_IMAGES_AT_ONCE = 4
_BYTES_PER_IMAGE = 2**23  # of the largest tensor, for a GPU
_TOLERANCE = {2: 5e-2, 4: 1e-4, 8: 1e-4}  # by the bytes of a weight; ours are float32


class ImageTransformer(ImagePredictor):
    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        self._scale = ScoreMeaning.from_json(settings["scale"])
        super().__init__(schema, self._scale, MediaProfile(True, None))
        with quietly():
            self._network = open_network(folder, is_image=True).to(device())
            reader: Any = transformers.AutoImageProcessor
            self._processor = own = reader.from_pretrained(folder, **SAFELY)
        self._factor = own.rescale_factor if own.do_rescale else 1.0
        levels = (
            (own.image_mean, own.image_std) if getattr(own, "do_normalize", False) else (0.0, 1.0)
        )
        self._mean, self._std = (np.array(each, dtype=np.float32) for each in levels)

    def seen(self, image: Any) -> Pixels:
        found = self._processor(image, do_rescale=False, do_normalize=False, return_tensors="pt")
        return np.ascontiguousarray(
            found["pixel_values"][0].numpy().transpose(1, 2, 0), dtype=np.float32
        )

    def as_tensor(self, pixels: Pixels) -> torch.Tensor:
        normalized = (pixels * np.float32(self._factor) - self._mean) / self._std
        return torch.from_numpy(np.ascontiguousarray(normalized.transpose(2, 0, 1))).to(device())

    def forward(self, batch: torch.Tensor, units: Units) -> torch.Tensor:
        return converted(self._scale, self._network(pixel_values=batch).logits, units)

    def score_pixels(self, pixels: Sequence[Pixels], units: Units) -> Floats:
        return self._scale.convert(self.logits_of(pixels), units)

    def logits_of(self, pixels: Sequence[Pixels]) -> Floats:
        logits = []
        for part in chunks(len(pixels), rows_at_once(_IMAGES_AT_ONCE, _BYTES_PER_IMAGE)):
            with torch.inference_mode():
                batch = torch.stack([self.as_tensor(each) for each in pixels[part]])
                logits.append(
                    call_checked(device(), self._network, pixel_values=batch).logits.cpu().numpy()
                )
        return np.concatenate(logits, dtype=float)


def check_reproduces(pipeline: Any, stored: Any, sample: Floats) -> None:
    for at, (code,) in enumerate(sample[:8]):
        image, count = image_of(code, stored.schema.texts), pipeline.model.config.num_labels
        own = np.array([e["score"] for e in pipeline(image, top_k=count, function_to_apply="none")])
        ours = stored.logits_of([stored.seen(image)])[0]
        allowed = _TOLERANCE[pipeline.model.dtype.itemsize] * max(np.abs(own).max(), 1)
        if not np.allclose(np.sort(ours), np.sort(own), rtol=0, atol=allowed):
            message = "once stored, the model answers otherwise than the pipeline"
            raise InvalidInput.at(["data", at], message, code="unfaithful_model")


def save(pipeline: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec) -> FormatState:
    if not isinstance(pipeline, transformers.ImageClassificationPipeline):
        raise InvalidInput(
            "With images, register an image-classification pipeline, or the folder that one saved.",
            code="unsupported_model",
        )
    parts = pipeline.model, pipeline.image_processor
    if any(type(part).__module__.partition(".")[0] != "transformers" for part in parts):
        raise InvalidInput(
            "This pipeline needs code of its own. Register a function that calls it.",
            code="unsupported_model",
        )
    with quietly():
        for part in parts:
            part.save_pretrained(folder)
    settings = {"scale": asdict(meaning_of(pipeline, spec))}
    check_reproduces(pipeline, ImageTransformer(folder, schema, settings), sample)
    return settings
