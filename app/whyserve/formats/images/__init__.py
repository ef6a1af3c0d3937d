"""Any model of one tensor, or a function of images, behind the steps from a file to its input."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState
from whyserve.formats.function import FunctionFormat, scores_in
from whyserve.formats.images.carried import carried_preprocessing, check_against_timm, class_names
from whyserve.formats.images.models import ImageFunction, PreprocessedModel, in_form
from whyserve.formats.images.preprocessing import Preprocessing
from whyserve.formats.pickling import dump_object, load_object
from whyserve.formats.scores import ScoreMeaning, infer_scale
from whyserve.modalities.image.parse import image_of
from whyserve.model.predictor import Predictor
from whyserve.model.spec import ImageSpec, Spec

_FUNCTION = "function.pkl"


class ImageFormat(Format):
    name = "picture"

    def __init__(self, inner: list[Format]) -> None:
        self._inner = {format_.name: format_ for format_ in inner}

    def claims(self, model: Any) -> bool:
        return False  # it is the data that calls for it

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        inner = next(format_ for format_ in self._inner.values() if format_.claims(model))
        images = [image_of(code, schema.texts) for code in sample[:, 0]]
        if isinstance(inner, FunctionFormat) and spec.image is None:
            scores = scores_in(model(in_form(images, schema.columns[0].dtype)), len(images))
            dump_object(model, folder / _FUNCTION)
            return {"scale": asdict(infer_scale(scores, spec))}
        if (described := spec.image or carried_preprocessing(model)) is None:
            message = 'say how an image becomes the tensor, such as {"size": [224, 224]}'
            raise InvalidInput.at(["spec", "image"], message)
        steps = Preprocessing(described)
        if spec.image is None:
            check_against_timm(model, steps, images)
        rows = steps.rows([steps.seen(image) for image in images])
        names = spec.outputs or class_names(model)
        told = spec.model_copy(update={"image": described, "outputs": names})
        state = inner.save(model, folder, steps.schema, rows, told)
        return {"image": described.model_dump(), "format": inner.name, "inner": state}

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        if "inner" not in settings:
            return ImageFunction(
                schema, load_object(folder / _FUNCTION), ScoreMeaning.from_json(settings["scale"])
            )
        steps = Preprocessing(ImageSpec(**settings["image"]))
        inner = self._inner[settings["format"]].load(folder, steps.schema, spec, settings["inner"])
        return PreprocessedModel(schema, steps, inner)
