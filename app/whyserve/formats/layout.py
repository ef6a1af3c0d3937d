"""How the caller's data was laid out, so that the model can be fed rows that look the same."""

from __future__ import annotations

import base64
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.cached import cached_property
from whyserve.core.heavy import pa, pd
from whyserve.core.schema import Schema

if TYPE_CHECKING:
    import narwhals.stable.v2 as nw


def missing_markers() -> dict[str, Any]:
    return {"NaN": np.nan, "None": None, "NA": pd.NA, "NaT": pd.NaT}


@dataclass(frozen=True)
class Layout:
    """All that a schema leaves out. It is stored in a format's settings, as JSON."""

    # frame, series, array, vector, records, lists, list, polars, pyarrow, or a class of
    # scipy.sparse
    container: str
    labels: list[Any] | None = None  # the columns' own names, where those are not the schema's
    markers: dict[str, str] = field(
        default_factory=dict
    )  # by object column: a key of `missing_markers()`
    fills: dict[str, Any] = field(default_factory=dict)  # by sparse column; None is NaN
    dtype: str | None = None  # of an array or a sparse matrix
    arrow_schema: str | None = None  # in base64
    settings: dict[str, Any] = field(default_factory=dict)  # scikit-learn's, unless the defaults
    own_steps: int = 0  # if any, only so many first steps get this layout, and the rest pandas

    @property
    def is_sparse(self) -> bool:
        return self.container.endswith(("_matrix", "_array"))

    @property
    def is_arrow(self) -> bool:
        return self.arrow_schema is not None

    def as_pandas(self) -> Layout:
        """The nearest pandas frame, whose steps can be followed column by column."""
        markers = {name: marker for name, marker in self.markers.items() if marker != "NaN"}
        settings = self.settings
        if settings.get("transform_output") == "polars":
            settings = settings | {"transform_output": "pandas"}
        return Layout("frame", markers=markers, settings=settings)

    def for_schema(self, schema: Schema) -> Layout:
        """Without what it knows of the values of unread columns."""
        names = set(schema.names) - schema.read_names
        markers = {name: marker for name, marker in self.markers.items() if name not in names}
        fills = {name: fill for name, fill in self.fills.items() if name not in names}
        layout = replace(self, markers=markers, fills=fills)
        if not self.is_arrow:
            return layout
        # polars keeps the values of an Enum in its field's metadata.
        fields = [own.remove_metadata() if own.name in names else own for own in self._fields]
        return replace(layout, arrow_schema=encode_arrow_schema(pa.schema(fields)))

    def without(self, position: int, name: str) -> Layout:
        """The same table with one column taken out."""
        layout = replace(
            self,
            labels=self.labels and self.labels[:position] + self.labels[position + 1 :],
            markers={key: marker for key, marker in self.markers.items() if key != name},
            fills={key: fill for key, fill in self.fills.items() if key != name},
        )
        if not self.is_arrow:
            return layout
        return replace(layout, arrow_schema=encode_arrow_schema(self._fields.remove(position)))

    def table(self, schema: Schema, rows: Floats) -> Any:
        """Canonical rows in this layout. The model may write to the result."""
        if self.is_sparse:
            from scipy import sparse

            return getattr(sparse, self.container)(self._numbers(rows))
        if self.container in ("array", "vector"):
            shape = () if self.container == "vector" else schema.tensor_shape or (-1,)
            return self._array(schema, rows).reshape(len(rows), *shape)
        if self.is_arrow:
            return self.to_arrow(schema.to_frame(rows))
        return self._from_frame(self._frame(schema, rows))

    def _array(self, schema: Schema, rows: Floats) -> np.ndarray:
        if np.dtype(self.dtype).kind in "biuf":
            return self._numbers(rows)
        return self._frame(schema, rows).to_numpy(self.dtype, copy=True)

    def _numbers(self, rows: Floats) -> np.ndarray:
        """In the data's own type, unless that would change a value."""
        with np.errstate(invalid="ignore"):
            cast = rows.astype(self.dtype)
        return cast if cast.dtype.kind == "f" or np.array_equal(cast, rows) else rows.copy()

    def _frame(self, schema: Schema, rows: Floats) -> pd.DataFrame:
        columns = {
            c.name: c.to_cells(rows[:, at], schema.texts) for at, c in enumerate(schema.columns)
        }
        for name, marker in self.markers.items():
            cells = pd.Series(columns[name]).to_numpy(object, copy=True)
            cells[pd.isna(cells)] = missing_markers()[marker]
            columns[name] = pd.Series(cells, dtype=object)
        for name, fill in self.fills.items():
            fill = np.nan if fill is None else fill
            columns[name] = pd.arrays.SparseArray(np.asarray(columns[name]), fill_value=fill)
        frame = pd.DataFrame(columns)
        return frame if self.labels is None else frame.set_axis(self.labels, axis=1)

    def _from_frame(self, frame: pd.DataFrame) -> Any:
        if self.container == "frame":
            return frame
        if self.container == "series":
            return frame.iloc[:, 0]
        cells = frame.astype(object).to_numpy().tolist()
        if self.container == "records":
            return [dict(zip(frame.columns, row, strict=True)) for row in cells]
        return cells if self.container == "lists" else [row[0] for row in cells]

    def to_arrow(self, frame: pd.DataFrame) -> Any:
        import narwhals.stable.v2 as nw

        fields, arrays = [], []
        for own, (name, column) in zip(self._fields, frame.items(), strict=True):
            array = pa.array(column, from_pandas=self.markers.get(str(name)) != "NaN")
            with suppress(pa.ArrowInvalid):  # a fraction in a column of whole numbers stays one
                array = array.cast(own.type)
            fields.append(own if array.type == own.type else pa.field(own.name, array.type))
            arrays.append(array)
        table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
        backend: Any = self.container
        return nw.from_arrow(table, backend=backend).to_native()

    @cached_property
    def _fields(self) -> pa.Schema:
        return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.arrow_schema or "")))


def arrow_frame(data: Any) -> nw.DataFrame[Any] | None:
    """A polars frame, an Arrow table or their like, behind one interface."""
    if isinstance(data, pd.DataFrame | np.ndarray):
        return None
    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return frame if isinstance(frame, nw.DataFrame) else None


def as_pandas(table: Any) -> Any:
    """A polars frame or an Arrow table as a pandas frame, and anything else as it is."""
    frame = arrow_frame(table)
    return table if frame is None else frame.to_arrow().to_pandas()


def encode_arrow_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.remove_metadata().serialize().to_pybytes()).decode()
