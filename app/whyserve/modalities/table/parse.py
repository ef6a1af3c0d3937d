"""Parse a table's instances or frame, once, into canonical rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.columns import LARGEST_EXACT_INTEGER, Column, Unseen
from whyserve.core.errors import MAX_FAULTS, Fault, InvalidInput
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.modalities.faults import RowFaults


def parse_instances(schema: Schema, instances: Sequence[Any], faults: RowFaults) -> Batch:
    unseen: Unseen = {}
    extra: set[str] = set()
    values = np.zeros((len(instances), schema.width))
    for index, instance in enumerate(instances):
        cells = _cells(schema, instance, extra, partial(faults.add, index))
        for position, (column, cell) in enumerate(zip(schema.columns, cells, strict=False)):
            try:
                values[index, position] = column.parse(cell, unseen)
            except (ValueError, OverflowError) as error:
                faults.add(index, str(error), column.name)
    _warn_of_extra(extra, faults)
    return Batch(values, unseen)


def _cells(
    schema: Schema, instance: Any, extra: set[str], fault: Callable[..., None]
) -> Sequence[Any]:
    """An instance's values in schema order; none, with a fault, if it has the wrong form."""
    if isinstance(instance, dict):
        try:
            cells = [instance[name] for name in schema.names]
            if len(instance) == schema.width:
                return cells
        except KeyError:
            for name, message in (absent := _absent(schema, instance)).items():
                fault(message, name)
            cells = [] if absent else [*map(instance.get, schema.names)]
        extra.update(instance.keys() - schema.names if cells else ())
        return cells
    if not isinstance(instance, list | tuple):
        fault("a row is an object or an array; wrap it in [ ]")
    elif len(instance) != schema.width:
        fault(_wrong_width(schema, len(instance)))
    else:
        return instance
    return ()


def _absent(schema: Schema, given: Any) -> dict[str, str]:
    lookalikes = {str(name).strip().casefold(): name for name in given}
    messages = {}
    for name, column in zip(schema.names, schema.columns, strict=True):
        if name not in given and not column.unread:
            near = lookalikes.get(name.casefold())
            way_out = f"rename {near!r}" if near else "send null if the value is missing"
            messages[name] = f"this column is absent; {way_out}"
    return messages


def _wrong_width(schema: Schema, count: int) -> str:
    return f"the model has {schema.width} columns, but the row has {count} values"


def parse_frame(schema: Schema, frame: pd.DataFrame, faults: RowFaults) -> Batch:
    loc = faults.loc
    if not any(isinstance(name, str) for name in frame.columns):
        if set(schema.names) <= set(map(str, frame.columns)):  # the model's names are numbers
            return parse_frame(schema, frame.rename(columns=str), faults)
        if frame.shape[1] != schema.width:
            raise InvalidInput.at(loc, _wrong_width(schema, frame.shape[1]))
        frame = frame.set_axis(list(schema.names), axis=1)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InvalidInput.at([*loc, str(twice)], "two columns have this name")
    if absent := _absent(schema, frame.columns):
        found = [Fault(loc=[*loc, name], message=message) for name, message in absent.items()]
        raise InvalidInput.of(found)
    unseen: Unseen = {}
    values = np.zeros((len(frame), schema.width))
    for position, column in enumerate(schema.columns):
        if not column.unread:
            values[:, position] = _parse_series(column, frame[column.name], unseen, faults)
    extra = set(map(str, frame.columns)) - set(schema.names)
    _warn_of_extra(extra, faults)
    return Batch(values, unseen)


def _parse_series(
    column: Column, series: pd.Series[Any], unseen: Unseen, faults: RowFaults
) -> Floats:
    if column.kind in ("number", "integer") and series.dtype.kind in "iuf":
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if not (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
            return column.canonical(numbers)
    try:
        distinct: Any
        positions, distinct = series.factorize()
    except TypeError:  # a cell holds a list or an object, which `parse` then refuses
        positions, distinct = np.where(series.isna(), -1, np.arange(len(series))), series
        distinct = distinct.astype(object).where(distinct.notna(), None)
    wrong = {}
    parsed = np.full(len(distinct) + 1, np.nan)  # a missing value's position is -1
    for at, cell in enumerate(distinct.tolist()):
        try:
            parsed[at] = column.parse(cell.item() if isinstance(cell, np.generic) else cell, unseen)
        except (ValueError, OverflowError) as error:
            wrong[at] = str(error)
    for row in np.flatnonzero(np.isin(positions, list(wrong))).tolist() if wrong else ():
        faults.add(row, wrong[positions[row]], column.name)
    return parsed[positions]


def _warn_of_extra(names: set[str], faults: RowFaults) -> None:
    if names:
        listed = ", ".join(repr(name[:80]) for name in sorted(names)[:MAX_FAULTS])
        faults.warnings.append(f"Ignored columns that the model doesn't have: {listed}.")
