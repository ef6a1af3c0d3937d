"""Parquet files, and folders of them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

from whyserve.core.errors import describe_exception
from whyserve.core.heavy import pa, pc, pd, pq
from whyserve.core.kept import Kept
from whyserve.core.parquet_folders import Partition, partitions, walk
from whyserve.readers.limits import MIB, Allowance
from whyserve.readers.request import ReadRequest, fold, unreadable

_BATCH_BYTES = 32 * MIB


def read_parquet(request: ReadRequest) -> Iterator[pd.DataFrame]:
    top, rows = request.path, 0
    files = partitions(walk(top)) if top.is_dir() else {"": {}}
    for name, partition in files.items():
        with closing(ParquetReader(request, top / name, partition, name)) as file:
            request.check_rows(rows + file.metadata.num_rows)
            _check_declared_size(file.metadata, top / name, request)
            allowance = Allowance(top / name)
            for batch in file.batches():
                if request.rows:
                    allowance = Allowance(top / name)
                allowance.spend(sum(map(_unpacked_size, batch.columns)))
                yield file.frame(batch, rows)
                rows += len(batch)


def open_parquet(file: Path | BinaryIO, name: str) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(file)
    except pa.ArrowInvalid as error:
        message = f"{name or 'it'} can't be read as Parquet. {describe_exception(error)}"
        raise unreadable(message) from error


class ParquetReader:
    """One file. `name` is its path within a folder, if it is in one.

    `coded` reads texts as dictionaries, so that they can be measured before their repeats are
    written out. Such a dictionary grows with its row group.
    """

    def __init__(
        self,
        request: ReadRequest,
        file: Path | BinaryIO,
        partition: Partition,
        name: str = "",
        *,
        coded: bool = True,
    ) -> None:
        with open_parquet(file, name) as opened:
            self.metadata, schema = opened.metadata, opened.schema_arrow
        columns = request.schema.columns if request.schema else ()
        texts = [fold(column.name) for column in columns if column.kind == "text"]
        self._partition = {
            key: str(cell) if cell is not None and fold(key) in texts else cell
            for key, cell in partition.items()
            if key not in schema.names
        }
        request.commas_separate |= bool(partition)  # a program wrote its numbers
        for key, cell in self._partition.items():
            schema = schema.append(pa.field(key, pa.scalar(cell).type))
        self._ranges = _saved_ranges(schema, self.metadata.num_rows, request)
        for key in self._ranges:
            schema = schema.append(pa.field(key, pa.int64()))
        fields = _data_fields(schema, request)
        named = list(zip(_column_names([f.name for f in fields], request), fields, strict=True))
        named = [named[at] for at in request.worth_reading([name for name, _ in named])]

        def skips_others(field: pa.Field) -> bool:
            return request.skips_unwanted or bool(columns and field.name in self._partition)

        self._fields = {
            name: field
            for name, field in named
            if name not in request.only_kept and (name in request.wanted or not skips_others(field))
        }
        stored = dict(zip(request.names(schema.names), schema, strict=True)) if request.kept else {}
        self._kept = {name: stored[name] for name in request.kept if name in stored}
        self._request, self._schema = request, schema
        if name and request.schema and not request.schema.tensor_shape:
            required = request.schema.read_names - request.schema.optional_names
            for absent in sorted(required - self._fields.keys()):
                raise unreadable(f"{name} doesn't have it", column=absent)
        read = {field.name: field for field in (*self._fields.values(), *self._kept.values())}
        added = self._partition | self._ranges
        self._read = pa.schema(field for key, field in read.items() if key not in added)
        texts = [field.name for field in self._read if coded and _is_text(field.type)]
        self._file = pq.ParquetFile(
            file, metadata=self.metadata, read_dictionary=texts, buffer_size=MIB, pre_buffer=False
        )

    def close(self) -> None:
        self._file.close(force=True)

    @property
    def kept_schema(self) -> pa.Schema:
        """With pandas' notes on these columns, which restore its nullable types."""
        notes = self._schema.pandas_metadata or {}
        same = {field.name for name, field in self._kept.items() if name == field.name}
        own = [column for column in notes.get("columns", ()) if column.get("name") in same]
        types = {name: field.type for name, field in self._kept.items()}
        return pa.schema(types, _pandas_notes({"columns": own}) if own else None)

    def batches(self, start: int = 0) -> Iterator[pa.RecordBatch]:
        """The rows from `start` on, or one empty batch. A row group is never held whole."""
        for batch in self._stored_batches(start):
            for name, keys in self._ranges.items():
                batch = batch.append_column(name, pa.array(keys[start:][: len(batch)], pa.int64()))
            yield batch
            start += len(batch)

    def _stored_batches(self, start: int) -> Iterator[pa.RecordBatch]:
        metadata, count = self.metadata, self.metadata.num_rows
        if start >= count:
            yield pa.RecordBatch.from_pylist([], self._read)
            return
        values = sum(chunk.num_values for chunk in _column_chunks(metadata))
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if start >= group.num_rows:
                start -= group.num_rows
                continue
            light = max(1, _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1))
            size = min(self._request.chunk_rows(values // count), light)
            for batch in self._file.iter_batches(
                size, [number], self._read.names, use_threads=False
            ):
                if start < len(batch):
                    yield batch.slice(start)
                start = max(0, start - len(batch))

    def frame(self, batch: pa.RecordBatch, first: int) -> pd.DataFrame:
        """A batch's raw cells. `first` is its first row's place among the rows of all the files."""

        def column(field: pa.Field) -> pa.Array:
            if field.name in self._partition:
                return pa.repeat(self._partition[field.name], len(batch))
            array = batch[field.name]
            is_text = _is_text(field.type) and pa.types.is_dictionary(array.type)
            return array.dictionary_decode() if is_text else array

        arrays = {name: column(field) for name, field in self._fields.items()}
        frame = _to_frame(arrays, self._fields, self._schema, self._request)
        frame = frame.set_axis(range(first + 1, first + 1 + len(batch)))
        if self._kept:
            own = [column(field).cast(field.type) for field in self._kept.values()]
            frame.attrs["kept"] = Kept(first, pa.table(own, schema=self.kept_schema))
        return frame


def _data_fields(schema: pa.Schema, request: ReadRequest) -> list[pa.Field]:
    """The columns that a model could take, without a saved pandas index."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in saved if fold(name) not in request.wanted.values()]
    columns = request.schema.columns if request.schema else ()
    lists = [fold(column.name) for column in columns if column.kind == "texts"]
    usable = (field for field in schema if _is_usable(field.type) or fold(field.name) in lists)
    return [field for field in usable if field.name not in index]


def _saved_ranges(schema: pa.Schema, rows: int, request: ReadRequest) -> dict[str, range]:
    """pandas saves an index of evenly spaced keys as a note, and not as a column."""
    notes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        note["name"]: range(note["start"], note["stop"], note["step"])
        for note in notes
        if isinstance(note, dict) and note["name"] in request.wanted.keys() - schema.names
    }
    return {name: keys for name, keys in ranges.items() if len(keys) == rows}


def _is_usable(kind: pa.DataType) -> bool:
    if not pa.types.is_nested(kind):
        return True
    while pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        kind = kind.value_type
    return bool(pa.types.is_primitive(kind))  # a tensor


def _is_text(kind: pa.DataType) -> bool:
    return kind in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
    )


def _column_chunks(metadata: Any) -> Iterator[Any]:
    for at in range(metadata.num_row_groups):
        yield from map(metadata.row_group(at).column, range(metadata.num_columns))


def _check_declared_size(metadata: Any, path: Path, request: ReadRequest) -> None:
    """Refuse a file that unpacks to too much: whole or, if read in chunks, by row group."""
    allowance = Allowance(path)
    for at, chunk in enumerate(_column_chunks(metadata)):
        column = at % metadata.num_columns
        if request.rows and column == 0:
            allowance = Allowance(path)
        held = chunk.num_values
        if request.rows and not metadata.schema.column(column).max_repetition_level:
            held = min(held, request.chunk_rows(metadata.num_columns))
        value_bytes = max(8, metadata.schema.column(column).length)
        allowance.spend(max(chunk.total_uncompressed_size, held * value_bytes))


def _unpacked_size(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and _is_text(array.type.value_type):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return 8 * len(array) + (pc.sum(lengths).as_py() or 0)
    return array.nbytes


def _to_frame(
    arrays: dict[Any, pa.Array],
    fields: dict[Any, pa.Field],
    schema: pa.Schema,
    request: ReadRequest,
) -> pd.DataFrame:
    notes = schema.pandas_metadata and _pandas_notes(schema.pandas_metadata)
    stored = [field.name for field in fields.values()]
    frame = pa.table([*map(_as_floats, arrays.values())], names=stored, metadata=notes).to_pandas()
    frame = frame.set_axis(list(arrays), axis=1)
    features = request.schema.names if request.schema else ()
    for name, array in arrays.items():
        if pa.types.is_nested(array.type):
            frame[name] = array.to_pylist()
        elif name in request.as_written and name not in features and _becomes_floats(array):
            frame[name] = pd.arrays.ArrowExtensionArray(_with_every_digit(array))
    return frame


def _pandas_notes(notes: dict[str, Any]) -> dict[str, str]:
    """They restore pandas' nullable types, but the index and the names stay as stored."""
    return {"pandas": json.dumps({**notes, "index_columns": [], "column_indexes": []})}


def _column_names(stored: list[str], request: ReadRequest) -> Sequence[str | int]:
    if stored == [str(at) for at in range(len(stored))] and not request.matches(stored):
        return request.positional_names(len(stored))
    return request.names(stored)


def _as_floats(array: pa.Array) -> pa.Array:
    is_decimal = pa.types.is_decimal(array.type)  # a direct cast can miss by a bit
    return array.cast(pa.string()).cast(pa.float64()) if is_decimal else array


def _becomes_floats(keys: pa.Array) -> bool:
    """Whether pandas would hold these whole numbers as floats, in which long keys merge."""
    if pa.types.is_decimal(keys.type):
        return bool(keys.type.scale == 0)
    return bool(pa.types.is_integer(keys.type) and keys.null_count)


def _with_every_digit(keys: pa.Array) -> pa.Array:
    with suppress(pa.ArrowInvalid):
        return keys.cast(pa.int64())
    return keys.cast(pa.string())
