"""How columns reach `forward`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import TENSOR_NAME, Schema
from whyserve.model.spec import Spec

_MOST_TYPINGS = 16
_INTEGER = "int64"


@dataclass(frozen=True)
class Argument:
    """One tensor that `forward` takes. A list of them is a feed."""

    name: str
    columns: list[int] | None  # positions in a canonical row; None for all of them
    shape: list[int]  # of one row
    dtype: str

    @property
    def is_whole(self) -> bool:
        return np.dtype(self.dtype).kind != "f"

    def of(self, rows: Any) -> Any:
        """From (rows, schema.width) to (rows, *shape)."""
        taken = rows if self.columns is None else rows[:, self.columns]
        return taken.reshape(len(rows), *self.shape)


def tensors(feed: Sequence[Argument], schema: Schema, rows: Floats) -> list[torch.Tensor]:
    """Each argument's tensor, for rows of shape (rows, schema.width)."""
    made = []
    for argument in feed:
        values = argument.of(rows)
        with np.errstate(invalid="ignore", over="ignore"):
            typed = values.astype(argument.dtype, order="C")
        if argument.is_whole and (wrong := typed != values).any():
            row, *within = np.argwhere(wrong)[0]
            position = argument.of(np.arange(schema.width)[None])[(0, *within)]
            value = rows[row, position]
            raise InvalidInput(
                f"The model takes {schema.column_at(position).name!r} as a whole number "
                f"({argument.dtype}), so it can't be {'missing' if np.isnan(value) else value}. "
                "If the column holds ids, register it as `categorical`.",
                code="model_refused_input",
            )
        made.append(torch.from_numpy(typed))
    return made


def declared_feed(schema: Schema, spec: Spec, floats: str) -> list[Argument]:
    """The arguments that `inputs` asks for. `floats` is the type of the model's weights."""
    if schema.tensor_shape:
        if spec.inputs is not None:
            raise InvalidInput.at(["inputs"], "a tensor input has no columns; leave this out")
        return [Argument(TENSOR_NAME, None, list(schema.tensor_shape), floats)]
    if spec.inputs is None:
        _positions(schema, schema.names, "data")
        return [Argument(TENSOR_NAME, None, [schema.width], floats)]
    named = {name: [name] for name in schema.names} if spec.inputs == "dict" else spec.inputs
    if not named or not all(named.values()):
        raise InvalidInput.at(["inputs"], "each argument needs at least one column")
    feed = []
    for name, columns in named.items():
        positions = _positions(schema, columns, "inputs", name)
        kinds = {schema.columns[at].kind for at in positions}
        dtype = _INTEGER if "integer" in kinds and "number" not in kinds else floats
        feed.append(
            Argument(name, positions, [] if spec.inputs == "dict" else [len(columns)], dtype)
        )
    return feed


def typings(feed: list[Argument], schema: Schema, floats: str) -> Iterator[list[Argument]]:
    """The feed, and then others in which whole numbers change type.

    Data doesn't say whether they are ids for an embedding or counts for a dense layer.
    """

    def dtypes(argument: Argument) -> list[str]:
        columns = (
            schema.columns if argument.columns is None else map(schema.column_at, argument.columns)
        )
        if all(_is_whole(column) for column in columns):
            return list(dict.fromkeys([argument.dtype, floats, _INTEGER]))
        return [argument.dtype]

    choices = list(map(dtypes, feed))
    for chosen in itertools.islice(itertools.product(*choices), _MOST_TYPINGS):
        yield [replace(argument, dtype=dtype) for argument, dtype in zip(feed, chosen, strict=True)]


def exported_feed(declared: list[Argument], wanted: dict[str, Any]) -> list[Argument]:
    """The feed in the order, types and shapes of an exported program's own inputs."""
    by_name = {argument.name: argument for argument in declared}
    if wanted.keys() <= by_name.keys():
        declared = [by_name[name] for name in wanted]
    elif len(wanted) != len(declared) or not all(a.shape for a in declared):
        raise InvalidInput.at(
            ["inputs"], f"the exported model takes {', '.join(wanted)}; give the columns of each"
        )
    feed = []
    for argument, (name, example) in zip(declared, wanted.items(), strict=True):
        shape = list(example.shape[1:])
        if not all(isinstance(size, int) for size in shape):
            shape = argument.shape
        if math.prod(shape) != math.prod(argument.shape):
            message = f"the exported model takes {name} in shape {shape}, not {argument.shape}"
            raise InvalidInput.at(["data"], message)
        feed.append(replace(argument, shape=shape, dtype=dtype_name(example.dtype)))
    return feed


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _is_whole(column: Any) -> bool:
    if column.kind == "tensor":
        return np.dtype(column.dtype).kind != "f"
    return column.kind in ("integer", "boolean")


def _positions(schema: Schema, names: Sequence[str], *loc: str) -> list[int]:
    position = {name: at for at, name in enumerate(schema.names)}
    for name in names:
        if name not in position:
            raise InvalidInput.at([*loc, name], "the data has no such column")
        if (kind := schema.columns[position[name]].kind) in ("text", "datetime"):
            raise InvalidInput.at(
                ["data", name],
                f"a network takes numbers, and this column holds {kind}; give the numbers or ids "
                "that the network was trained on, or name it in `target` if it holds labels",
            )
    return [position[name] for name in names]
