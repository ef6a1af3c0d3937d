"""What is stored about a job beside its rows: what was accepted, and how it ended."""

from __future__ import annotations

import time
from typing import Any, Literal

from pydantic import BaseModel, Field

from whyserve.core.cached import cached_property
from whyserve.core.kept import Carried
from whyserve.jobs.bulk.run import Run
from whyserve.jobs.schedule import Schedule
from whyserve.methods import METHODS
from whyserve.results.terms import ModelTerms
from whyserve.results.view import View

FORMAT_VERSION = 3


class JobRecord(BaseModel, ignored_types=(cached_property,)):
    format_version: int = FORMAT_VERSION
    owner: str
    digest: str  # of what was posted, to tell a repeat from another use of its idempotency key
    created_at: float
    header: dict[str, Any]  # the result without its rows; its `request` is what workers run
    terms: ModelTerms | None = None  # formats 1 and 2 have none
    background_ids: list[str | None] = []  # of the request's own background rows
    has_ids: bool
    has_labels: bool = False
    has_queries: bool = False
    carried: Carried = Field(default_factory=Carried)
    bulk: Run | None = None  # of a job with a source. Its chunks hold no rows
    is_dataset: bool  # then there is one chunk, which holds the whole result
    fresh: bool
    uses_cache: bool = True
    timeout_s: float | None
    rows: int
    values_per_row: int
    blocks: list[int] = []  # the first row of each file of inputs
    chunk_rows: int
    chunk_seconds: float  # an estimate
    log_id: str | None = None  # the decision log that its rows go to
    trace: dict[str, str] = {}  # the trace of the request that posted it

    @property
    def chunks(self) -> int:
        """A job with a source has one for each part, and a last one that writes `_SUCCESS`."""
        return self.bulk.parts + 1 if self.bulk else -(-self.rows // self.chunk_rows)

    @property
    def expires(self) -> bool:
        """Whether its files can hold what names a person, and so must not outlast the records."""
        has_rivals = "against" in self.header["request"]
        names_rows = self.has_ids or self.has_queries or has_rivals
        return bool(names_rows or self.log_id or self.carried.kept or self.bulk)

    @property
    def is_current(self) -> bool:
        """Whether its files are in the current format; see `older_formats`."""
        return self.format_version == FORMAT_VERSION

    @property
    def is_summary(self) -> bool:
        """Whether its result is one page, with no entry for each row."""
        return self.is_dataset or "group_by" in self.header["request"]

    @property
    def section(self) -> str:
        return METHODS[self.header["method"]].result_kind

    @cached_property
    def view(self) -> View:
        assert self.terms
        return View(self.header, self.terms, METHODS[self.header["method"]])

    def schedule(self) -> Schedule:
        return Schedule(chunks=self.chunks, last_waits=self.bulk is not None)

    def span(self, chunk: int) -> range:
        return range(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, self.rows))


class Ending(BaseModel):
    status: Literal["succeeded", "failed", "cancelled"]
    at: float = Field(default_factory=time.time)
    done: int
    error: dict[str, Any] | None = None


class Erasures(BaseModel):
    """What has been erased from a job. It only grows, and it holds nothing of the rows.

    Readers and workers obey it at once, so the other files can be rewritten afterwards.
    """

    rows: list[int] = []  # by place
    before: float = 0  # the chunks that were computed before this time have expired
    deleted: bool = False  # the whole result
    # The totals of what is left, kept to spare each page a pass over every chunk.
    totals: dict[str, Any] | None = None

    @property
    def state(self) -> tuple[int, float, bool]:
        return len(self.rows), self.before, self.deleted

    def places(self, span: range, computed_at: float) -> set[int]:
        """The erased rows of a chunk."""
        return set(span if computed_at < self.before else (at for at in self.rows if at in span))
