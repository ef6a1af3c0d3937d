"""CSV and Parquet, written page by page."""

import io
from collections.abc import Iterable, Iterator

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from whyserve.core.wording import Json
from whyserve.presentation.reports.tidy import arrow_table

# A spreadsheet runs a cell that starts like this, even in quotes, unless it is a plain number.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?([eE][+-]?\d+)?$"
_HEADER = ("model", "method", "options", "units", "seed", "background", "warnings")


def as_csv(pages: Iterable[Json]) -> Iterator[bytes]:
    for at, table in enumerate(map(arrow_table, pages)):
        columns = [_defused(c) if pa.types.is_string(c.type) else c for c in table.columns]
        sink = io.BytesIO()
        options = pyarrow.csv.WriteOptions(include_header=at == 0)
        pyarrow.csv.write_csv(pa.table(columns, table.column_names), sink, options)
        yield sink.getvalue()


def as_parquet(pages: Iterable[Json]) -> Iterator[bytes]:
    """A Parquet file with a row group for each page, and the result's header as metadata."""
    sink, writer = io.BytesIO(), None
    for page in pages:
        table = arrow_table(page, numeric_values=True)
        if writer is None:
            header = {"whyserve": orjson.dumps({key: page[key] for key in _HEADER})}
            writer = pyarrow.parquet.ParquetWriter(sink, table.schema.with_metadata(header))
        writer.write_table(table)
        yield _drained(sink)
    if writer is not None:
        writer.close()
        yield _drained(sink)


def _defused(column: pa.ChunkedArray) -> pa.Array:
    """Put an apostrophe before formulas. Most texts repeat, so each is looked at once."""
    encoded = column.combine_chunks().dictionary_encode()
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
