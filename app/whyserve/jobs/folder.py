"""One job's files.

job.json       what was accepted; never changed
inputs/        its rows, until it ends
results/<n>    one gzip file for each finished chunk
ending.json    how it ended; the first to write it decides
"""

from __future__ import annotations

import gzip
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from whyserve.core.errors import Conflict, Unavailable, describe_exception
from whyserve.results.parts import PresentedRows
from whyserve.storage import Storage, StoreDown

FORMAT_VERSION = 2  # the newest that this release reads
RECORD = "job.json"
INPUTS = "inputs"
_RESULTS = "results"
_ENDING = "ending.json"

_DAMAGE = (OSError, EOFError, zlib.error, sqlite3.Error, ValueError, KeyError, TypeError)


class JobRecord(BaseModel):
    format_version: int = 1
    owner: str
    digest: str  # of what was posted, to tell a repeat from another use of its idempotency key
    created_at: float
    head: dict[str, Any]  # the result without its rows; its `request` is what workers run
    is_dataset: bool  # then there is one chunk, which holds the whole result
    fresh: bool
    timeout_s: float | None
    rows: int
    values_per_row: int
    chunk_rows: int
    chunk_seconds: float  # an estimate
    revision: int = 1  # of its method
    log_id: str | None = None  # the decision log that its rows go to
    trace: dict[str, str] = {}  # the trace of the request that posted it

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    @property
    def is_summary(self) -> bool:
        """Whether its result is one page, with no entry for each row."""
        return self.is_dataset or "group_by" in self.head["request"]

    def span(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))


class Ending(BaseModel):
    status: Literal["succeeded", "failed", "cancelled"]
    at: float = Field(default_factory=time.time)
    done: int
    error: dict[str, Any] | None = None
    tally: dict[str, Any] = {}


class JobFolder:
    def __init__(self, storage: Storage, job_id: str) -> None:
        self.storage = storage
        self.id = job_id

    def create(self, built: Path) -> bool:
        """False if the job is there already."""
        return self.storage.put_folder(self.id, built, RECORD)

    def exists(self) -> bool:
        return self._has(RECORD)

    def delete(self) -> None:
        self.storage.delete(self.id)

    @property
    def inputs(self) -> Path:
        return self.storage.local(self._key(INPUTS))

    @cached_property
    def job(self) -> JobRecord:
        with self.reading():
            fields = orjson.loads(self.storage.get(self._key(RECORD)))
            if fields["format_version"] > FORMAT_VERSION:
                raise Conflict("A newer whyserve stored this job. Upgrade.", code="newer_format")
            return JobRecord.model_validate(fields)

    def ending(self) -> Ending | None:
        if not self._has(_ENDING):
            return None
        with self.reading():
            return Ending.model_validate_json(self.storage.get(self._key(_ENDING)))

    def ended_at(self) -> float | None:
        return self.storage.modified(self._key(_ENDING))

    def end(self, ending: Ending) -> None:
        content = orjson.dumps(ending.model_dump(), option=orjson.OPT_SERIALIZE_NUMPY)
        if self.storage.put_if_absent(self._key(_ENDING), content):
            self.discard(results=ending.status != "succeeded")

    def discard(self, results: bool) -> None:
        for part in (INPUTS, _RESULTS) if results else (INPUTS,):
            with suppress(OSError, StoreDown):  # it goes with the job, at the latest
                self.storage.delete(self._key(part))

    def mark_started(self) -> None:
        if not self.has_started():
            self._put_result(".started", b"")

    def has_started(self) -> bool:
        return _RESULTS in self.storage.list(self.id)

    def has_chunk(self, chunk: int) -> bool:
        return self._has(_RESULTS, chunk)

    def rows_done(self) -> int:
        names = self.storage.list(self._key(_RESULTS))
        return sum(len(self.job.span(int(name))) for name in names if name.isdecimal())

    def write_chunk(self, chunk: int, lines: list[bytes]) -> None:
        self._put_result(chunk, gzip.compress(b"\n".join(lines), 1))

    def read_chunk(self, chunk: int) -> list[bytes]:
        with self.reading():
            return self._unpacked(chunk).split(b"\n")

    def erase(self, instances: Iterable[int]) -> None:
        """Turn some rows of the result into skipped ones."""
        job = self.job
        for chunk, some in groupby(sorted(instances), lambda at: at // job.chunk_rows):
            if not self.has_chunk(chunk):
                continue
            lines = self.read_chunk(chunk)
            for at in some:
                entry = {"instance": at, "id": None, "message": "It was erased."}
                erased = PresentedRows.skipping(entry, "ids" in job.head["request"])
                lines[1 + at % job.chunk_rows] = erased.line()
            self.write_chunk(chunk, lines)

    def check_chunks(self) -> None:
        """For a download, which has no way to report damage once it has begun."""
        with self.reading():
            for chunk in range(self.job.chunks):
                self._unpacked(chunk)

    def first_line(self, chunk: int) -> bytes:
        key = self._key(_RESULTS, chunk)
        with self.reading(), self.storage.open(key) as packed, gzip.open(packed) as lines:
            return lines.readline()

    def _put_result(self, name: int | str, content: bytes) -> None:
        self.storage.put(self._key(_RESULTS, name), content)
        if (ending := self.ending()) and ending.status != "succeeded":  # while it was computed
            self.discard(results=True)

    def _key(self, *parts: int | str) -> str:
        return "/".join([self.id, *map(str, parts)])

    def _has(self, *parts: int | str) -> bool:
        return self.storage.modified(self._key(*parts)) is not None

    def _unpacked(self, chunk: int) -> bytes:
        if content := gzip.decompress(self.storage.get(self._key(_RESULTS, chunk))):
            return content
        raise EOFError("a result file is empty")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or describe_exception(error)
            raise Unavailable(
                f"The files of job {self.id} are damaged ({cause}). Post it again.",
                code="damaged_job",
            ) from error
