"""Infer a schema from a model's typical inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.columns import Column, Kind
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.core.schema import TENSOR_NAME, Schema
from whyserve.modalities import modality_of
from whyserve.model.spec import Spec
from whyserve.registry.data import SAMPLE_ROWS, shuffled

MAX_CATEGORIES = 10_000

_KIND_OF_CELLS: dict[str, tuple[Kind, str]] = {
    "string": ("text", "object"),
    "empty": ("text", "object"),
    "boolean": ("boolean", "object"),
    "integer": ("integer", "Int64"),
    "floating": ("number", "float64"),
    "mixed-integer-float": ("number", "float64"),
    "decimal": ("number", "decimal"),
    "timedelta": ("number", "timedelta64[us]"),
    "date": ("datetime", "date"),
    "datetime": ("datetime", "datetime64[us]"),
}


def infer_schema(data: pd.DataFrame | np.ndarray, spec: Spec) -> Schema:
    if isinstance(data, np.ndarray):
        if data.dtype.kind not in "biuf":
            raise InvalidInput.at(["data"], f"a tensor must hold numbers, not {data.dtype}")
        return Schema((Column(TENSOR_NAME, "tensor", data.dtype.name, shape=data.shape[1:]),))
    _check_names("categorical", spec.categorical, list(data.columns))
    _check_names("free_text", spec.free_text, list(data.columns))
    _check_names("keep_columns", spec.keep_columns, list(data.columns))
    if spec.image or spec.transform:
        field = "image" if spec.image else "transform"
        raise InvalidInput.at([field], "give a list or a folder of images as the data")
    sampled = shuffled(len(data))[:SAMPLE_ROWS]
    columns = (
        _free_text(name, data[name])
        if name in spec.free_text
        else _column(name, data[name], name in spec.categorical, sampled)
        for name in data.columns
    )
    schema = Schema(tuple(columns), spec.groups)
    modality_of(schema).players(schema.groups)  # checks the groups
    return schema


def _check_names(field: str, names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InvalidInput.at([field, name], "the model has no feature of this name")


def _free_text(name: str, series: pd.Series[Any]) -> Column:
    kind, dtype = _kind(name, series)
    if kind != "text" or series.dtype == "category":
        raise InvalidInput.at(["free_text", name], "this column doesn't hold plain text")
    return Column(name, kind, dtype, ("",), open_ended=True, free_text=True)


def _column(name: str, series: pd.Series[Any], categorical: bool, sampled: Ints) -> Column:
    dtype = series.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _column(name, series.astype(dtype.subtype), categorical, sampled)
    if isinstance(dtype, pd.IntervalDtype):
        texts = map(str, sorted(series.value_counts().index.dropna()[:MAX_CATEGORIES]))
        return Column(name, "text", str(dtype), tuple(texts))
    if isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype.categories, pd.IntervalIndex):
            held, texts = f"category[{dtype.categories.dtype}]", map(str, dtype.categories)
            return Column(name, "text", held, tuple(texts), ordered=bool(dtype.ordered))
        kind, held = _kind_of_cells(name, dtype.categories)
        if kind == "datetime" or held in ("decimal", "timedelta64[us]"):
            message = "categories of dates, durations or decimals must be made text"
            raise InvalidInput.at(["data", name], message)
        categories = tuple(dtype.categories.tolist())
        return Column(name, kind, "category", categories, ordered=bool(dtype.ordered))
    kind, dtype_name = _kind(name, series)
    if kind == "datetime":
        zone = getattr(next(iter(series.dropna()), None), "tzinfo", getattr(dtype, "tz", None))
        return Column(name, kind, dtype_name, timezone=zone and str(zone))
    if kind == "text" or (categorical and kind != "boolean" and series.dtype.kind != "m"):
        values = series.astype(float) if dtype_name == "decimal" else series
        counts = values.value_counts()
        # Values that hardly repeat are ids or free text, where a new one is no surprise.
        open_ended = len(counts) > min(MAX_CATEGORIES, max(100, len(series) // 2))
        if open_ended:  # one that a single row holds is stored only if that row is
            counts = counts[(counts > 1) | counts.index.isin(values.iloc[sampled])]
        common = sorted(counts.index[:MAX_CATEGORIES].tolist())
        return Column(name, kind, dtype_name, tuple(common), open_ended=open_ended)
    return Column(name, kind, dtype_name)


def _kind(name: str, series: pd.Series[Any]) -> tuple[Kind, str]:
    if isinstance(series.dtype, pd.StringDtype):
        return "text", str(series.dtype)
    kinds: dict[str, Kind] = {
        "f": "number",
        "i": "integer",
        "u": "integer",
        "b": "boolean",
        "M": "datetime",
        "m": "number",
    }
    if kind := kinds.get(series.dtype.kind):
        return kind, str(series.dtype)
    return _kind_of_cells(name, series.dropna())


def _kind_of_cells(name: str, cells: Any) -> tuple[Kind, str]:
    found = pd.api.types.infer_dtype(cells)
    if found not in _KIND_OF_CELLS:
        raise InvalidInput.at(
            ["data", name],
            f"the column holds {found} values; make them all numbers, text, booleans or dates",
        )
    return _KIND_OF_CELLS[found]
