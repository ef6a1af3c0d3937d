"""Write canonical rows as the body of a predict call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.core.schema import Schema
from whyserve.formats.remote.datatypes import typed
from whyserve.formats.remote.feeds import Feed
from whyserve.model.remote import MissingAs, RemoteSpec, RowShape

Body = dict[str, Any]

_MISSING_CELLS = {"null": None, "nan": orjson.Fragment(b"NaN")}


@dataclass(frozen=True)
class CallStyle:
    """The choices that a protocol leaves to each server."""

    layout: RowShape
    gaps: MissingAs
    input_name: str
    output_name: str | None  # the v2 output to ask for
    datatypes: dict[str, str]  # of inputs, by name
    flat: list[str]  # v2 inputs of shape [rows], not [rows, 1]
    check_row: list[float]  # canonical, with no missing value
    feeds: list[Feed] | None = None  # the declared inputs, where no layout writes those
    strict: bool = False  # whether the server takes only the types that it declared


def write_body(spec: RemoteSpec, dialect: CallStyle, schema: Schema, rows: Floats) -> bytes:
    cells = _cells(schema, rows, dialect.gaps)
    return orjson.dumps(_WRITERS[spec.protocol](spec, dialect, schema, cells))


def _cells(schema: Schema, rows: Floats, gaps: MissingAs) -> np.ndarray:
    """Rows as an array of JSON values."""
    # Floats go in full: the short form of a float32 is another number to a float64 server.
    cells = rows.astype(object)
    for position, column in enumerate(schema.columns):
        if column.kind not in ("number", "tensor"):
            cells[:, position] = np.fromiter(
                column.display_all(rows[:, position], schema.texts), object
            )
    cells[np.isnan(rows)] = _MISSING_CELLS[gaps]
    return cells


def _tensors(dialect: CallStyle, schema: Schema, cells: np.ndarray) -> dict[str, np.ndarray]:
    if dialect.feeds:
        return {
            feed["name"]: cells[:, feed["positions"]].reshape(
                [len(cells), *feed["shape"]] if feed["rows"] else feed["shape"]
            )
            for feed in dialect.feeds
        }
    if dialect.layout == "arrays":
        return {dialect.input_name: _stacked(schema, cells)}
    columns = cells.T[:, :, None] if dialect.layout == "lists" else cells.T
    return dict(zip(schema.names, columns, strict=True))


def _v1(spec: RemoteSpec, dialect: CallStyle, schema: Schema, cells: np.ndarray) -> Body:
    tensors = {}
    for name, tensor in _tensors(dialect, schema, cells).items():
        if datatype := dialect.datatypes.get(name):
            _, data = typed(name, datatype, tensor.ravel().tolist(), dialect.strict)
            tensor = np.array(data, dtype=object).reshape(tensor.shape)
        tensors[name] = tensor.tolist()
    if dialect.layout == "arrays" and len(tensors) == 1:
        (instances,) = tensors.values()
    else:
        rows = zip(*tensors.values(), strict=True)
        instances = [dict(zip(tensors, row, strict=True)) for row in rows]
    return {**spec.parameters, "instances": instances}


def _mlflow(spec: RemoteSpec, dialect: CallStyle, schema: Schema, cells: np.ndarray) -> Body:
    params = {"params": spec.parameters} if spec.parameters else {}
    if dialect.layout == "arrays":
        return {"inputs": _stacked(schema, cells).tolist(), **params}
    return {"dataframe_split": {"columns": schema.names, "data": cells.tolist()}, **params}


def _v2(spec: RemoteSpec, dialect: CallStyle, schema: Schema, cells: np.ndarray) -> Body:
    parameters = dict(spec.parameters)
    if dialect.feeds:
        tensors = _tensors(dialect, schema, cells).items()
        inputs = [_tensor(dialect, name, "FP64", tensor) for name, tensor in tensors]
    elif dialect.layout == "arrays":
        datatype = "BYTES" if any(map(_is_written_as_text, schema.columns)) else "FP64"
        inputs = [_tensor(dialect, dialect.input_name, datatype, _stacked(schema, cells))]
    else:
        parameters.setdefault("content_type", "pd")
        inputs = [
            _tensor(dialect, column.name, _datatype(column), cells[:, [position]])
            for position, column in enumerate(schema.columns)
        ]
    body: Body = {"inputs": inputs}
    if parameters:
        body["parameters"] = parameters
    if dialect.output_name:
        body["outputs"] = [{"name": dialect.output_name}]
    return body


def _tensor(dialect: CallStyle, name: str, datatype: str, cells: np.ndarray) -> Body:
    declared = dialect.datatypes.get(name, datatype)
    datatype, data = typed(name, declared, cells.ravel().tolist(), dialect.strict)
    shape = cells.shape[:1] if name in dialect.flat else cells.shape
    is_text = datatype == "BYTES" and cells.shape[1:] in [(), (1,)]
    text = {"parameters": {"content_type": "str"}} if is_text else {}
    return {"name": name, "shape": shape, "datatype": datatype, "data": data, **text}


def _datatype(column: Column) -> str:
    if _is_written_as_text(column):
        return "BYTES"
    floats = "FP32" if column.is_float32 else "FP64"
    return {"boolean": "BOOL", "integer": "INT64"}.get(column.kind, floats)


def _is_written_as_text(column: Column) -> bool:
    return column.kind in ("text", "datetime")


def _stacked(schema: Schema, cells: np.ndarray) -> np.ndarray:
    return cells.reshape(len(cells), *(schema.tensor_shape or (schema.width,)))


_WRITERS: dict[str, Callable[[RemoteSpec, CallStyle, Schema, np.ndarray], Body]] = {
    "v1": _v1,
    "v2": _v2,
    "mlflow": _mlflow,
}
