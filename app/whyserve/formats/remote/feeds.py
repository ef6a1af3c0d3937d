"""Which columns go into each input that a server declares, and in what shape."""

import math
from typing import TypedDict

from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.formats.remote.declared import ANY, Input
from whyserve.model.remote import RemoteSpec, RowShape
from whyserve.model.spec import Spec

Shapes = dict[str, tuple[int, ...]]
Named = dict[str, list[str]]  # the columns that the spec gives to each input


class Feed(TypedDict):
    name: str
    positions: list[int]  # in a canonical row
    shape: list[int]  # of one row
    rows: int | None  # the length of the axis before those, ANY, or None if there is none


def named_inputs(spec: Spec) -> Named:
    return spec.inputs if isinstance(spec.inputs, dict) else {}


def plan_feeds(
    remote: RemoteSpec, named: Named, schema: Schema, inputs: dict[str, Input]
) -> list[Feed] | None:
    """Which columns fill each declared input. None if they don't fit, whether or not the inputs'
    first axis counts rows.
    """
    given = {*schema.names, *named, remote.input_name}
    needed = {name: i for name, i in inputs.items() if name in given or not i.optional}
    shapes = {name: i.shape for name, i in (needed or inputs).items() if i.shape is not None}
    if not shapes or len(shapes) < len(needed):
        return None
    readings: list[tuple[int | None, Shapes]] = []
    if all(shapes.values()):
        fixed = {shape[0] for shape in shapes.values()} - {ANY}
        if len(fixed) <= 1:
            readings.append((max(fixed, default=ANY), {n: s[1:] for n, s in shapes.items()}))
    # V1 always stacks instances, and [-1, 3] would read one row of 6 as two rows.
    if remote.protocol == "v2" and not any(s[1:] and s[0] == ANY for s in shapes.values()):
        readings.append((None, shapes))
    for rows, of_row in readings:
        if filled := _fill(remote, named, schema, of_row):
            return [
                Feed(name=name, positions=positions, shape=shape, rows=rows)
                for name, (positions, shape) in filled.items()
            ]
    return None


def _fill(
    remote: RemoteSpec, named: Named, schema: Schema, shapes: Shapes
) -> dict[str, tuple[list[int], list[int]]] | None:
    """An input takes the columns that are named for it. The others share the rest, in order."""
    positions = _named_positions(named, schema, shapes)
    unnamed = [name for name in shapes if name not in positions]
    if len(unnamed) > 1 and remote.protocol == "v1":  # a signature's inputs have no order
        return None
    taken = {at for places in positions.values() for at in places}
    rest = [at for at in range(schema.width) if at not in taken]
    for name in unnamed:
        width = len(rest) if name == unnamed[-1] else max(0, math.prod(shapes[name]))
        positions[name], rest = rest[:width], rest[width:]
    whole = schema.tensor_shape if len(shapes) == 1 else None
    filled = {}
    for name, declared in shapes.items():
        if (shape := _shape_of(declared, whole or (len(positions[name]),))) is None:
            return None
        filled[name] = positions[name], shape
    return filled


def _named_positions(named: Named, schema: Schema, shapes: Shapes) -> dict[str, list[int]]:
    places = {} if schema.tensor_shape else {name: at for at, name in enumerate(schema.names)}
    narrow = {1, ANY} if len(shapes) > 1 else {1}
    positions = {
        name: [places[name]]
        for name, shape in shapes.items()
        if name in places and set(shape) <= narrow
    }
    for name, columns in named.items():
        loc = ["inputs", name]
        if name not in shapes:
            raise InvalidInput.at(loc, f"the server's inputs are {', '.join(shapes)}")
        if absent := [column for column in columns if column not in places]:
            raise InvalidInput.at(loc, f"data has no column {absent[0]!r}")
        positions[name] = [places[column] for column in columns]
    return positions


def _shape_of(declared: tuple[int, ...], ours: tuple[int, ...]) -> list[int] | None:
    """Axes may be added, flattened or folded, but never exchanged, which would scramble them."""
    size, known = math.prod(ours), math.prod(length for length in declared if length != ANY)
    if len(declared) == len(ours) and all(
        theirs in (ANY, length) for theirs, length in zip(declared, ours, strict=True)
    ):
        return list(ours) if size else None
    if not size or not known:
        return None
    open_lengths = iter([size // known])
    shape = [next(open_lengths, 1) if length == ANY else length for length in declared]
    long_axes = [[length for length in each if length != 1] for each in (shape, ours)]
    keeps_order = long_axes[0] == long_axes[1] or min(map(len, long_axes)) <= 1
    return shape if math.prod(shape) == size and keeps_order else None


def plain_layout(feeds: list[Feed], remote: RemoteSpec, schema: Schema) -> RowShape | None:
    """The layout that writes these very tensors, if one does."""
    if feeds[0]["rows"] not in (ANY, 1):
        return None
    shapes = {tuple(feed["shape"]) for feed in feeds}
    if [feed["positions"] for feed in feeds] == [list(range(schema.width))] and shapes == {
        schema.tensor_shape or (schema.width,)
    }:
        return "arrays"
    by_name = {name: [at] for at, name in enumerate(schema.names)}
    if {feed["name"]: feed["positions"] for feed in feeds} != by_name:
        return None
    if shapes <= {(), (1,)} and remote.protocol == "v2":
        return "columns"
    return "columns" if shapes == {()} else "lists" if shapes == {(1,)} else None


def by_position(feeds: list[Feed], named: Named, schema: Schema) -> list[Feed]:
    """The inputs whose columns were chosen by their order in data, and by no name."""
    return [
        feed
        for feed in feeds
        if feed["name"] not in named
        and [schema.column_at(at).name for at in feed["positions"]] != [feed["name"]]
    ]
