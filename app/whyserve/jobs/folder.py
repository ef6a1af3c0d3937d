"""One job's files.

job.json       what was accepted; never changed
inputs/        its rows, until it ends
results/<n>    one gzip file for each finished chunk
ending.json    how it ended; the first to write it decides
"""

from __future__ import annotations

import gzip
import os
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from whyserve.core.errors import Conflict, Unavailable, describe_exception
from whyserve.registry.files import write_once, write_whole

FORMAT_VERSION = 1
RECORD = "job.json"
INPUTS = "inputs"

_DAMAGE = (OSError, EOFError, zlib.error, sqlite3.Error, ValueError, KeyError, TypeError)


class JobRecord(BaseModel):
    format_version: int = FORMAT_VERSION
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

    @property
    def chunks(self) -> int:
        return -(-self.rows // self.chunk_rows)

    def span(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))


class Ending(BaseModel):
    status: Literal["succeeded", "failed", "cancelled"]
    at: float = Field(default_factory=time.time)
    done: int
    error: dict[str, Any] | None = None
    tally: dict[str, Any] = {}


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name
        self.inputs = path / INPUTS
        self._results = path / "results"
        self._ending = path / "ending.json"

    def exists(self) -> bool:
        return (self.path / RECORD).exists()

    @cached_property
    def job(self) -> JobRecord:
        with self.reading():
            fields = orjson.loads((self.path / RECORD).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise Conflict("A newer whyserve stored this job. Upgrade.", code="newer_format")
            return JobRecord.model_validate(fields)

    def ending(self) -> Ending | None:
        if not self._ending.exists():
            return None
        with self.reading():
            return Ending.model_validate_json(self._ending.read_bytes())

    def ended_at(self) -> float | None:
        return self._ending.stat().st_mtime if self._ending.exists() else None

    def end(self, ending: Ending) -> None:
        content = orjson.dumps(ending.model_dump(), option=orjson.OPT_SERIALIZE_NUMPY)
        if write_once(self._ending, content):
            self.discard(results=ending.status != "succeeded")

    def discard(self, results: bool) -> None:
        shutil.rmtree(self.inputs, ignore_errors=True)
        if results:
            shutil.rmtree(self._results, ignore_errors=True)

    def mark_started(self) -> None:
        self._results.mkdir(exist_ok=True)

    def has_started(self) -> bool:
        return self._results.exists()

    def has_chunk(self, chunk: int) -> bool:
        return (self._results / str(chunk)).exists()

    def rows_done(self) -> int:
        try:
            names = os.listdir(self._results)
        except FileNotFoundError:
            return 0
        return sum(len(self.job.span(int(name))) for name in names if name.isdecimal())

    def write_chunk(self, chunk: int, lines: list[bytes]) -> None:
        write_whole(self._results / str(chunk), gzip.compress(b"\n".join(lines), 1))

    def read_chunk(self, chunk: int) -> list[bytes]:
        with self.reading():
            return self._unpacked(chunk).split(b"\n")

    def check_chunks(self) -> None:
        """For a download, which has no way to report damage once it has begun."""
        with self.reading():
            for chunk in range(self.job.chunks):
                self._unpacked(chunk)

    def first_line(self, chunk: int) -> bytes:
        with self.reading(), gzip.open(self._results / str(chunk)) as lines:
            return lines.readline()

    def _unpacked(self, chunk: int) -> bytes:
        if content := gzip.decompress((self._results / str(chunk)).read_bytes()):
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
