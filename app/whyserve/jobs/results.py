"""A finished job's result, a page at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import BaseModel, Field

from whyserve.core.errors import Conflict
from whyserve.jobs.folder import JobFolder
from whyserve.results.parts import PresentedRows, RowsPart, as_data
from whyserve.results.schema import ExplainResult
from whyserve.results.totals import Totals

MAX_PAGE_ROWS = 10_000
_MAX_PAGE_VALUES = 300_000
_STREAMED_VALUES = 20_000


class Page(BaseModel):
    offset: int
    limit: int
    total: int
    next: str | None = Field(description="The path of the next page.")


class JobResult(ExplainResult):
    """`importances`, `details` and `warnings` cover the whole job."""

    page: Page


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
        self._folder = folder
        self._job = folder.job
        self._totals = Totals(**ending.tally)

    def page(self, offset: int, limit: int | None) -> bytes:
        job = self._job
        limit = min(limit or MAX_PAGE_ROWS, self._rows_holding(_MAX_PAGE_VALUES))
        if job.is_summary:
            offset, limit = 0, job.rows
        following = f"/jobs/{self._folder.id}/result?offset={offset + limit}&limit={limit}"
        page = Page(
            offset=offset,
            limit=limit,
            total=job.rows,
            next=following if offset + limit < job.rows else None,
        )
        return orjson.dumps(self._result(offset, limit) | {"page": vars(page)})

    def pages(self) -> Iterator[dict[str, Any]]:
        job = self._job
        step = job.rows if job.is_summary else self._rows_holding(_STREAMED_VALUES)
        for offset in range(0, job.rows, step):
            yield as_data(self._result(offset, step))

    def _rows_holding(self, values: int) -> int:
        return max(1, values // self._job.values_per_row)

    def _result(self, offset: int, limit: int) -> dict[str, Any]:
        job = self._job
        if job.is_dataset:
            return orjson.loads(self._folder.read_chunk(0)[0])
        rows: list[PresentedRows] = []
        if job.is_summary:  # its only lines are those of skipped rows
            lines = [line for at in range(job.chunks) for line in self._folder.read_chunk(at)[1:]]
            rows += (PresentedRows(*line.split(b"\t")) for line in lines)
        stop = 0 if job.is_summary else min(offset + limit, job.rows)
        while (at := offset + len(rows)) < stop:
            chunk, skipped = divmod(at, job.chunk_rows)
            lines = self._folder.read_chunk(chunk)[1 + skipped :][: stop - at]
            rows += (PresentedRows(*line.split(b"\t")) for line in lines)
        return RowsPart(rows, self._totals).result(job.head)
