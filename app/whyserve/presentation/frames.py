"""Give a table back in the kind that the caller's rows came in, beside the columns they keep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame, pd
from whyserve.core.ids import RowId
from whyserve.core.python_values import as_instances


class Source:
    """The rows that were given to `Explainer.transform`."""

    def __init__(self, rows: Any, keep: Sequence[str], id_column: str | None) -> None:
        self._keep = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
        self._rows, self._frame = rows, _as_frame(rows, [*self._keep, *filter(None, [id_column])])
        names = [] if self._frame is None else list(self._frame.columns)
        for name in self._keep:
            if name not in names:
                raise InvalidInput.at(["keep"], f"the rows have no column {name!r}")
        self._id_column = id_column
        ids = [name for name in names if name == id_column and name not in self._keep]
        self._carried = [*self._keep, *ids]
        shape = getattr(rows, "shape", None) or (len(rows) if isinstance(rows, list) else 1,)
        self.is_empty = not shape[0]

    def features(self, names: Sequence[str]) -> Any:
        """The rows without the kept columns that are neither among these names nor the ids."""
        extra = [name for name in self._keep if name not in names and name != self._id_column]
        if not extra:
            return self._rows
        if isinstance(self._rows, dict | list):
            return [{k: row[k] for k in row if k not in extra} for row in as_instances(self._rows)]
        assert self._frame is not None
        return self._frame.drop(extra).to_native()

    def joined(self, table: pa.Table, places: Ints, ids: Sequence[RowId] | None) -> Any:
        """`places` gives each row of the table the row of the source that it belongs to."""
        if ids:
            is_mixed = len(set(map(type, ids))) > 1
            own = pa.array([*map(str, ids)] if is_mixed else ids)
            table = table.add_column(0, "id", own.take(places))
        if clash := [name for name in self._carried if name in table.column_names]:
            raise InvalidInput.at(["keep"], f"the result has its own {clash[0]!r}; rename yours")
        if is_frame(self._rows):
            return self._as_pandas(table, places)
        if self._frame is None:
            return table
        kept = self._frame.select(self._carried)[places] if self._carried else None
        if self._frame.implementation.is_polars():
            found = nw.from_arrow(table, backend="polars").to_native()
            return found if kept is None else kept.to_native().hstack(found)
        for at, name in enumerate(self._carried):
            assert kept is not None
            table = table.add_column(at, kept.to_arrow().field(name), kept.to_arrow()[name])
        if isinstance(self._rows, pa.RecordBatch):
            columns = [column.combine_chunks() for column in table.columns]
            return pa.RecordBatch.from_arrays(columns, schema=table.schema)
        return table

    def _as_pandas(self, table: pa.Table, places: Ints) -> pd.DataFrame:
        # A skipped row's `exact` is null, which only pandas' own boolean type can hold.
        has_gaps = table["exact"].null_count > 0
        found = table.to_pandas(
            types_mapper={pa.bool_(): pd.BooleanDtype()}.get if has_gaps else None
        )
        kept = self._rows[self._carried].take(np.asarray(places))
        frame = pd.concat([kept.reset_index(drop=True), found], axis=1)
        return frame.set_axis(kept.index)


def _as_frame(rows: Any, names: Sequence[str]) -> nw.DataFrame[Any] | None:
    """None for what has no named columns, such as an array or a list of texts."""
    if isinstance(rows, pa.RecordBatch):
        rows = pa.table(rows)
    elif isinstance(rows, dict) or (isinstance(rows, list) and rows and isinstance(rows[0], dict)):
        rows = _carried_columns(rows, names)
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _carried_columns(rows: Any, names: Sequence[str]) -> pa.Table:
    """Of a list of rows, a dict of columns or one row. The other columns may hold anything."""
    rows = as_instances(rows)
    present = [name for name in names if any(name in row for row in rows)]
    try:
        return pa.table({name: [row.get(name) for row in rows] for name in present})
    except pa.ArrowException:
        raise InvalidInput.at(["keep"], "a kept column's values must be of one type") from None
