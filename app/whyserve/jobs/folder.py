"""One job's files.

job.json        what was accepted
inputs/<row>    its rows from that one on, until it ends
inputs/source   or else the files that its rows are in
chunks/<n>      the result for each finished chunk of rows
subjects        a hash of each row's id, by which an erasure finds the row
queries         the same of each row's query, for a ranker
erasures.json   what has been erased
ending.json     how it ended; the first to write it decides
"""

from __future__ import annotations

import sqlite3
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import orjson

from whyserve.core.arrays import Ints
from whyserve.core.cached import cached_property
from whyserve.core.errors import Unavailable, WhyserveError, describe_exception
from whyserve.core.inputs import Inputs
from whyserve.jobs.bulk.source import Source
from whyserve.jobs.chunks import ArrayChunk, Chunk, WrittenChunk, read_block
from whyserve.jobs.older_formats import OLDER_CHUNKS, LineChunk, read_record
from whyserve.jobs.record import Ending, Erasures, JobRecord
from whyserve.results.answers import as_json
from whyserve.results.totals import Totals
from whyserve.storage import Storage, StoreDown

RECORD, INPUTS, SOURCE, CHUNKS = "job.json", "inputs", "source", "chunks"
SUBJECTS, RIVALS, QUERIES = "subjects", "rivals", "queries"
ERASURES, ENDING = "erasures.json", "ending.json"

DAMAGE = (BadZipFile, EOFError, zlib.error, sqlite3.Error, ValueError, KeyError, TypeError)

_READS_AT_ONCE = 8
_WITHHELD = "Its cause is withheld, since it may quote a row that was erased."


class JobFolder:
    """Its calls block, so make them through `Storage.call`."""

    def __init__(self, storage: Storage, job_id: str) -> None:
        self.storage = storage
        self.id = job_id

    def key(self, *parts: int | str) -> str:
        return "/".join([self.id, *map(str, parts)])

    def create(self, built: Path) -> bool:
        """False if the job is there already."""
        return self.storage.put_folder(self.id, built, RECORD)

    def exists(self) -> bool:
        return self.storage.modified(self.key(RECORD)) is not None

    def delete(self) -> None:
        self.storage.delete(self.id)

    @cached_property
    def job(self) -> JobRecord:
        with self.reading():
            return read_record(self.storage.get(self.key(RECORD)))

    def inputs(self, span: range) -> Iterator[Inputs]:
        """The rows at these places, a block at a time, with the erased ones skipped."""
        starts, erased = self.job.blocks, set(self.erasures().rows)
        for start in starts[bisect_right(starts, span.start) - 1 : bisect_left(starts, span.stop)]:
            with self.reading():
                block = read_block(self.storage.get(self.key(INPUTS, start)))
            yield block.between(span.start, span.stop).erasing(erased)

    def source(self, span: range) -> Source:
        with self.reading():
            content = self.storage.get(self.key(INPUTS, SOURCE))
            return Source.model_validate_json(content).within(span)

    def ending(self) -> Ending | None:
        if self.ended_at() is None:
            return None
        with self.reading():
            return Ending.model_validate_json(self.storage.get(self.key(ENDING)))

    def ended_at(self) -> float | None:
        return self.storage.modified(self.key(ENDING))

    def end(self, ending: Ending) -> None:
        if self.storage.put_if_absent(self.key(ENDING), as_json(ending.model_dump())):
            self.discard(results=ending.status != "succeeded")
            with suppress(WhyserveError):  # the claim then says whose the folder was
                if self.job.bulk and ending.status != "succeeded":
                    self.job.bulk.folder().release()
        if ending.error and self.erasures().rows:
            self.withhold_error()

    def withhold_error(self) -> None:
        """A model's own message may quote the row that it refused."""

        def withheld(content: bytes) -> bytes | None:
            fields = orjson.loads(content)
            if (error := fields["error"]) and error["status"] in (422, 502):
                return as_json(fields | {"error": error | {"detail": _WITHHELD, "errors": []}})
            return None

        self.storage.update(self.key(ENDING), withheld)

    def discard(self, results: bool) -> None:
        for part in (INPUTS, self._chunks) if results else (INPUTS,):
            with suppress(OSError, StoreDown):  # the next sweep tries again
                self.storage.delete(self.key(part))

    def queries(self) -> Ints:
        """Each row's `query_key`, with 0 for none. Empty if no row has one."""
        with suppress(FileNotFoundError):  # its rows may all be gone
            if self.job.has_queries:
                return np.frombuffer(self.storage.get(self.key(QUERIES)), np.int64)
        return np.empty(0, np.int64)

    def erasures(self) -> Erasures:
        with self.reading(), suppress(FileNotFoundError):
            return Erasures.model_validate_json(self.storage.get(self.key(ERASURES)))
        return Erasures()

    def note_erasure(self, change: Callable[[Erasures], None]) -> None:
        def changed(content: bytes) -> bytes:
            change(erasures := Erasures.model_validate_json(content))
            return as_json(erasures.model_dump(exclude={"totals"}))

        if not self.job.is_current:
            self.storage.put_if_absent(self.key(ERASURES), b"{}")
        self.storage.update(self.key(ERASURES), changed)

    def mark_started(self) -> None:
        if not self.has_started():
            self._put_chunk(".started", b"")

    def has_started(self) -> bool:
        return bool(self.storage.list(self.key(self._chunks)))

    def has_chunk(self, number: int) -> bool:
        return self.storage.modified(self.key(self._chunks, number)) is not None

    def finished_chunks(self) -> list[int]:
        return [int(name) for name in self.storage.list(self.key(self._chunks)) if name.isdecimal()]

    def rows_done(self) -> int:
        return sum(len(self.job.span(number)) for number in self.finished_chunks())

    def write_chunk(self, number: int, chunk: Chunk) -> None:
        """The first to write a chunk decides. Call `scrub` next, for an erasure in between."""
        self._put_chunk(number, self._erasing(number, chunk, self.erasures()).content)

    def chunk(self, number: int, erasures: Erasures) -> Chunk:
        with self.reading():
            chunk = self._opened(number, self.storage.get(self.key(self._chunks, number)))
            return self._erasing(number, chunk, erasures)

    def scrub(self, number: int, erasures: Erasures) -> None:
        """Rewrite a chunk's file without its erased rows."""

        def scrubbed(content: bytes) -> bytes | None:
            try:
                left = self._erasing(number, self._opened(number, content), erasures).content
            except DAMAGE:
                return b""  # no reader can open it, but its bytes may still hold the rows
            return None if left is content else left

        if erasures.deleted:
            self.storage.delete(self.key(self._chunks))
        elif erasures.before or erasures.places(self.job.span(number), 0):
            self.storage.update(self.key(self._chunks, number), scrubbed)

    def totals(self, erasures: Erasures) -> Totals:
        """The warnings and sums of all the rows that are left."""
        if erasures.totals is not None:
            return Totals(**erasures.totals)

        def of_chunk(number: int) -> Totals:
            with self.reading():
                return self.chunk(number, erasures).totals()

        totals = Totals()
        with ThreadPoolExecutor(_READS_AT_ONCE if self.storage.is_remote else 1) as readers:
            for own in readers.map(of_chunk, range(self.job.chunks)):
                totals.merge(own)

        def kept(content: bytes) -> bytes | None:
            if Erasures.model_validate_json(content).state != erasures.state:
                return None  # these may hold a row that has been erased since
            return as_json(erasures.model_dump() | {"totals": vars(totals)})

        with suppress(OSError):  # a full or read-only disk costs only time
            self.storage.update(self.key(ERASURES), kept)
        return totals

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report a file that can't be read as a damaged job."""
        try:
            yield
        except (OSError, *DAMAGE) as error:
            cause = getattr(error, "strerror", None) or describe_exception(error)
            raise Unavailable(
                f"The files of job {self.id} are damaged ({cause}). Post it again.",
                code="damaged_job",
            ) from error

    @property
    def _chunks(self) -> str:
        with suppress(Unavailable):  # a damaged job must still be able to end
            return CHUNKS if self.job.is_current else OLDER_CHUNKS
        return CHUNKS

    def _opened(self, number: int, content: bytes) -> Chunk:
        if self.job.bulk:
            return WrittenChunk(content)
        if self.job.is_current:
            return ArrayChunk(content, self.job.view)
        return LineChunk(content, self.job, number)

    def _erasing(self, number: int, chunk: Chunk, erasures: Erasures) -> Chunk:
        places = erasures.places(self.job.span(number), chunk.computed_at)
        return chunk.erasing(places) if places else chunk

    def _put_chunk(self, name: int | str, content: bytes) -> None:
        self.storage.put_if_absent(self.key(CHUNKS, name), content)
        if (ending := self.ending()) and ending.status != "succeeded":  # while it was computed
            self.discard(results=True)
