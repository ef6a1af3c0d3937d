"""Parquet files."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from whyserve.core.heavy import pa, pc, pd, pq
from whyserve.readers.limits import MIB, Allowance
from whyserve.readers.request import ReadRequest, fold


def read_parquet(request: ReadRequest) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(request.path) as file:
        metadata, schema = file.metadata, file.schema_arrow
    request.check_rows(metadata.num_rows)
    fields = _data_fields(schema, request)
    names = _column_names([field.name for field in fields], request)
    kept = request.worth_reading(names)
    fields, names = [fields[at] for at in kept], [names[at] for at in kept]
    _check_declared_size(metadata, request)
    values = sum(chunk.num_values for chunk in _column_chunks(metadata))
    batch_rows = request.chunk_rows(values // max(metadata.num_rows, 1))
    # Read as dictionaries, texts can be measured before their repeats are written out.
    texts = [field.name for field in fields if _is_text(field.type)]
    allowance = Allowance(request.path)
    line = 1
    with pq.ParquetFile(
        request.path, metadata=metadata, read_dictionary=texts, buffer_size=MIB, pre_buffer=False
    ) as file:
        for batch in file.iter_batches(batch_rows, columns=[field.name for field in fields]):
            if request.rows:
                allowance = Allowance(request.path)
            allowance.spend(sum(map(_unpacked_size, batch.columns)))
            frame = _to_frame(batch, fields).set_axis(names, axis=1)
            yield frame.set_axis(range(line, line + len(batch)))
            line += len(batch)


def _data_fields(schema: pa.Schema, request: ReadRequest) -> list[pa.Field]:
    """The columns that a model could take, without a saved pandas index."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in saved if fold(name) not in request.wanted.values()]
    return [field for field in schema if field.name not in index and _is_usable(field.type)]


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


def _check_declared_size(metadata: Any, request: ReadRequest) -> None:
    """Refuse a file that unpacks to too much: whole or, if read in chunks, by row group."""
    allowance = Allowance(request.path)
    for at, chunk in enumerate(_column_chunks(metadata)):
        column = at % metadata.num_columns
        if request.rows and column == 0:
            allowance = Allowance(request.path)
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


def _to_frame(batch: pa.RecordBatch, fields: list[pa.Field]) -> pd.DataFrame:
    arrays = [_restored(batch[field.name], field.type) for field in fields]
    names = [field.name for field in fields]
    # pandas' notes restore its nullable types, but the index and the names stay as stored.
    notes = batch.schema.pandas_metadata
    if notes:
        notes = {"pandas": json.dumps({**notes, "index_columns": [], "column_indexes": []})}
    frame = pa.table(arrays, names=names, metadata=notes).to_pandas()
    for field in fields:
        if pa.types.is_nested(field.type):
            frame[field.name] = batch[field.name].to_pylist()
    return frame


def _column_names(stored: list[str], request: ReadRequest) -> Sequence[str | int]:
    if stored == [str(at) for at in range(len(stored))] and not request.matches(stored):
        return request.positional_names(len(stored))
    return request.names(stored)


def _restored(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind):
        return array.cast(pa.string()).cast(pa.float64())  # a direct cast can miss by a bit
    return array.dictionary_decode() if _is_text(kind) else array
