"""The routes of the decision log."""

from __future__ import annotations

import asyncio
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from whyserve.api.access import caller_of, require_admin
from whyserve.api.bodies import while_connected
from whyserve.api.openapi import result_in_any_format
from whyserve.api.paging import Before, Limit, NextPage, next_page
from whyserve.api.replies import FORMATS, asked_format, json_response, result_response
from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput
from whyserve.core.ids import checked_id, query_subject
from whyserve.decisions.records import Selection, microseconds_of
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.results.schema import ExplainResult
from whyserve.service.notices import notice_of, reasons_request
from whyserve.service.verify import replay_request, verify
from whyserve.storage import Storage

router = APIRouter(tags=["decisions"])

_NOTICE = "notice"
_RECORD_FORMAT = {"enum": [*FORMATS, _NOTICE], "default": "json"}

Subject = Annotated[str | None, Query(description="The row's id, as a request gave it.")]
OfQuery = Annotated[
    str | None, Query(description="In its place: a ranker's query, with all its rows.")
]
Since = Annotated[str | None, Query(description="An ISO 8601 date or time; UTC unless it says.")]
Until = Annotated[str | None, Query(description="The same. This moment itself is left out.")]


class ModelNumber(BaseModel):
    id: str
    version: int


class ListedDecision(BaseModel):
    record_id: str
    id: int | str | None
    created_at: str
    time: str = Field(description="When it was decided: as its request said, or else `created_at`.")
    model: ModelNumber
    decision: str | None


class DecisionList(BaseModel):
    decisions: list[ListedDecision]
    page: NextPage


class Erasure(BaseModel):
    deleted: int
    scrub_pending: bool = Field(
        False, description="Nothing can be read, but the database's files can't be scrubbed yet."
    )


class Verification(BaseModel):
    holds: bool
    differences: list[str]
    notes: list[str] = []


@router.get("/decisions", responses={200: {"model": DecisionList}})
def list_decisions(
    request: Request,
    model_id: str | None = None,
    id: Annotated[str | None, Query(description="The row's id, as a request gave it.")] = None,
    decision: str | None = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 100,
    before: Before = None,
) -> Response:
    """This key's records, newest first. An admin sees all."""
    period = microseconds_of(since, "since"), microseconds_of(until, "until")
    selection = Selection(caller_of(request).sees, model_id, None, id, decision, *period)
    listed, following = runtime_of(request).log.page(selection, before, limit)
    return json_response({"decisions": listed, "page": next_page(request, following)})


@router.get(
    "/decisions/{record_id}",
    responses=result_in_any_format(ExplainResult),
    openapi_extra={"parameters": [{"name": "format", "in": "query", "schema": _RECORD_FORMAT}]},
)
async def read_decision(request: Request, record_id: str) -> Response:
    """A whole result for that one row. Post its `request` to replay it.

    `format=notice` is a page for the person concerned: the id, date, decision and reasons alone.
    """
    runtime, is_notice = runtime_of(request), request.query_params.get("format") == _NOTICE
    format = _NOTICE if is_notice else asked_format(request)
    result = await asyncio.to_thread(runtime.log.result, record_id, caller_of(request).sees)
    if not is_notice:
        return await result_response(result, format, runtime.pool)
    record, replayed = orjson.loads(result), None
    if body := reasons_request(record):
        explaining = runtime.service.explain(parse_body(ExplainRequest, body))
        replayed = await while_connected(request, explaining)
    return HTMLResponse(notice_of(record, replayed), headers={"Cache-Control": "no-store"})


@router.get("/decisions/{record_id}/verify", responses={200: {"model": Verification}})
async def verify_decision(request: Request, record_id: str) -> Response:
    """Compute it again, without the cache, and say whether it still holds."""
    runtime = runtime_of(request)
    saved = await asyncio.to_thread(runtime.log.result, record_id, caller_of(request).sees)
    record = orjson.loads(saved)
    replay = parse_body(ExplainRequest, replay_request(record))
    replayed = await while_connected(request, runtime.service.explain(replay, fresh=True))
    verdict = verify(record, lambda _: replayed)
    return json_response({"holds": bool(verdict), **vars(verdict)})


@router.delete("/decisions", responses={200: {"model": Erasure}})
async def erase_subject(request: Request, id: Subject = None, query: OfQuery = None) -> Response:
    """Needs an admin key. Erases one subject from the log, the jobs and their backgrounds."""
    require_admin(request)
    if query == "" or (id is None) == (query is None):
        raise InvalidInput.at(["id"], "give a row's id, or else a ranker's query")
    try:
        subject = str(checked_id(id)) if query is None else query_subject(query)
    except ValueError as error:
        raise InvalidInput.at(["id"], str(error)) from None
    erased = await Storage.call(runtime_of(request).eraser.erase, subject)
    pending = {} if erased.is_scrubbed else {"scrub_pending": True}
    return json_response({"deleted": erased.records} | pending)
