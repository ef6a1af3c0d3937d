"""The spec's `axes` and a request's `by`, and the check that axes fit a model's input."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    StrictInt,
    StringConstraints,
)

from whyserve.core.axes import Axes, features_by, shape_of
from whyserve.core.errors import InvalidInput
from whyserve.core.python_values import plain
from whyserve.core.schema import Schema

_MIDNIGHT = "T00:00:00"


def _listed(labels: Any) -> Any:
    """A range, an array or an index serves as a list."""
    is_sequence = isinstance(labels, Iterable) and not isinstance(labels, str | Mapping | set)
    if not is_sequence:
        return labels
    listed = plain([*labels], "spec", "axes")
    are_days = all(isinstance(each, str) and each.endswith(_MIDNIGHT) for each in listed)
    return [each.removesuffix(_MIDNIGHT) for each in listed] if are_days else listed


def _distinct(labels: list[Any]) -> list[Any]:
    if min(len(set(labels)), len(set(map(str, labels)))) < len(labels):
        raise ValueError("two labels are the same")
    return labels


def _axis_or_windows(by: Any) -> Any:
    """One message, in place of one for each form that it isn't."""
    lengths = by.values() if isinstance(by, dict) else [None]
    if not (isinstance(by, str) or all(type(each) is int and each > 0 for each in lengths)):
        raise ValueError('give an axis, or windows of one step or more, such as {"lag": 7}')
    return by


ByAxes = Annotated[str | dict[str, PositiveInt], BeforeValidator(_axis_or_windows)]

_Name = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern="^[^=]*$")]
_Label = (
    StrictInt
    | Annotated[float, Field(strict=True, allow_inf_nan=False)]
    | Annotated[str, StringConstraints(min_length=1, max_length=100)]
)
AxesSpec = dict[_Name, Annotated[list[_Label], AfterValidator(_distinct), BeforeValidator(_listed)]]


def with_axes(schema: Schema, axes: AxesSpec, groups: Mapping[str, Any]) -> Schema:
    """The schema with a spec's axes, if they fit it. `groups` are the spec's."""
    if not axes:
        return schema
    if groups and schema.tensor_shape:
        raise InvalidInput.at(
            ["spec", "groups"], "group a tensor's features in a request, with `by`"
        )
    shape, given = shape_of(axes), " × ".join(f"{len(each)} {name}" for name, each in axes.items())
    if schema.tensor_shape and shape != schema.tensor_shape:
        message = f"these are {given}, and an instance has the shape {list(schema.tensor_shape)}"
    elif any(column.free_text or column.kind in ("image", "texts") for column in schema.columns):
        message = "these are for a tensor, or for a table that holds a flattened one"
    elif math.prod(shape) != schema.width:
        message = f"these are {given}, and the model has {schema.width} columns"
    elif not schema.tensor_shape and (misnamed := _misnamed(axes, schema.names)):
        message = f"{misnamed}. List the axes in the order of the model's columns, the last fastest"
    else:
        return replace(schema, axes=axes)
    raise InvalidInput.at(["spec", "axes"], message)


def _misnamed(axes: Axes, columns: Sequence[str]) -> str | None:
    """A column whose name holds another label than the axes give it, where all names hold one."""
    for axis, labels in axes.items():
        if not all(isinstance(label, str) for label in labels):
            continue
        words = [re.compile(rf"(?<![^\W\d_]){re.escape(str(w))}(?![^\W\d_])") for w in labels]
        held = [[at for at, word in enumerate(words) if word.search(name)] for name in columns]
        given = features_by(axes, axis)[1].tolist()
        for name, own, at in zip(columns, held, given, strict=True) if all(held) else ():
            if at not in own:
                return f"the column {name!r} would be {axis}={labels[at]}"
    return None
