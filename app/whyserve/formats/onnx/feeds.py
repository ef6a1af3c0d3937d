"""Which raw columns go to which input of an ONNX graph, and in what type."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Texts
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput, require
from whyserve.core.schema import Schema
from whyserve.formats.onnx.graph import known_texts
from whyserve.formats.scores import listed
from whyserve.model.spec import Spec


@dataclass(frozen=True)
class GraphInput:
    name: str
    positions: list[int]
    dtype: str
    shape: list[int]  # of one row
    batch: int | None  # the number of rows, if the graph fixes it
    gap: str  # stands for a missing text; the name is stored

    def tensor(self, schema: Schema, rows: Floats) -> np.ndarray:
        values = rows[:, self.positions]
        if self.dtype == "object":
            columns = [schema.columns[position] for position in self.positions]
            cells = np.column_stack(
                [self._texts(c, values[:, at], schema.texts) for at, c in enumerate(columns)]
            )
        else:
            with np.errstate(invalid="ignore", over="ignore"):
                cells = values.astype(self.dtype)
            if cells.dtype.kind != "f" and (changed := (cells != values).any(axis=0)).any():
                column = schema.column_at(self.positions[changed.argmax()])
                raise InvalidInput(
                    f"The ONNX model takes {column.name!r} as {self.dtype}, which holds no "
                    "missing values, fractions or numbers past its range.",
                    code="model_refused_input",
                )
        return cells.reshape(len(rows), *self.shape)

    def _texts(self, column: Column, values: Floats, texts: Texts) -> np.ndarray:
        shown = column.display_all(values, texts)
        return np.array([self.gap if cell is None else str(cell) for cell in shown], object)


def plan_feeds(model: Any, schema: Schema, spec: Spec) -> list[GraphInput]:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [info for info in model.graph.input if info.name not in constants]
    positions = _positions([info.name for info in inputs], schema, spec)
    return [_feed(model, info, positions[info.name], schema) for info in inputs]


def _positions(inputs: list[str], schema: Schema, spec: Spec) -> dict[str, list[int]]:
    at = {name: position for position, name in enumerate(schema.names)}
    if isinstance(spec.inputs, dict):
        if spec.inputs.keys() != set(inputs):
            raise InvalidInput.at(["inputs"], f"the graph's inputs are {listed(inputs)}")
        if unknown := [c for columns in spec.inputs.values() for c in columns if c not in at]:
            raise InvalidInput.at(["inputs"], f"data has no column {listed(unknown)}")
        return {name: [at[column] for column in spec.inputs[name]] for name in inputs}
    cleaned = [_as_skl2onnx_names_it(name) for name in schema.names]
    at |= {n: p for p, n in enumerate(cleaned) if cleaned.count(n) == 1 and n not in at}
    absent = [name for name in inputs if name not in at]
    if len(inputs) == 1 and (absent or schema.tensor_shape):
        return {inputs[0]: list(range(schema.width))}
    if not absent:
        return {name: [at[name]] for name in inputs}
    if schema.names == tuple(f"x{position}" for position in range(len(inputs))):
        return {name: [position] for position, name in enumerate(inputs)}
    raise InvalidInput.at(
        ["data"],
        f"no column matches the ONNX inputs {listed(absent)}; rename the columns, or list those "
        'of each input in the spec: "inputs": {"input": ["column", ...]}',
    )


def _as_skl2onnx_names_it(name: str) -> str:
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def _feed(model: Any, info: Any, positions: list[int], schema: Schema) -> GraphInput:
    tensor_type = info.type.tensor_type
    if not tensor_type.elem_type:
        raise InvalidInput(f"The ONNX input {info.name!r} is no tensor.", code="unsupported_model")
    dtype = str(require("onnx", "onnx").helper.tensor_dtype_to_np_dtype(tensor_type.elem_type))
    sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor_type.shape.dim]
    batch, *declared = sizes or [None, None]
    shape = list(schema.tensor_shape or [len(positions)])
    if None not in declared and not (schema.tensor_shape and len(declared) == len(shape)):
        shape = [size or 0 for size in declared]
    if math.prod(shape) != len(positions):
        raise InvalidInput.at(
            ["data"],
            f"the ONNX input {info.name!r} takes {math.prod(shape)} values a row, "
            f"but gets {len(positions)} columns",
        )
    columns = [schema.column_at(position) for position in positions]
    if dtype != "object" and (odd := [c.name for c in columns if c.kind in ("text", "datetime")]):
        raise InvalidInput.at(["data", odd[0]], f"the ONNX input {info.name!r} takes numbers")
    missing = _missing_text(known_texts(model, info.name), columns) if dtype == "object" else ""
    return GraphInput(info.name, positions, dtype, shape, batch, missing)


def _missing_text(known: set[str], columns: list[Column]) -> str:
    """ONNX has no missing text. skl2onnx writes the missing category as Python prints it."""
    real = {text for column in columns for text in column.categories or ()}
    return next((text for text in ("nan", "None", "<NA>") if text in known - real), "")
