"""Any model of one tensor, or a function of images, behind the steps from a file to its input."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState
from whyserve.formats.function import FunctionFormat
from whyserve.formats.images import function
from whyserve.formats.images.carried import carried_preprocessing, class_names
from whyserve.formats.images.forms import applied
from whyserve.formats.images.models import PreprocessedModel
from whyserve.formats.images.own_code import fit_code
from whyserve.formats.images.preprocessing import Described, Measured, Preprocessing, tensor_schema
from whyserve.formats.pickling import dump_object, load_object
from whyserve.modalities.image.conversion import Conversion
from whyserve.modalities.image.parse import file_at
from whyserve.model.predictor import Predictor
from whyserve.model.spec import ImageSpec, Spec

_TRANSFORM = "transform.pkl"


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
        if spec.image and spec.transform:
            raise InvalidInput.at(["spec", "transform"], "give either this or `image`")
        if isinstance(inner, FunctionFormat) and not (spec.image or spec.transform):
            return function.save(model, folder, spec.given_data, spec)
        own = spec.image or spec.transform or carried_preprocessing(model, spec.given_data)
        if own is None:
            message = 'say how an image becomes the tensor, such as {"size": [224, 224]}'
            raise InvalidInput.at(["spec", "image"], f"{message}; or give your own `transform`")

        settings: FormatState
        if isinstance(own, ImageSpec):
            conversion, settings = Conversion(ground=own.ground), {"image": own.model_dump()}
        else:
            form, conversion, _ = fit_code(own, spec.given_data, "the transform")
            settings = {"form": form}
        settings["conversion"] = asdict(conversion)
        steps = _steps(own, settings)
        files = (file_at(code, schema.texts) for code in sample[:, 0])
        images = [steps.seen(conversion.open(file)[0]) for file in files]
        if len(shapes := {steps.tensor(image).shape for image in images}) > 1:
            raise InvalidInput.at(["spec", "transform"], "it must give every image the same size")
        (shape,) = shapes

        told = spec.model_copy(update={"image": own, "outputs": spec.outputs or class_names(model)})
        state = inner.save(model, folder, tensor_schema(shape), steps.rows(images), told)
        if not isinstance(own, ImageSpec):
            dump_object(own, folder / _TRANSFORM)
        return settings | {"shape": shape, "format": inner.name, "inner": state}

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        if "inner" not in settings:
            return function.ImageFunction(folder, schema, settings)
        described = settings.get("image")
        own = ImageSpec(**described) if described else load_object(folder / _TRANSFORM)
        format_, tensor = self._inner[settings["format"]], tensor_schema(settings["shape"])
        inner = format_.load(folder, tensor, spec, settings["inner"])
        return PreprocessedModel(schema, _steps(own, settings), inner, settings)


def _steps(own: Any, settings: FormatState) -> Preprocessing:
    if isinstance(own, ImageSpec):
        return Described(own)
    return Measured(partial(applied, own, settings["form"]), settings["conversion"]["modes"][0])
