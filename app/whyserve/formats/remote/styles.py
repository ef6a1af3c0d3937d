"""The ways of writing a call that are worth trying on a server, the likeliest first."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.remote.declared import ANY, Declared
from whyserve.formats.remote.feeds import Feed, Named, by_position, plain_layout, plan_feeds
from whyserve.formats.remote.requests import CallStyle
from whyserve.model.remote import MissingAs, RemoteSpec, RowShape


def call_styles(
    remote: RemoteSpec, named: Named, declared: Declared, schema: Schema, rows: Floats
) -> Iterator[tuple[CallStyle, int]]:
    """The ways to write a call that are worth trying, each with the most rows that it may hold."""
    inputs = declared.inputs
    feeds = plan_feeds(remote, named, schema, inputs)
    has_shapes = bool(inputs) and all(i.shape is not None for i in inputs.values())
    binding = has_shapes and (declared.strict or bool(named))
    if feeds is None and binding:
        raise _unfilled(declared, schema)
    plain = CallStyle(
        layout="arrays",
        gaps="null",
        input_name=remote.input_name or next(iter(inputs), "input-0"),
        output_name=remote.output_name if remote.protocol == "v2" else None,
        datatypes={name: i.datatype for name, i in inputs.items()},
        flat=[name for name, i in inputs.items() if len(i.shape or ()) == 1],
        check_row=_check_row(schema, rows),
        strict=declared.strict,
    )
    size = int(min(remote.batch_size, declared.most_rows))
    styles = []
    if not binding:
        layouts = [remote.layout] if remote.layout else _layouts(remote, schema, declared)
        styles = [(replace(plain, layout=layout), size) for layout in layouts]
    if remote.protocol == "v1" and not inputs and (types := _guessed_types(plain, schema, rows)):
        styles += [(replace(style, datatypes=types), size) for style, _ in styles]
    if feeds:
        as_declared = _as_declared(plain, size, feeds, remote, named, schema)
        styles += [] if as_declared in styles else [as_declared]
    for style, size in styles:
        for gaps in _spellings_of_missing(remote, declared, rows):
            yield replace(style, gaps=gaps), size


def has_names(schema: Schema) -> bool:
    """Whether the data came with column names of its own."""
    return not schema.tensor_shape and schema.names != tuple(f"x{n}" for n in range(schema.width))


def _layouts(remote: RemoteSpec, schema: Schema, declared: Declared) -> list[RowShape]:
    """Names go first where there are any, since a server can't notice arrays in a wrong order."""
    one_tensor = len(declared.inputs) == 1 and declared.inputs.keys() != set(schema.names)
    if schema.tensor_shape or remote.input_name or one_tensor:
        return ["arrays"]
    named: list[RowShape] = ["columns", "lists"] if remote.protocol == "v1" else ["columns"]
    by_name = has_names(schema) or len(declared.inputs) > 1
    return [*named, "arrays"] if by_name else ["arrays", *named]


def _as_declared(
    plain: CallStyle, size: int, feeds: list[Feed], remote: RemoteSpec, named: Named, schema: Schema
) -> tuple[CallStyle, int]:
    rows = feeds[0]["rows"]
    size = size if rows == ANY else rows or 1
    if layout := plain_layout(feeds, remote, schema):
        name = feeds[0]["name"] if layout == "arrays" else plain.input_name
        return replace(plain, layout=layout, input_name=name), size
    layout = "arrays" if by_position(feeds, named, schema) else "columns"
    return replace(plain, layout=layout, feeds=feeds), size


def _guessed_types(plain: CallStyle, schema: Schema, rows: Floats) -> dict[str, str]:
    """For TF Serving behind a gateway that hides its signature. It reads 8 as an integer or a
    float, but 8.0 only as a float, and true as neither."""
    whole = (rows % 1 == 0).all(axis=0)
    if not whole.any() or schema.tensor_shape:
        return {plain.input_name: "INT64"} if whole.all() else {}
    types = {
        column.name: "INT64" if is_whole else "FP64"
        for column, is_whole in zip(schema.columns, whole, strict=True)
        if column.kind in ("number", "integer", "boolean")
    }
    return {plain.input_name: "INT64" if whole.all() else "FP64"} | types


def _spellings_of_missing(remote: RemoteSpec, declared: Declared, rows: Floats) -> list[MissingAs]:
    if remote.gaps or declared.strict:
        return [remote.gaps or "nan"]
    return ["null", "nan"] if np.isnan(rows).any() else ["null"]


def _check_row(schema: Schema, rows: Floats) -> list[float]:
    """A value from each column of the data. A text is the first of its categories."""
    present = np.nan_to_num(rows[np.isnan(rows).argmin(axis=0), np.arange(schema.width)])
    is_text = [schema.column_at(at).kind == "text" for at in range(schema.width)]
    return np.where(is_text, 0, present).tolist()


def _unfilled(declared: Declared, schema: Schema) -> InvalidInput:
    inputs = ", ".join(f"{name} {list(i.shape or ())}" for name, i in declared.inputs.items())
    if schema.tensor_shape:
        ours = f"A row of data has the shape {list(schema.tensor_shape)}"
    else:
        ours = (
            f"Data has {schema.width} columns. Give each input its own in the spec, as "
            '"inputs": {"name": ["a", "b"]}'
        )
    return InvalidInput(
        f"Data doesn't fill the inputs that the model server declares: {inputs}. {ours}.",
        code="model_refused_input",
    )
