"""The table of model formats. The first that claims a model stores it."""

from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.base import Format
from whyserve.formats.catboost import CatBoostFormat
from whyserve.formats.function import FunctionFormat
from whyserve.formats.images import ImageFormat
from whyserve.formats.lightgbm import LightGBMFormat
from whyserve.formats.onnx import OnnxFormat
from whyserve.formats.remote import RemoteFormat
from whyserve.formats.sklearn import SklearnFormat
from whyserve.formats.skorch import SkorchFormat
from whyserve.formats.statsmodels import StatsmodelsFormat
from whyserve.formats.torch import TorchFormat
from whyserve.formats.transformers import TransformersFormat
from whyserve.formats.xgboost import XGBoostFormat

_BOOSTERS = XGBoostFormat(), LightGBMFormat(), CatBoostFormat()
_OTHER_ESTIMATORS = SkorchFormat(), StatsmodelsFormat()
_ALL: list[Format] = [
    RemoteFormat(),
    *_BOOSTERS,
    TransformersFormat(),
    TorchFormat(),
    OnnxFormat(),
    *_OTHER_ESTIMATORS,
    SklearnFormat([*_BOOSTERS, *_OTHER_ESTIMATORS]),
    FunctionFormat(),
]

FORMATS: dict[str, Format] = {format_.name: format_ for format_ in (*_ALL, ImageFormat(_ALL))}


def format_of(model: Any, schema: Schema | None = None) -> Format:
    """`schema` is given where the data is no table. A model of images may need a wrapper."""
    for format_ in _ALL:
        if format_.claims(model):
            is_wrapped = schema and schema.is_image and not isinstance(format_, TransformersFormat)
            return FORMATS[ImageFormat.name] if is_wrapped else format_
    raise InvalidInput(
        f"A {type(model).__name__} is not a model that whyserve can run. "
        f"It takes: {', '.join(FORMATS)}.",
        code="unsupported_model",
    )
