"""A finished job's result, a page at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import BaseModel, Field

from whyserve.core.errors import Conflict, InvalidInput, NotFound
from whyserve.jobs.chunks import ArrayChunk
from whyserve.jobs.folder import JobFolder
from whyserve.presentation import reports
from whyserve.presentation.reports.tables import Tables, check_wide, first_explained
from whyserve.results.part import Part
from whyserve.results.schema import ExplainResult
from whyserve.results.totals import SKIPPED
from whyserve.results.view import Listed, assemble

MAX_PAGE_ROWS = 10_000
_MAX_PAGE_VALUES = 300_000
_MAX_PAGE_BYTES = 8 * 2**20  # of chunks. Long texts take several times that as JSON


class Page(BaseModel):
    offset: int
    limit: int
    total: int
    skipped: int = Field(description="Rows, in the whole job.")
    next: str | None = Field(description="The path of the next page.")


class JobResult(ExplainResult):
    """`importances`, `details` and `warnings` cover the whole job."""

    page: Page
    source: str | None = None
    destination: str | None = Field(None, description="Where the rows are, if the job has one.")
    counts: dict[str, int] | None = Field(None, description="With `destination`.")


class Results:
    def __init__(self, folder: JobFolder) -> None:
        ending = folder.ending()
        if ending is None:
            raise Conflict("The job hasn't finished. Poll its status.", code="job_not_finished")
        if ending.error:
            detail, errors = ending.error["detail"], ending.error["errors"]
            raise Conflict(f"The job failed. {detail}", code="job_failed", errors=errors)
        if ending.status == "cancelled":
            raise Conflict("The job was cancelled, so it has no result.", code="job_cancelled")
        self._folder, self._job, self._erasures = folder, folder.job, folder.erasures()
        if self._erasures.deleted:
            raise NotFound(
                "The job's result was deleted, or it showed a row that has been erased.",
                code="job_result_deleted",
            )
        self._totals = folder.totals(self._erasures)

    def page(self, offset: int, limit: int | None) -> bytes:
        job = self._job
        limit = min(limit or MAX_PAGE_ROWS, self._rows_holding(_MAX_PAGE_VALUES))
        if job.is_summary:
            offset, limit = 0, job.rows
        listed, stop = (Listed(), job.rows) if job.bulk else self._listed(offset, offset + limit)
        following = f"/jobs/{self._folder.id}/result?offset={stop}&limit={limit}"
        page = Page(
            offset=offset,
            limit=stop - offset if stop < job.rows else limit,
            total=job.rows,
            skipped=self._totals.warned_counts.get(SKIPPED, 0),
            next=following if stop < job.rows else None,
        )
        return orjson.dumps(self._result(listed) | {"page": vars(page)})

    def check(self, layout: str) -> None:
        """Whether `file` can be made, and no chunk is damaged."""
        job = self._job
        if job.bulk:
            message = f"this job's rows are in its destination, {job.bulk.destination}"
            raise InvalidInput.at(["format"], message)
        if layout == "wide" and not job.is_current:
            raise InvalidInput.at(["layout"], "an earlier release ran this job; post it again")
        if layout == "wide":
            check_wide(job.view, job.carried)
        for number in range(job.chunks):
            with self._folder.reading():
                self._folder.chunk(number, self._erasures).check()

    def file(self, format: str, layout: str) -> Iterator[bytes]:
        """All of the result, as CSV or Parquet."""
        job = self._job
        if job.is_summary or not job.is_current:
            return reports.stream(self._pages(), format)
        tables = Tables(job.view, job.carried, lambda: first_explained(self._parts()))
        return tables.stream(self._parts(), layout, format, lambda: self._result(Listed()))

    def _parts(self) -> Iterator[Part]:
        for number in range(self._job.chunks):
            chunk = self._folder.chunk(number, self._erasures)
            assert isinstance(chunk, ArrayChunk)
            yield chunk.part()

    def _pages(self) -> Iterator[dict[str, Any]]:
        job = self._job
        spans = [range(job.rows)] if job.is_summary else map(job.span, range(job.chunks))
        return (self._result(self._listed(span.start, span.stop)[0]) for span in spans)

    def _rows_holding(self, values: int) -> int:
        return max(1, values // self._job.values_per_row)

    def _listed(self, start: int, stop: int) -> tuple[Listed, int]:
        """The rows from `start`, and where they stop: before `stop`, if they are very large."""
        job, listed, size = self._job, Listed(), 0
        for number in range(start // job.chunk_rows, min(job.chunks, -(-stop // job.chunk_rows))):
            if size > _MAX_PAGE_BYTES and not job.is_summary:
                return listed, job.span(number).start
            with self._folder.reading():
                chunk = self._folder.chunk(number, self._erasures)
                listed.extend(chunk.listed(start, stop))
            size += len(chunk.content)
        return listed, stop

    def _result(self, listed: Listed) -> dict[str, Any]:
        if bulk := self._job.bulk:
            return bulk.summary(self._job.header, self._totals)
        return assemble(self._job.header, self._job.section, listed, self._totals)
