"""A file or a folder of Parquet files, of which any range of rows can be read alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from whyserve.core.arrays import digest
from whyserve.core.errors import Conflict, InvalidInput, WhyserveError, describe_exception
from whyserve.core.heavy import pa, pd
from whyserve.core.inputs import Inputs
from whyserve.core.kept import Kept, common_schema, conformed
from whyserve.core.parquet_folders import Partition, partitions
from whyserve.engine.reading import InputReader
from whyserve.readers import Dialect
from whyserve.readers.converter import Converter
from whyserve.readers.parquet import ParquetReader
from whyserve.readers.request import ReadRequest, unreadable
from whyserve.storage.data import DataFiles, open_data

_FOOTERS_AT_ONCE = 8
_ROWS_AT_ONCE = 20_000


class SourceFile(BaseModel):
    name: str
    stamp: str
    partition: Partition
    first: int = 0  # the place of its first row among the rows of all the files
    rows: int
    size: int  # in bytes, unpacked
    largest_group: int  # likewise


class Source(BaseModel):
    location: str
    roots: list[str] | None
    dialect: Dialect
    files: list[SourceFile]

    @classmethod
    def survey(
        cls, location: str, roots: list[str] | None, dialect: Dialect, reader: InputReader
    ) -> Source:
        """List the files and check their columns. `reader` learns what the rows will carry."""
        files = open_data(location, roots)
        source = cls(location=files.location, roots=roots, dialect=dialect, files=[])

        def footer(name: str, partition: Partition) -> tuple[SourceFile, pa.Schema]:
            with _reading(source.location):
                stamp = files.stamp(name)
                with closing(source._open(files, name, partition, reader)) as file:
                    metadata, kept = file.metadata, file.kept_schema
            sizes = [metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups)]
            facts = {"rows": metadata.num_rows, "size": sum(sizes)}
            facts["largest_group"] = max(sizes, default=0)
            return SourceFile(name=name, stamp=stamp, partition=partition, **facts), kept

        with _reading(source.location):
            found = partitions(files.walk())
        with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as threads:
            own, schemas = zip(*threads.map(footer, found, found.values()), strict=True)
        *starts, reader.total_rows = accumulate((file.rows for file in own), initial=0)
        for file, start in zip(own, starts, strict=True):
            file.first = start
        source.files = list(own)
        reader.expect(common_schema(schemas))
        return source

    @classmethod
    def of_other(cls, location: str, dialect: Dialect, rows: int) -> Source:
        """Names a local file that isn't Parquet, or a folder of images. The caller reads it."""
        files = open_data(location)
        stamp = digest(repr([(name, files.stamp(name)) for name in files.walk()]).encode()).hex()
        whole = SourceFile(name="", stamp=stamp, partition={}, rows=rows, size=0, largest_group=0)
        return cls(location=files.location, roots=None, dialect=dialect, files=[whole])

    def checked(self, pieces: Iterable[Inputs]) -> Iterator[Inputs]:
        """The rows of a source from `of_other`. Raises after the last if it has changed."""
        yield from pieces
        if Source.of_other(self.location, self.dialect, self.files[0].rows) != self:
            raise _changed(self.location)

    def within(self, span: range) -> Source:
        """With only the files that hold these rows."""
        own = [f for f in self.files if max(f.first, span.start) < min(f.first + f.rows, span.stop)]
        return self.model_copy(update={"files": own})

    def read(self, reader: InputReader, span: range) -> Iterator[Inputs]:
        """Raises at the end of a file's rows if it has changed, so use none before the last."""
        files, carried = open_data(self.location, self.roots), reader.carried.schema
        if not span:
            frame = pd.DataFrame(columns=carried.names)
            frame.attrs["kept"] = Kept(0, carried.empty_table())
            yield reader.read(frame)
        for file in self.within(span).files:
            start, stop = max(0, span.start - file.first), min(file.rows, span.stop - file.first)
            with self._unchanged(files, file), _reading(self.location, file.name):
                for frame in self._frames(files, file, reader, start, stop):
                    first = int(frame.index[0]) - 1 + file.first
                    if carried.names:
                        own = frame.attrs.get("kept")
                        table = own.table if own else pa.table({"": pa.nulls(len(frame))})
                        frame.attrs["kept"] = Kept(first, conformed(table, carried))
                    yield reader.read(frame, None, first)

    def placed(self, error: InvalidInput) -> InvalidInput:
        """An error about a row, with its file, and its place there."""
        match error.errors:
            case [{"loc": ["instances", int(place), *_]}, *_]:
                for file in self.within(range(place, place + 1)).files:
                    where = f"It is row {place - file.first + 1:,} of {file.name or self.location}."
                    detail = f"{error.detail.removesuffix('.')}. {where}"
                    return InvalidInput(detail, code=error.code, errors=error.errors)
        return error

    def _frames(
        self, files: DataFiles, file: SourceFile, reader: InputReader, start: int, stop: int
    ) -> Iterator[Any]:
        request, columns = self._request(reader), reader.profile.schema.columns
        key = repr([self.location, file, request.kept, request.as_written]), columns
        cursor = _paused.pop(key, None)
        if cursor is None or cursor.at > start or cursor.is_far_from(start):
            opened = self._open(files, file.name, file.partition, reader)
            cursor = _Cursor(opened, opened.batches(start), start)
        _paused.clear()
        for at, batch in cursor.between(start, stop):
            raw = cursor.file.frame(batch, at)
            frame = Converter(request, [raw], typed=True).convert(raw)
            frame.attrs |= raw.attrs
            yield frame
        if stop < file.rows:
            _paused[key] = cursor
        else:
            cursor.file.close()

    def _open(
        self, files: DataFiles, name: str, partition: Partition, reader: InputReader
    ) -> ParquetReader:
        shown = name or Path(self.location).name
        return ParquetReader(self._request(reader), files.open(name), partition, shown, coded=False)

    def _request(self, reader: InputReader) -> ReadRequest:
        schema = reader.profile.schema
        request = ReadRequest(
            Path(self.location), schema, reader.metadata.columns, self.dialect, _ROWS_AT_ONCE
        )
        return replace(
            request,
            as_written=[*filter(None, [reader.id_column])],
            lenient=reader.skip,
            kept=reader.carried_names,
            skips_unwanted=not schema.tensor_shape,
            commas_separate=True,  # a point is a decimal point unless a column shows otherwise
        )

    @contextmanager
    def _unchanged(self, files: DataFiles, file: SourceFile) -> Iterator[None]:
        """Also after an error, which a file that is being replaced may cause."""

        def check() -> None:
            try:
                is_same = files.stamp(file.name) == file.stamp
            except FileNotFoundError:
                is_same = False
            if not is_same:
                raise _changed(file.name or self.location)

        check()
        try:
            yield
        except InvalidInput:
            check()
            raise
        check()


@dataclass
class _Cursor:
    """An open file, and how far it has been read."""

    file: ParquetReader
    batches: Iterator[pa.RecordBatch]
    at: int
    rest: pa.RecordBatch | None = None  # of the last batch

    def is_far_from(self, start: int) -> bool:
        """Whether a row group begins in between, where a new reader can start."""
        metadata = self.file.metadata
        ends = accumulate(metadata.row_group(n).num_rows for n in range(metadata.num_row_groups))
        return any(self.at < end <= start for end in ends)

    def between(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        while self.at < stop:
            batch = self.rest or next(self.batches)
            count = min(len(batch), (start if self.at < start else stop) - self.at)
            if self.at >= start:
                yield self.at, batch.slice(0, count)
            self.at, self.rest = self.at + count, batch.slice(count)


# A row group can be read only from its start. A process gets its parts in rising order, so it goes
# on from its last one, or else a huge row group would take quadratic time.
_paused: dict[object, _Cursor] = {}


def _changed(name: str) -> Conflict:
    detail = f"{name} has changed since the run began. Empty the destination, and run it again."
    return Conflict(detail, code="source_changed")


@contextmanager
def _reading(location: str, name: str = "") -> Iterator[None]:
    where = f"{location}/{name}" if name else location
    try:
        yield
    except FileNotFoundError:
        raise unreadable(f"{where}: there is no such file, or no folder with files") from None
    except (OSError, pa.ArrowException) as error:
        raise unreadable(f"{where}: it can't be read. {describe_exception(error)}") from error
    except WhyserveError as error:
        if error.code != "unreadable_data":
            raise
        raise InvalidInput(
            f"{where}: {error.detail}", code=error.code, errors=error.errors
        ) from None
