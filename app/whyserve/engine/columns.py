"""Take columns that aren't the model's out of a request's rows."""

from typing import Any

import numpy as np

from whyserve.core.heavy import is_frame, pd
from whyserve.core.ids import MAX_ID_LENGTH
from whyserve.core.schema import Schema
from whyserve.modalities.faults import RowFaults


def split_column(
    data: Any, name: str, schema: Schema, *, by_position: bool = False
) -> tuple[Any, list[Any] | None]:
    """The rows without a column, unless it is a feature too; and its cells, if it is there.

    A feature is also found in rows with no names if that is asked, or if parsing would lose it.
    """
    is_feature = name in schema.names
    if is_feature and (by_position or name not in schema.read_names):
        data = _with_names(data, schema)
    if is_frame(data) and list(data.columns).count(name) == 1:
        return data if is_feature else data.drop(columns=name), data[name].tolist()
    if not isinstance(data, list) or not any(isinstance(r, dict) and name in r for r in data):
        return data, None
    rows = [dict(row) if isinstance(row, dict) else row for row in data]
    take = dict.get if is_feature else dict.pop
    return rows, [take(row, name, None) if isinstance(row, dict) else None for row in rows]


def _with_names(data: Any, schema: Schema) -> Any:
    """Rows that are given in the schema's order, as objects."""
    if isinstance(data, np.ndarray) and data.shape[1:] == (schema.width,):
        return pd.DataFrame(data, columns=schema.names)
    if not isinstance(data, list):
        return data
    return [
        dict(zip(schema.names, row, strict=True))
        if isinstance(row, list | tuple) and len(row) == schema.width
        else row
        for row in data
    ]


def scalars(
    cells: list[Any], name: str, faults: RowFaults, *, any_length: bool = False
) -> list[Any]:
    """The cells as JSON values that can name a group."""
    values: list[Any] = [None] * len(cells)
    for at, cell in enumerate(cells):
        is_long = not any_length and len(str(cell)) > MAX_ID_LENGTH
        if is_long or isinstance(cell, list | tuple | dict | np.ndarray):
            faults.add(at, "expected one number or short text", name)
        elif isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
            values[at] = int(cell)
        elif isinstance(cell, str | int | float):
            values[at] = None if cell != cell else cell
        elif not (cell is None or pd.isna(cell)):
            values[at] = str(cell)
    return values
