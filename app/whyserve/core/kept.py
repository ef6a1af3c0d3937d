"""The caller's own columns, which rows carry unchanged to the wide table."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Ints
from whyserve.core.heavy import pa, pc


@dataclass(frozen=True, eq=False)
class Kept:
    """Some columns of consecutive rows, with one row for each place, skipped or not."""

    first: int  # the first row's place in the request
    table: pa.Table

    def __deepcopy__(self, _: object) -> Kept:
        return self  # pandas copies a frame's `attrs` at each step

    @classmethod
    def of_cells(cls, first: int, columns: Mapping[str, Sequence[Any]]) -> Kept:
        """From Python's values. A column of several types becomes text."""
        return cls(first, pa.table({name: _array_of(cells) for name, cells in columns.items()}))

    @classmethod
    def concat(cls, pieces: Sequence[Kept]) -> Kept:
        schema = common_schema([piece.table.schema for piece in pieces])
        return cls(pieces[0].first, pa.concat_tables(conformed(p.table, schema) for p in pieces))

    def between(self, start: int, stop: int) -> Kept:
        start = max(start, self.first)
        return Kept(start, self.table.slice(start - self.first, max(0, stop - start)))

    def erasing(self, places: Set[int]) -> Kept:
        """With nulls in these rows. Only `packed` drops the bytes that they leave behind."""
        positions = np.arange(len(self.table))
        erased = np.isin(positions + self.first, list(places))
        return Kept(self.first, taken(self.table, pa.array(positions, mask=erased)))

    def packed(self) -> bytes:
        """These rows' values, and nothing of the rows that they once shared buffers with."""
        table = taken(self.table, np.arange(len(self.table)))
        table = pa.table(list(map(_without_unused, table.columns)), schema=table.schema)
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        return bytes(sink.getvalue())

    @classmethod
    def unpacked(cls, first: int, content: Any) -> Kept:
        return cls(first, pa.ipc.open_stream(pa.py_buffer(content)).read_all())


@dataclass
class Carried:
    """The types of all the rows' kept columns and ids, which a file must know before its first row.

    Its fields are JSON values.
    """

    id_column: str | None = None  # the name of the ids, if the rows have some
    numeric_ids: bool | None = None  # None until an id is seen
    kept: str = ""  # an Arrow schema, in base64

    @property
    def schema(self) -> pa.Schema:
        """Of the kept columns."""
        stored = base64.b64decode(self.kept)
        return pa.ipc.read_schema(pa.py_buffer(stored)) if stored else pa.schema([])

    def add_ids(self, ids: Sequence[object]) -> None:
        if kinds := set(map(type, ids)) - {type(None)}:
            self.numeric_ids = self.numeric_ids is not False and kinds == {int}

    def add_schema(self, schema: pa.Schema) -> None:
        schema = common_schema([self.schema, schema] if self.kept else [schema])
        self.kept = base64.b64encode(schema.serialize()).decode()


def common_schema(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """For each column, a type that holds the values of all: a wider one, or else text."""
    fields = []
    for name in dict.fromkeys(name for schema in schemas for name in schema.names):
        kinds = {schema.field(name).type for schema in schemas if name in schema.names}
        if len(kinds - {pa.null()}) > 1:
            kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds}
        try:
            alone = [pa.schema({name: kind}) for kind in kinds]
            fields.append(pa.unify_schemas(alone, promote_options="permissive").field(0))
        except pa.ArrowException:
            fields.append(pa.field(name, pa.string()))
    notes = schemas[0].metadata if all(each.equals(schemas[0]) for each in schemas) else None
    return pa.schema(fields, notes)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A table in a schema from `common_schema`. A column that it lacks is null."""
    absent = pa.nulls(len(table))
    columns = [table[name] if name in table.column_names else absent for name in schema.names]
    pairs = zip(columns, schema.types, strict=True)
    return pa.table([column.cast(kind) for column, kind in pairs], schema=schema)


def taken(table: pa.Table, positions: Ints | pa.Array) -> pa.Table:
    """`Table.take`, which Arrow lacks for views of strings."""

    def of(column: pa.ChunkedArray) -> Any:
        if "_view" not in str(column.type):
            return column.take(positions)
        cells = column.to_pylist()
        return pa.array(
            [None if at is None else cells[at] for at in positions.tolist()], column.type
        )

    return pa.table(list(map(of, table.columns)), schema=table.schema)


def _without_unused(column: pa.ChunkedArray) -> Any:
    """A dictionary still has the values of rows that are gone."""
    if not pa.types.is_dictionary(column.type):
        has_one = "dictionary<" in str(column.type)
        return pa.array(column.to_pylist(), column.type) if has_one else column
    array = column.combine_chunks()
    used = pc.unique(array.indices).drop_null().sort()
    indices = pc.index_in(array.indices, used).cast(array.indices.type)
    return pa.DictionaryArray.from_arrays(
        indices, array.dictionary.take(used), ordered=column.type.ordered
    )


def _array_of(cells: Sequence[Any]) -> pa.Array:
    try:
        array = pa.array(cells, from_pandas=True)
        if not pa.types.is_nested(array.type):  # objects needn't have the same members
            return array
    except (pa.ArrowException, OverflowError):
        pass
    return pa.array([None if c is None or c != c else _as_text(c) for c in cells], pa.string())


def _as_text(cell: Any) -> str:
    return orjson.dumps(cell).decode() if isinstance(cell, bool | list | dict) else str(cell)
