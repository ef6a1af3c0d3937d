"""A function that does its own preprocessing, so it is explained in the image's own pixels."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, chunks
from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import FormatState
from whyserve.formats.function import evidence_of, scores_in
from whyserve.formats.images.forms import Form, in_form
from whyserve.formats.images.models import ImagePredictor
from whyserve.formats.images.own_code import fit_code
from whyserve.formats.pickling import dump_object, load_object
from whyserve.formats.scores import ScoreMeaning, infer_scale
from whyserve.modalities.image.conversion import in_mode
from whyserve.model.images import ModelImage
from whyserve.model.media import MediaProfile
from whyserve.model.spec import Spec

MAX_UNSCALED_PIXELS = 2**21

_FILE = "function.pkl"
_AT_ONCE = 64  # each may be an open file

Function = Callable[[list[Any]], Any]


class ImageFunction(ImagePredictor):
    def __init__(self, folder: Path, schema: Schema, settings: FormatState) -> None:
        self._scale = ScoreMeaning.from_json(settings["scale"])
        super().__init__(schema, self._scale, MediaProfile(slow=True), settings)
        self._function, self._form = load_object(folder / _FILE), settings["form"]

    def preprocess(self, image: Any) -> ModelImage:
        if image.width * image.height > MAX_UNSCALED_PIXELS:
            raise InvalidInput(
                f"A function of whole images takes up to {MAX_UNSCALED_PIXELS:,} pixels. "
                "Send a smaller one.",
                code="model_refused_input",
            )
        return ModelImage.of(image)

    def score_images(self, images: Sequence[ModelImage], units: Units) -> Floats:
        parts = ([each.as_pillow() for each in images[at]] for at in chunks(len(images), _AT_ONCE))
        scores = [_scores(self._function, part, self._form) for part in parts]
        return self._scale.convert(np.concatenate(scores), units)


def save(function: Function, folder: Path, given: Sequence[Any], spec: Spec) -> FormatState:
    """Store a function with the form and the modes in which it takes the images `given`."""
    from PIL import Image

    form, conversion, answers = fit_code(
        lambda one: scores_in(function([one]), 1), given, "the function"
    )
    first = conversion.open(as_b64(given[0]))[0]
    with in_form([first.copy()], form) as handed:
        evidence = evidence_of(function, function(handed), spec)

    def probe() -> Floats:
        flat = [in_mode(Image.new("RGB", first.size, c), first.mode) for c in ("black", "white")]
        return _scores(function, flat, form)

    scale = infer_scale(np.concatenate(answers), spec, replace(evidence, probe=probe))
    dump_object(function, folder / _FILE)
    return {"scale": asdict(scale), "form": form, "conversion": asdict(conversion)}


def _scores(function: Function, images: list[Any], form: Form) -> Floats:
    with in_form(images, form) as handed:
        return scores_in(function(handed), len(images))
