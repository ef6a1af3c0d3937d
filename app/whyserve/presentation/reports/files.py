"""CSV and Parquet, written table by table."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from whyserve.core.wording import Json

# A spreadsheet runs a cell that starts like this, even in quotes, unless it is a plain number.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?([eE][+-]?\d+)?$"
_HEADER = ("model", "method", "options", "units", "seed", "background", "warnings")
_ROW_GROUP_BYTES = 4 * 2**20  # at least
_ALL_DIFFERENT = ("attribution", "stderr")  # so a dictionary of them would only take time


def as_csv(tables: Iterable[pa.Table]) -> Iterator[bytes]:
    for at, table in enumerate(tables):
        names = _defused(pa.array(table.column_names)).to_pylist()
        sink = io.BytesIO()
        options = pyarrow.csv.WriteOptions(include_header=at == 0)
        pyarrow.csv.write_csv(pa.table([*map(_for_csv, table.columns)], names), sink, options)
        yield sink.getvalue()


def as_parquet(
    tables: Iterable[pa.Table], metadata: Callable[[], dict[str, bytes]], *, typed: bool = True
) -> Iterator[bytes]:
    """One file of at least one table. `metadata` is called after the last.

    Without `typed`, only Parquet's own types are stored, so a dictionary is read back as texts.
    """
    sink, writer, held, size = io.BytesIO(), None, list[pa.Table](), 0
    for table in tables:
        if writer is None:
            repeating = [name for name in table.column_names if not name.startswith(_ALL_DIFFERENT)]
            writer = pyarrow.parquet.ParquetWriter(
                sink, table.schema, use_dictionary=repeating, store_schema=typed
            )
        held.append(table)
        if (size := size + table.nbytes) > _ROW_GROUP_BYTES:
            writer.write_table(pa.concat_tables(held))
            held, size = [], 0
        yield _drained(sink)
    assert writer
    if any(map(len, held)):
        writer.write_table(pa.concat_tables(held))
    writer.add_key_value_metadata(metadata())
    writer.close()
    yield _drained(sink)


def metadata_of(result: Json) -> dict[str, bytes]:
    return {"whyserve": orjson.dumps({key: result[key] for key in _HEADER})}


def _for_csv(column: pa.ChunkedArray) -> pa.Array:
    """Numbers, times and booleans as they are, and anything else as a text that is no formula."""
    array, kind = column.combine_chunks(), column.type
    if pa.types.is_dictionary(kind):
        return _for_csv(pa.chunked_array([array.dictionary])).take(array.indices)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return array
    if kind not in (pa.string(), pa.large_string()):
        array = pa.array(map(_as_text, array.to_pylist()), pa.string())
    return _defused(array.cast(pa.string()))


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, list | dict):
        return orjson.dumps(cell, default=_as_text).decode()
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)


def _defused(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before formulas. Most texts repeat, so each is looked at once."""
    encoded = texts.dictionary_encode()
    texts = encoded.dictionary
    runs = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NEGATIVE_NUMBER)
    )
    quoted = pc.binary_join_element_wise("'", texts, "")
    return pc.if_else(runs, quoted, texts).take(encoded.indices)


def _drained(sink: io.BytesIO) -> bytes:
    written = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return written
