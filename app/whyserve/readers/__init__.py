"""The one reader of data files: for registration, for rows to explain, and for uploads.

A file gives the same values as its clean twin, or an error that names the flag that mends
it. What had to be guessed is listed in each frame's `attrs["warnings"]`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.errors import WhyserveError, describe_exception
from whyserve.core.heavy import pd
from whyserve.core.image_files import SUFFIXES as IMAGE_SUFFIXES
from whyserve.core.kept import Kept
from whyserve.core.schema import Schema
from whyserve.readers.converter import Converter
from whyserve.readers.delimited import read_delimited
from whyserve.readers.dialect import Dialect
from whyserve.readers.images import read_images
from whyserve.readers.parquet import read_parquet
from whyserve.readers.records import read_json, read_json_lines
from whyserve.readers.request import ReadRequest, unreadable
from whyserve.readers.workbook import read_workbook

__all__ = ["Dialect", "is_parquet", "read_chunks", "read_table"]

Reader = Callable[[ReadRequest], Iterator["pd.DataFrame"]]

READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ""], read_delimited),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".jsonl", ".ndjson"], read_json_lines),
    ".json": read_json,
    **dict.fromkeys(IMAGE_SUFFIXES, read_images),
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
}
TYPED = (read_images, read_parquet, read_json_lines, read_json)
ARRAY_SUFFIX = ".npy"


def read_table(
    path: str | Path,
    *,
    schema: Schema | None = None,
    columns: Sequence[str] = (),
    dialect: Dialect | None = None,
    only_columns: bool = False,
    as_written: Sequence[str] = (),
    lenient: bool = False,
) -> Any:
    """A whole file as a DataFrame, or as an array if it is a .npy file.

    `schema` gives the names and kinds to expect, and `columns` further names. Headers match
    them whatever their case or stray spaces. With a schema or `only_columns`, most of a wide
    file's other columns are skipped.
    """
    request = ReadRequest(Path(path), schema, columns, dialect or Dialect(), rows=None)
    request.only_wanted, request.as_written, request.lenient = only_columns, as_written, lenient
    with _explaining_failures(request):
        if request.path.suffix.lower() == ARRAY_SUFFIX:
            return np.array(_map_array(request.path))
        read = _reader(request)
        chunks = list(read(request))
        whole = [pd.concat(chunks)] if len(chunks) > 1 else chunks
        if read is read_parquet and schema is None and whole:
            return whole[0].reset_index(drop=True)  # it has every type of its own
        converter = Converter(request, whole, typed=read in TYPED)
        return converter.convert(whole[0]).reset_index(drop=True)


def read_chunks(
    path: str | Path,
    *,
    schema: Schema | None = None,
    columns: Sequence[str] = (),
    dialect: Dialect | None = None,
    rows: int = 10_000,
    max_rows: int | None = None,
    as_written: Sequence[str] = (),
    lenient: bool = False,
    kept: Sequence[str] = (),
) -> Iterator[Any]:
    """The rows of `read_table`, at most `rows` at a time.

    The file is read twice, since its last line can decide what the first one means. So a
    fault anywhere in it is raised before the first chunk. A file with columns and no rows gives
    one empty chunk. A chunk's `attrs["kept"]` has those of the `kept` columns that the file has.
    With `lenient`, `attrs["lines"]` has each row's line in a text file or a sheet, as int64 bytes.
    """
    request = ReadRequest(
        Path(path), schema, columns, dialect or Dialect(), rows, max_rows, as_written, lenient
    )
    request.kept = kept
    with _explaining_failures(request):
        if request.path.suffix.lower() == ARRAY_SUFFIX:
            array = _map_array(request.path)
            request.check_rows(len(array))
            step = request.chunk_rows(array[0].size)
            yield from (np.array(array[at : at + step]) for at in range(0, len(array), step))
            return
        read = _reader(request)
        converter = Converter(request, read(request), typed=read in TYPED)
        request.check_rows(converter.row_count)
        start, request.max_rows = 0, None
        for chunk in read(request):
            frame = converter.convert(chunk).set_axis(range(start, start + len(chunk)))
            if lenient and read not in (read_images, read_parquet):
                frame.attrs["lines"] = chunk.index.to_numpy(np.int64).tobytes()
            if kept:
                own = chunk.attrs.get("kept") or _kept_cells(chunk, frame, request, start)
                frame = frame.drop(columns=list(request.only_kept), errors="ignore")
                frame.attrs["kept"] = own
            yield frame
            start += len(chunk)


def _kept_cells(raw: pd.DataFrame, parsed: pd.DataFrame, request: ReadRequest, first: int) -> Kept:
    """Of a file whose columns have no types: a feature's values, and other cells as written."""
    features, columns = request.schema.read_names if request.schema else (), {}
    for name in request.kept:
        if name in raw:
            cells = (parsed if name in features else raw)[name].astype(object)
            is_blank = cells.isna() | (cells.eq("") & (_reader(request) not in TYPED))
            columns[name] = cells.mask(is_blank, None).tolist()
    return Kept.of_cells(first, columns)


def is_parquet(path: Path, schema: Schema | None) -> bool:
    """A folder holds Parquet files, unless it is for a model of images."""
    if path.is_dir():
        return not (schema and schema.is_image)
    return READERS.get(path.suffix.lower()) is read_parquet


def _reader(request: ReadRequest) -> Reader:
    if (path := request.path).is_dir():
        return read_parquet if is_parquet(path, request.schema) else read_images
    if path.suffix.lower() not in READERS:
        known = ", ".join([*filter(None, READERS), ARRAY_SUFFIX])
        raise unreadable(f"a data file's name ends in one of: {known}")
    return READERS[path.suffix.lower()]


def _map_array(path: Path) -> Any:
    """A .npy file, memory-mapped. That refuses pickles, and a header that claims too much."""
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise unreadable("expected an array of numbers with one row for each instance")
    return np.atleast_2d(array)


@contextmanager
def _explaining_failures(request: ReadRequest) -> Iterator[None]:
    try:
        try:
            if not request.path.exists():
                raise unreadable("there is no such file")
            yield
        except UnicodeError:
            encoding = request.dialect.encoding.removesuffix("-sig")
            raise unreadable(
                f"this is not {encoding} text; pass --encoding, such as cp1252 or utf-16"
            ) from None
        except WhyserveError:
            raise
        except Exception as error:  # each library has its own for a damaged file
            raise unreadable(f"it can't be read. {describe_exception(error)}") from error
    except WhyserveError as error:
        detail = f"{request.path.name}: {error.detail}"
        raise type(error)(detail, code=error.code, errors=error.errors) from error.__cause__
