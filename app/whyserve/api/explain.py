"""POST /explain and POST /compare."""

from fastapi import APIRouter, Request, Response
from starlette.responses import StreamingResponse

from whyserve.api.access import caller_of
from whyserve.api.bodies import read_body, while_connected
from whyserve.api.forms import MULTIPART, is_form, read_form
from whyserve.api.openapi import FILE, RESULT_PARAMETERS, json_body, result_in_any_format
from whyserve.api.replies import (
    JSON,
    asked_format,
    asked_layout,
    pages_response,
    reply_response,
    table_response,
)
from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64
from whyserve.decisions.records import Selection, microseconds_of
from whyserve.demo.requests import COMPARE_EXAMPLES, EXPLAIN_EXAMPLES, SOURCES_EXAMPLE
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.monitoring.challenger import compare_recorded
from whyserve.presentation.reports import STREAMED_FORMATS
from whyserve.results.schema import ExplainResult
from whyserve.service.attributes import refuse_stored_attributes
from whyserve.service.compare.methods import compare
from whyserve.service.compare.schema import CompareRequest, Comparison
from whyserve.service.compare.versions import compare_versions
from whyserve.service.recording import Origin

router = APIRouter(tags=["explain"])

_IMAGE_FORM = {
    "image": FILE | {"description": "An image file. Repeat it for more instances."},
    "request": {
        "type": "string",
        "description": "The other fields, as JSON.",
        "example": '{"model_id": "photos"}',
    },
}
_BODY = json_body(ExplainRequest, EXPLAIN_EXAMPLES | {"sources": SOURCES_EXAMPLE})
_BODY["requestBody"]["content"][MULTIPART] = {
    "schema": {"type": "object", "properties": _IMAGE_FORM, "required": ["image"]}
}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A recorded request that is sent again with the same key is recorded once.",
    "schema": {"type": "string"},
}


@router.post(
    "/explain",
    summary="Explain rows, and wait for the answer",
    responses=result_in_any_format(ExplainResult),
    openapi_extra=_BODY | {"parameters": [*RESULT_PARAMETERS, _KEY]},
)
async def explain(request: Request) -> Response:
    """`Cache-Control: no-cache` computes it again. The examples run against `serve --demo`."""
    layout = asked_layout(request, format := asked_format(request))
    body = await (_image_form(request) if is_form(request) else read_body(request, ExplainRequest))
    await guard_attributes(request, body)
    service = runtime_of(request).service
    answering = service.answer(body, fresh=wants_fresh(request), origin=origin_of(request))
    reply = await while_connected(request, answering)
    if layout == "wide" or (format in STREAMED_FORMATS and not reply.view.is_summary):
        return await table_response(reply, layout, format)
    return await reply_response(reply, format, service.workers)


@router.post(
    "/compare",
    summary="Explain the same rows by several methods or two versions, and compare them",
    responses={
        200: {"model": Comparison | ExplainResult, "description": "The second is for `versions`."}
    },
    openapi_extra=json_body(CompareRequest, COMPARE_EXAMPLES),
)
async def compare_methods(request: Request) -> Response:
    body = await read_body(request, CompareRequest)
    service = runtime_of(request).service
    period = microseconds_of(body.since, "since"), microseconds_of(body.until, "until")
    body.recorded |= period != (None, None) or (
        bool(body.versions) and "instances" not in body.model_fields_set
    )
    if body.recorded and (body.instances or body.labels or body.ids):
        raise InvalidInput.at(["instances"], "give rows, or compare on the recorded ones; not both")
    if body.versions is None:
        if body.recorded or body.labels:
            raise InvalidInput.at(["versions"], "labels and the log serve to compare two versions")
        pieces = await while_connected(request, compare(service, body))
        return StreamingResponse(pieces, media_type=JSON)
    format = asked_format(request)
    selection = Selection(caller_of(request).sees, body.model_id, None, None, None, *period)
    work = (
        compare_recorded(service, body, selection)
        if body.recorded
        else compare_versions(service, body)
    )
    pages = await while_connected(request, work)
    return await pages_response(pages, format, service.workers)


async def _image_form(request: Request) -> ExplainRequest:
    async with read_form(request) as form:
        files = [*await form.contents("image"), *await form.contents("file")]
        if not files:
            raise InvalidInput.at(["image"], "send an image; in curl, -F image=@photo.jpg")
        fields = await form.request_fields()
    return parse_body(
        ExplainRequest, fields | {"instances": [{"b64": as_b64(each)} for each in files]}
    )


async def guard_attributes(request: Request, body: ExplainRequest) -> None:
    if not caller_of(request).is_admin:
        await refuse_stored_attributes(runtime_of(request).service, body)


def origin_of(request: Request) -> Origin:
    caller, key = caller_of(request), request.headers.get("idempotency-key")
    return Origin(caller.owner, key, former_owners=caller.former_owners)


def wants_fresh(request: Request) -> bool:
    return "no-cache" in request.headers.get("cache-control", "").lower()
