"""A registration's data in the caller's own container and types, before any conversion of ours."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.heavy import pa, pc, pd
from whyserve.core.python_values import flat_strings
from whyserve.formats.layout import (
    Layout,
    arrow_frame,
    encode_arrow_schema,
    missing_markers,
)
from whyserve.registry.data import Table

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw

_OBJECTS_ANYWAY = ("string", "boolean", "empty")


@dataclass(frozen=True, eq=False)
class RawInput:
    """The caller's rows in their own container and types, with only the model's columns."""

    take: Callable[[Ints], Any]  # a copy of some rows
    layout: Layout
    # For each column with several missing markers, the first row that holds each.
    mixed_markers: dict[str, dict[str, int]] = field(default_factory=dict)


def raw_inputs(
    data: Any, table: Table, targets: list[str], on_none: set[str]
) -> Iterator[RawInput]:
    """The forms in which the model may take its data, likeliest first.

    The first is the data itself. The others are made from `table`, its frame in the model's names.
    The columns `on_none` had None for a missing value in training, which a file doesn't keep.
    """
    if isinstance(table, np.ndarray):
        yield _array(table, [])
        return
    names = list(table.columns)
    if isinstance(data, str | Path):
        table = _with_markers(table, on_none)
    elif (frame := arrow_frame(data)) is not None:
        yield _arrow(frame.select(_own_names(frame.columns, names, targets)))
    elif isinstance(data, pd.DataFrame):
        yield _frame(data.iloc[:, _positions(list(data.columns), names, targets)], names)
    elif isinstance(data, pd.Series):
        yield _series(data, names)
    elif isinstance(data, np.ndarray) and data.size == table.size:
        yield _array(data, names)
    elif hasattr(data, "toarray") and data.shape == table.shape:
        yield _sparse(data)
    elif isinstance(data, list) and np.size(pd.DataFrame(data[:1])) == len(names):
        yield _list(data, names)
    elif (strings := flat_strings(data)) is not None:
        yield _list(strings, names)
    yield _frame(table, names)
    # Code that loops over texts would take an array's rows for them, and may not fail.
    if len(names) == 1 and pd.api.types.infer_dtype(table.iloc[:, 0]) == "string":
        yield _series(table.iloc[:, 0], names)
    yield _array(table.to_numpy(), names)
    if len(names) == 1:
        yield _series(table.iloc[:, 0], names)


def cells_of(row: Any) -> list[Any]:
    """The values of a table of one row, in any container. What a sparse one leaves out is None."""
    if (frame := arrow_frame(row)) is not None:
        return list(frame.row(0))
    if hasattr(row, "toarray"):
        stored = row.tocoo()
        held = dict(zip(stored.col.tolist(), stored.data.tolist(), strict=True))
        return [held.get(at) for at in range(row.shape[1])]
    if isinstance(row, pd.DataFrame):
        return [column.iloc[0] for _, column in row.items()]
    cells = next(iter(row))
    return list(cells.values()) if isinstance(cells, dict) else list(np.array(cells, object).flat)


def _positions(labels: list[Any], names: list[str], targets: list[str]) -> list[int]:
    place = {str(label): at for at, label in enumerate(labels)}
    if place.keys() >= set(names):
        return [place[name] for name in names]
    return [at for at, label in enumerate(labels) if str(label) not in targets]


def _own_names(labels: list[str], names: list[str], targets: list[str]) -> list[str]:
    return [labels[at] for at in _positions(labels, names, targets)]


def _with_markers(frame: pd.DataFrame, on_none: set[str]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype == object or (name in on_none and column.dtype == "str"):
            marker = None if name in on_none else np.nan
            frame[name] = column.astype(object).where(column.notna(), marker)
    return frame


def _series(series: pd.Series[Any], names: list[str]) -> RawInput:
    raw_input = _frame(series.to_frame(), names, "series")
    return replace(raw_input, take=lambda rows: series.iloc[rows].copy())


def _frame(frame: pd.DataFrame, names: list[str], container: str = "frame") -> RawInput:
    labels = [label.item() if isinstance(label, np.generic) else label for label in frame.columns]
    renamed = labels != names and all(isinstance(label, str | int | float) for label in labels)
    named = frame.set_axis(names, axis=1)
    fills = {
        name: None if pd.isna(dtype.fill_value) else np.array(dtype.fill_value).item()
        for name, dtype in zip(names, frame.dtypes, strict=True)
        if isinstance(dtype, pd.SparseDtype)
    }
    layout = Layout(container, labels if renamed else None, _markers(named), fills)
    return RawInput(lambda rows: frame.iloc[rows].copy(), layout, _mixed_markers(named))


def _markers(frame: pd.DataFrame) -> dict[str, str]:
    """What each column of objects mostly holds for a missing value.

    Texts and booleans are objects with NaN anyway, so that needs no note.
    """
    markers = {}
    for name, column in frame.items():
        if column.dtype != object:
            continue
        counts = Counter(map(type, column[column.isna()]))
        spelling = max(missing_markers(), key=lambda name: counts[type(missing_markers()[name])])
        if spelling != "NaN" or pd.api.types.infer_dtype(column) not in _OBJECTS_ANYWAY:
            markers[str(name)] = spelling
    return markers


def _mixed_markers(frame: pd.DataFrame) -> dict[str, dict[str, int]]:
    spellings = {type(marker): spelling for spelling, marker in missing_markers().items()}
    mixed = {}
    for name, column in frame.items():
        if column.dtype == object:
            rows = np.flatnonzero(column.isna())[::-1].tolist()
            first = dict(zip(map(type, column.iloc[rows]), rows, strict=True))
            held = {spellings[kind]: row for kind, row in first.items() if kind in spellings}
            if len(held) > 1:
                mixed[str(name)] = held
    return mixed


def _array(array: np.ndarray, names: list[str]) -> RawInput:
    markers, mixed = {}, {}
    if array.dtype == object:
        frame = pd.DataFrame(array.reshape(len(array), -1), columns=names, dtype=object)
        markers, mixed = _markers(frame), _mixed_markers(frame)
    dtype = "str" if array.dtype.kind == "U" else array.dtype.name  # a new text may be longer
    layout = Layout("vector" if array.ndim == 1 else "array", markers=markers, dtype=dtype)
    return RawInput(lambda rows: array[rows], layout, mixed)


def _sparse(matrix: Any) -> RawInput:
    by_row = matrix.tocsr()
    layout = Layout(type(matrix).__name__, dtype=matrix.dtype.name)
    return RawInput(lambda rows: by_row[rows].asformat(matrix.format), layout)


def _list(data: list[Any], names: list[str]) -> RawInput:
    container = "lists" if isinstance(data[0], list | tuple | np.ndarray) else "list"
    if isinstance(data[0], dict):
        container = "records"
    objects = pd.DataFrame(data, dtype=object)
    objects = objects.iloc[:, _positions(list(objects.columns), names, [])]
    raw_input = _frame(objects, names, container)
    return replace(raw_input, take=lambda rows: copy.deepcopy([data[at] for at in rows]))


def _arrow(frame: nw.DataFrame[Any]) -> RawInput:
    import narwhals.stable.v2 as nw

    table, markers, mixed = frame.to_arrow(), {}, {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type):
            nans = pc.sum(pc.is_nan(column)).as_py() or 0
            if nans > column.null_count:
                markers[name] = "NaN"
            if nans and column.null_count:
                holds = {"NaN": pc.is_nan(column), "None": pc.is_null(column)}
                mixed[name] = {k: pc.index(cells, True).as_py() for k, cells in holds.items()}
        elif frame.schema[name] == nw.String or (column.null_count and column.type == pa.bool_()):
            markers[name] = "None"
    layout = Layout(
        frame.implementation.value, markers=markers, arrow_schema=encode_arrow_schema(table.schema)
    )
    return RawInput(lambda rows: frame[rows.tolist()].to_native(), layout, mixed)
