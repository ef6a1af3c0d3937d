"""The routes of jobs."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from whyserve.api.access import caller_of
from whyserve.api.bodies import read_body, while_connected
from whyserve.api.explain import guard_attributes, wants_fresh
from whyserve.api.forms import Form, is_form, read_form
from whyserve.api.openapi import (
    FILE,
    RESULT_PARAMETERS,
    form_content,
    json_body,
    result_in_any_format,
)
from whyserve.api.paging import Before, Limit, NextPage, next_page
from whyserve.api.replies import Problem, asked_format, asked_layout, json_response, result_response
from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput, WhyserveError
from whyserve.demo.requests import JOB_EXAMPLES
from whyserve.engine.files import DataFile
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.jobs.folder import JobFolder
from whyserve.jobs.intake import JobSubmission
from whyserve.jobs.request import JobRequest
from whyserve.jobs.results import MAX_PAGE_ROWS, JobResult, Results
from whyserve.jobs.service import place
from whyserve.presentation import reports
from whyserve.readers import Dialect
from whyserve.results.schema import ModelReference
from whyserve.storage import Storage

router = APIRouter(tags=["jobs"])

_UPLOAD = {
    "file": FILE | {"description": "The rows: CSV, Parquet, JSON Lines, xlsx or npy."},
    "request": {
        "type": "string",
        "description": "An /explain body without instances, as JSON.",
        "example": '{"model_id": "penguins"}',
    },
    "keep": {"type": "string", "description": "Columns for the wide table: a,b", "example": ""},
    "target": {"type": "string", "description": "The column of labels.", "example": ""},
}
_BODY = json_body(JobRequest, JOB_EXAMPLES, ExplainRequest)
_BODY["requestBody"]["content"] |= form_content(_UPLOAD, ["file"])


class Progress(BaseModel):
    done: int
    total: int


class JobStatus(BaseModel):
    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: Progress = Field(description="In rows.")
    model: ModelReference
    method: str
    created_at: str
    finished_at: str | None
    expires_at: str | None
    error: Problem | None
    result_deleted: bool = False
    source: str | None = None
    destination: str | None = None


class JobList(BaseModel):
    jobs: list[JobStatus]
    page: NextPage


@router.get("/jobs", responses={200: {"model": JobList}})
async def list_jobs(request: Request, limit: Limit = 50, before: Before = None) -> Response:
    """This key's jobs, newest first. An admin sees all."""
    jobs = runtime_of(request).jobs
    folders = await Storage.call(jobs.newest, caller_of(request).sees, before, limit + 1)
    listed = []
    for folder in folders[:limit]:
        with suppress(WhyserveError):  # it has just expired, or says itself that it is damaged
            listed.append(await Storage.call(jobs.status, folder))
    following = place(folders[limit - 1]) if len(folders) > limit else None
    return json_response({"jobs": listed, "page": next_page(request, following)})


@router.post("/jobs", status_code=202, responses={202: {"model": JobStatus}}, openapi_extra=_BODY)
async def start_job(
    request: Request, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Response:
    """Any /explain body, a file, or a `source` and a `destination`.

    A repeat with the same `Idempotency-Key` gives the same job.
    """
    jobs, caller, fresh = runtime_of(request).jobs, caller_of(request), wants_fresh(request)

    async def accept(
        body: JobRequest, table: DataFile | None = None, dialect: Dialect | None = None
    ) -> JobFolder:
        if table is None and body.source is None:
            await guard_attributes(request, body)
        submission = JobSubmission(
            body, table, caller.owner, idempotency_key, fresh, caller.former_owners, dialect
        )
        return await while_connected(request, jobs.accept(submission))

    if is_form(request):
        async with read_form(request) as form:
            folder = await accept(*await _upload(form))
    else:
        folder = await accept(await read_body(request, JobRequest))
    status = await Storage.call(jobs.status, folder)
    return json_response(status, 202, Location=f"/jobs/{folder.id}")


@router.get("/jobs/{id}", responses={200: {"model": JobStatus}})
async def read_status(request: Request, id: str) -> Response:
    folder = await _own_job(request, id)
    return json_response(await Storage.call(runtime_of(request).jobs.status, folder))


@router.get(
    "/jobs/{id}/result",
    responses=result_in_any_format(JobResult),
    openapi_extra={"parameters": RESULT_PARAMETERS},
)
async def read_result(
    request: Request,
    id: str,
    offset: Annotated[int, Query(ge=0, le=2**31, description="The first instance.")] = 0,
    limit: Annotated[
        int | None,
        Query(
            ge=1,
            description=f"Instances; a page holds {MAX_PAGE_ROWS:,} at most.",
            openapi_examples={"a first look": {"value": 20}},
        ),
    ] = None,
) -> Response:
    """CSV and Parquet hold every row. The other formats hold one page: follow `page.next`."""
    layout = asked_layout(request, format := asked_format(request))
    folder = await _own_job(request, id)
    results = await Storage.call(Results, folder)
    if format not in reports.STREAMED_FORMATS:
        page = await Storage.call(results.page, offset, limit)
        return await result_response(page, format, runtime_of(request).pool)
    return StreamingResponse(
        await runtime_of(request).jobs.downloads.file(folder, results, format, layout),
        headers={"Content-Disposition": f'attachment; filename="{id}.{format}"'},
        media_type=reports.MEDIA_TYPES[format],
    )


@router.delete("/jobs/{id}", responses={200: {"model": JobStatus}})
async def cancel_job(request: Request, id: str) -> Response:
    """Cancels a job that is queued or running, and deletes the result of one that has ended."""
    jobs, folder = runtime_of(request).jobs, await _own_job(request, id)
    await Storage.call(jobs.cancel, folder)
    return json_response(await Storage.call(jobs.status, folder))


async def _own_job(request: Request, job_id: str) -> JobFolder:
    return await Storage.call(runtime_of(request).jobs.find, job_id, caller_of(request).sees)


async def _upload(form: Form) -> tuple[JobRequest, DataFile | None, Dialect | None]:
    path = await form.file("file")
    fields = await form.request_fields() | form.texts("source", "destination")
    if keep := form.names("keep"):
        fields["keep"] = keep
    if path is None and "source" not in fields:
        raise InvalidInput.at(["file"], "send the rows as a file; in curl, -F file=@rows.csv")
    body = parse_body(JobRequest, fields)
    if path is None:
        return body, None, form.dialect()
    target = form.texts("target").get("target")
    table = DataFile(path, form.dialect(), target)
    return table.request(body), table, None
