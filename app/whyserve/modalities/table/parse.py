"""Parse a table's rows into a batch: JSON instances, an array, or a pandas, polars or Arrow table.

Every way in gives the same floats. They differ in what is quick: one matrix where all the columns
are numbers, a cell at a time for a few rows, and otherwise a column at a time.
"""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.columns import LARGEST_EXACT_INTEGER, Column
from whyserve.core.errors import MAX_FAULTS, Fault, InvalidInput
from whyserve.core.heavy import is_frame, pa, pd
from whyserve.core.schema import Schema
from whyserve.modalities.faults import RowFaults

_FEW_ROWS = 16  # up to here, parsing each cell takes less than pandas' overhead for a column


def parse_table(schema: Schema, data: Any, faults: RowFaults) -> Batch:
    if isinstance(data, np.ndarray):
        data = np.atleast_2d(data)
        if data.ndim > 2:
            raise InvalidInput.at(faults.loc, f"expected rows of columns, got shape {data.shape}")
        return _parse_matrix(schema, data) or _parse_frame(schema, pd.DataFrame(data), faults)
    if is_frame(data):
        return _parse_frame(schema, data, faults)
    if hasattr(data, "to_pandas"):
        return _parse_arrow(schema, data, faults)
    extra: set[str] = set()
    rows = (_cells(schema, each, extra, partial(faults.add, at)) for at, each in enumerate(data))
    batch = _parse_cells(schema, rows, faults)
    _warn_of_extra(extra, faults)
    return batch


def _parse_cells(schema: Schema, rows: Iterable[Sequence[Any]], faults: RowFaults) -> Batch:
    """Each row has its cells in the schema's order, with None for a missing value."""
    texts, values = dict[int, str](), array("d")
    for at, cells in enumerate(rows):
        for column, cell in zip(schema.columns, cells, strict=True):
            try:
                values.append(column.parse(cell, texts))
            except (ValueError, OverflowError) as error:
                values.append(0.0)
                faults.add(at, str(error), column.name)
    return Batch(np.frombuffer(values).reshape(-1, schema.width), texts)


def _cells(
    schema: Schema, instance: Any, extra: set[str], fault: Callable[..., None]
) -> Sequence[Any]:
    """An instance's values in schema order; all missing, with a fault, if it has the wrong form."""
    if isinstance(instance, dict):
        if instance.keys() >= schema.read_names:
            if len(instance) > len(schema.read_names):
                extra.update(map(str, instance.keys() - schema.names))
            return [*map(instance.get, schema.names)]
        for name, message in _absent(schema, instance).items():
            fault(message, name)
    elif not isinstance(instance, list | tuple):
        fault("a row is an object or an array; wrap it in [ ]")
    elif len(instance) != schema.width:
        fault(_wrong_width(schema, len(instance)))
    else:
        return instance
    return [None] * schema.width


def _parse_matrix(schema: Schema, matrix: np.ndarray) -> Batch | None:
    """None unless the model's columns and the matrix are all plain numbers."""
    float32 = schema.float32_positions
    if not schema.is_numeric or matrix.dtype.kind not in "iuf" or matrix.shape[1] != schema.width:
        return None
    values = matrix.astype(np.float64, order="C")
    if np.count_nonzero(np.abs(values) >= LARGEST_EXACT_INTEGER):
        return None
    if len(float32) and matrix.dtype != np.float32:
        values[:, float32] = values[:, float32].astype(np.float32)
    values += 0.0  # as in `Column.canonical`
    values[np.isnan(values)] = np.nan
    return Batch(values)


def _parse_frame(schema: Schema, frame: pd.DataFrame, faults: RowFaults) -> Batch:
    places = _places(schema, frame.columns.tolist(), faults)
    if len(frame) <= _FEW_ROWS:
        if schema.is_numeric and (batch := _parse_matrix(schema, frame.to_numpy()[:, places])):
            return batch
        cells = frame.to_numpy(object)[:, places]
        cells[pd.isna(cells)] = None
        return _parse_cells(schema, cells.tolist(), faults)
    frame = frame.iloc[:, places]
    are_numbers = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in frame.dtypes)
    if are_numbers and schema.is_numeric and (batch := _parse_matrix(schema, frame.to_numpy())):
        return batch
    texts, values = dict[int, str](), np.empty((len(frame), schema.width))
    for position, (column, (_, series)) in enumerate(
        zip(schema.columns, frame.items(), strict=True)
    ):
        values[:, position] = _parse_series(column, series, texts, faults)
    return Batch(values, texts)


def _parse_arrow(schema: Schema, table: Any, faults: RowFaults) -> Batch:
    """An Arrow table or record batch, or a polars frame."""
    is_polars = hasattr(table, "to_arrow")
    places = _places(schema, table.columns if is_polars else table.column_names, faults)
    if len(table) <= _FEW_ROWS:
        if is_polars:
            rows: Any = ([row[at] for at in places] for row in table.rows())
        else:
            rows = zip(*(table.column(at).to_pylist() for at in places), strict=True)
        return _parse_cells(schema, ([None if c != c else c for c in row] for row in rows), faults)
    table = (table.to_arrow() if is_polars else table).select(places)
    frame = table.to_pandas(
        ignore_metadata=True,
        # Whole numbers would become floats beside a null.
        types_mapper=lambda kind: pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None,
    )
    return _parse_frame(schema, frame.set_axis(list(schema.names), axis=1), faults)


def _places(schema: Schema, names: list[Any], faults: RowFaults) -> list[int]:
    """Where a table with these column names has each of the model's columns."""
    in_order = list(range(schema.width))
    if tuple(names) == schema.names:
        return in_order
    if not any(isinstance(name, str) for name in names):
        names = [*map(str, names)]
        if not set(schema.names) <= set(names):  # unless the model's own names are numbers
            if len(names) != schema.width:
                raise InvalidInput.at(faults.loc, _wrong_width(schema, len(names)))
            return in_order
    place = {name: at for at, name in enumerate(names)}
    if len(place) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InvalidInput.at([*faults.loc, str(twice)], "two columns have this name")
    if not place.keys() >= schema.read_names:
        absent = _absent(schema, place).items()
        raise InvalidInput.of([Fault(loc=[*faults.loc, name], message=why) for name, why in absent])
    _warn_of_extra(set(map(str, names)).difference(schema.names), faults)
    return [place.get(name, 0) for name in schema.names]  # any cells will do for an unread column


def _parse_series(
    column: Column, series: pd.Series[Any], texts: dict[int, str], faults: RowFaults
) -> Floats:
    if column.unread:
        return np.zeros(len(series))
    if column.is_number and series.dtype.kind in "iuf":
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
        if not (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
            return column.canonical(numbers)
    if column.kind == "datetime" and series.dtype.kind == "M":
        moments = pd.DatetimeIndex(series)
        if (moments.tz is None) == (column.timezone is None):
            microseconds = moments.as_unit("us").to_numpy("datetime64[us]").astype(np.int64)
            return np.where(moments.isna(), np.nan, microseconds)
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
            parsed[at] = column.parse(cell, texts)
        except (ValueError, OverflowError) as error:
            wrong[at] = str(error)
    for row in np.flatnonzero(np.isin(positions, list(wrong))).tolist() if wrong else ():
        faults.add(row, wrong[positions[row]], column.name)
    return parsed[positions]


def _absent(schema: Schema, given: Any) -> dict[str, str]:
    """What to tell the user, by each of the model's columns that isn't among the given names."""
    lookalikes = {str(name).strip().casefold(): name for name in given}
    messages = {}
    for name in schema.names:
        if name not in given and name in schema.read_names:
            near = lookalikes.get(name.casefold())
            way_out = f"rename {near!r}" if near else "send null if the value is missing"
            messages[name] = f"this column is absent; {way_out}"
    return messages


def _wrong_width(schema: Schema, count: int) -> str:
    return f"the model has {schema.width} columns, but the row has {count} values"


def _warn_of_extra(names: set[str], faults: RowFaults) -> None:
    if names:
        listed = ", ".join(repr(name[:80]) for name in sorted(names)[:MAX_FAULTS])
        faults.warnings.append(f"Ignored columns that the model doesn't have: {listed}.")
