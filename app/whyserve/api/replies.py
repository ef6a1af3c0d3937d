"""Results and problems as HTTP responses."""

from __future__ import annotations

import asyncio
import json
import math
from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from whyserve.core.errors import InvalidInput, WhyserveError
from whyserve.core.kept import Carried
from whyserve.core.problems import problem_of
from whyserve.presentation import reports
from whyserve.presentation.reports.tables import LAYOUTS, Tables, check_wide, first_explained
from whyserve.results.pages import drawable, json_pieces
from whyserve.results.view import Reply
from whyserve.service.loop import off_loop, time_limit
from whyserve.workers.pool import Workers

JSON = "application/json"
PROBLEM = "application/problem+json"
FORMATS = ("json", *reports.MEDIA_TYPES)

_QUICK_BYTES = 50_000  # of arrays. Past this, their JSON is made off the event loop


class ProblemFault(BaseModel):
    loc: list[str | int] = Field(description="The path to the fault, down to row and column.")
    message: str


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    code: str = Field(description="Stable, for programs to match.")
    detail: str = Field(description="The cause and the way out.")
    errors: list[ProblemFault]


def problem_response(error: WhyserveError, status: int | None = None) -> Response:
    problem = problem_of(error, status)
    headers = {}
    if problem["status"] in (429, 503):
        headers["Retry-After"] = str(max(1, math.ceil(error.retry_after or 1)))
    if problem["status"] == 401:
        headers["WWW-Authenticate"] = "Bearer"
    # json, since orjson refuses the broken text that a problem may have to quote.
    return Response(json.dumps(problem), problem["status"], headers, PROBLEM)


def json_response(content: Any, status: int = 200, **headers: str) -> Response:
    return Response(orjson.dumps(content), status, headers, JSON)


def asked_format(request: Request) -> str:
    asked = request.query_params.get("format", "json") if request.scope["query_string"] else "json"
    if asked not in FORMATS:
        raise InvalidInput.at(["format"], f"expected one of {', '.join(FORMATS)}")
    return asked


def asked_layout(request: Request, format: str) -> str:
    asked = request.query_params.get("layout", "long") if request.scope["query_string"] else "long"
    if asked not in LAYOUTS:
        raise InvalidInput.at(["layout"], f"expected one of {', '.join(LAYOUTS)}")
    if asked == "wide" and format not in reports.STREAMED_FORMATS:
        raise InvalidInput.at(["layout"], "the wide table is a file; add format=csv or parquet")
    return asked


async def table_response(reply: Reply, layout: str, format: str) -> Response:
    """CSV or Parquet, straight from the arrays."""
    carried = Carried(reply.id_column if "ids" in reply.header["request"] else None)
    for part in reply.parts:
        carried.add_ids(list(part.inputs.ids_by_place().values()))
    if layout == "wide":
        await asyncio.to_thread(check_wide, reply.view, carried)
    tables = Tables(reply.view, carried, lambda: first_explained(reply.parts))

    def file() -> Iterator[bytes]:  # Arrow is imported off the event loop
        yield from tables.stream(reply.parts, layout, format, reply.summary)

    return StreamingResponse(file(), media_type=reports.MEDIA_TYPES[format])


async def reply_response(reply: Reply, format: str, workers: Workers) -> Response:
    """A large result becomes JSON a part at a time, while it is sent."""
    if len(reply.parts) > 1:
        return await pages_response(reply.pages(), format, workers)
    content = await off_loop(reply.nbytes > _QUICK_BYTES, lambda: orjson.dumps(reply.result()))
    return await result_response(content, format, workers)


async def pages_response(pages: Iterator[Any], format: str, workers: Workers) -> Response:
    if format == "json":
        return StreamingResponse(json_pieces(pages), media_type=JSON)
    if format in reports.STREAMED_FORMATS:
        file = reports.stream(pages, format)
        return StreamingResponse(file, media_type=reports.MEDIA_TYPES[format])
    result = await asyncio.to_thread(lambda: orjson.dumps(drawable(pages)))
    return await result_response(result, format, workers)


async def result_response(result: bytes, format: str, workers: Workers) -> Response:
    if format == "json":
        return Response(result, media_type=JSON)
    if format in reports.DRAWN_FORMATS:
        async with time_limit(None):
            content = await workers.run(reports.render_json, result, format)
    else:
        content = await asyncio.to_thread(reports.render_json, result, format)
    return Response(content, media_type=reports.MEDIA_TYPES[format])
