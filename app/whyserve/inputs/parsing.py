"""Parse a table's instances or frame, once, into canonical rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyserve.core.arrays import Floats
from whyserve.core.columns import LARGEST_EXACT_INTEGER, Column, Unseen
from whyserve.core.errors import MAX_FAULTS, Fault, InvalidInput
from whyserve.core.rows import Rows
from whyserve.core.schema import Schema
from whyserve.inputs.kind import Loc


def parse_instances(schema: Schema, instances: Sequence[Any], loc: Loc) -> Rows:
    unseen: Unseen = {}
    extra: set[str] = set()
    faults: list[Fault] = []
    values = np.empty((len(instances), schema.width))
    for index, instance in enumerate(instances):
        cells = _cells(schema, instance, extra, faults, [*loc, index])
        for position, (column, cell) in enumerate(zip(schema.columns, cells, strict=False)):
            try:
                values[index, position] = column.parse(cell, unseen)
            except (ValueError, OverflowError) as error:
                faults.append(Fault(loc=[*loc, index, column.name], message=str(error)))
        if len(faults) >= MAX_FAULTS:
            break
    if faults:
        raise InvalidInput.of(faults)
    return Rows(values, unseen, _warnings(schema, values, unseen, extra))


def _cells(
    schema: Schema, instance: Any, extra: set[str], faults: list[Fault], loc: list[str | int]
) -> Sequence[Any]:
    """An instance's values in schema order; none, with a fault, if it has the wrong form."""
    if isinstance(instance, dict):
        try:
            cells = [instance[name] for name in schema.names]
        except KeyError:
            faults += _absent(schema, instance, loc)
            return ()
        if len(instance) > schema.width:
            extra.update(instance.keys() - schema.names)
        return cells
    if not isinstance(instance, list | tuple):
        faults.append(Fault(loc=loc, message="a row is an object or an array; wrap it in [ ]"))
    elif len(instance) != schema.width:
        faults.append(Fault(loc=loc, message=_wrong_width(schema, len(instance))))
    else:
        return instance
    return ()


def _absent(schema: Schema, given: Any, loc: Loc) -> list[Fault]:
    lookalikes = {str(name).strip().casefold(): name for name in given}
    faults = []
    for name in schema.names:
        if name not in given:
            near = lookalikes.get(name.casefold())
            way_out = f"rename {near!r}" if near else "send null if the value is missing"
            faults.append(Fault(loc=[*loc, name], message=f"this column is absent; {way_out}"))
    return faults


def _wrong_width(schema: Schema, count: int) -> str:
    return f"the model has {schema.width} columns, but the row has {count} values"


def parse_frame(schema: Schema, frame: pd.DataFrame, loc: Loc) -> Rows:
    if not any(isinstance(name, str) for name in frame.columns):
        if set(schema.names) <= set(map(str, frame.columns)):  # the model's names are numbers
            return parse_frame(schema, frame.rename(columns=str), loc)
        if frame.shape[1] != schema.width:
            raise InvalidInput.at(loc, _wrong_width(schema, frame.shape[1]))
        frame = frame.set_axis(list(schema.names), axis=1)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InvalidInput.at([*loc, str(twice)], "two columns have this name")
    if absent := _absent(schema, frame.columns, loc):
        raise InvalidInput.of(absent)
    unseen: Unseen = {}
    values = np.empty((len(frame), schema.width))
    for position, column in enumerate(schema.columns):
        values[:, position] = _parse_series(column, frame[column.name], unseen, loc)
    extra = set(map(str, frame.columns)) - set(schema.names)
    return Rows(values, unseen, _warnings(schema, values, unseen, extra))


def _parse_series(column: Column, series: pd.Series[Any], unseen: Unseen, loc: Loc) -> Floats:
    if column.kind in ("number", "integer") and series.dtype.kind in "iuf":
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if not (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
            return column.canonical(numbers)
    try:
        positions, distinct = series.factorize()
    except TypeError:
        raise InvalidInput.at([*loc, column.name], "cells must be single values") from None
    parsed = np.full(len(distinct) + 1, np.nan)  # a missing value's position is -1
    for at, cell in enumerate(distinct.tolist()):
        try:
            parsed[at] = column.parse(cell.item() if isinstance(cell, np.generic) else cell, unseen)
        except (ValueError, OverflowError) as error:
            row = int(np.argmax(positions == at))
            raise InvalidInput.at([*loc, row, column.name], str(error)) from None
    return parsed[positions]


def _warnings(schema: Schema, values: Floats, unseen: Unseen, extra: set[str]) -> tuple[str, ...]:
    warnings = []
    if extra:
        listed = ", ".join(repr(name[:80]) for name in sorted(extra)[:MAX_FAULTS])
        warnings.append(f"Ignored columns that the model doesn't have: {listed}.")
    for position, column in enumerate(schema.columns if unseen else ()):
        if column.kind == "text" and not column.open_ended:
            codes = values[:, position]
            if new := np.unique(codes[codes < 0])[:3].tolist():
                listed = ", ".join(repr(unseen[code][:80]) for code in new)
                warnings.append(
                    f"Column {column.name!r} has values not seen at registration: {listed}."
                )
    return tuple(warnings)
