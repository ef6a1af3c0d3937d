"""The routes that watch a deployed model: its traffic, outcomes, measures, monitor and review."""

from __future__ import annotations

import asyncio
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, StrictStr

from whyserve.api.access import caller_of, require_admin
from whyserve.api.bodies import read_body, read_bytes, while_connected
from whyserve.api.decisions import Since, Until
from whyserve.api.forms import MULTIPART, is_form, read_form
from whyserve.api.models import ModelId, Version
from whyserve.api.openapi import FILE, RESULT_PARAMETERS, json_body, result_in_any_format
from whyserve.api.paging import Before, NextPage, next_page
from whyserve.api.replies import asked_format, json_response, result_response
from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput, NotFound
from whyserve.core.periods import PERIOD_HELP, PERIOD_PATTERN, short_moment
from whyserve.decisions.records import Selection, microseconds_of
from whyserve.decisions.sql import events, monitors
from whyserve.engine.request import Label, RowId
from whyserve.monitoring import kserve_logs, outcomes
from whyserve.monitoring.events import read_event, rows_of
from whyserve.monitoring.measures import LONGEST_SECONDS, measure_one
from whyserve.monitoring.review import review
from whyserve.presentation.reports import MEDIA_TYPES, render_review
from whyserve.registry.version import ModelVersion
from whyserve.results.schema import ExplainResult
from whyserve.service.loop import time_limit
from whyserve.storage import Storage

router = APIRouter(tags=["monitoring"])

By = Annotated[list[str] | None, Query(description="A column or attribute. It may be repeated.")]
Bins = Annotated[
    list[float] | None,
    Query(description="For a number: how many bins; or, repeated, where each later bin starts."),
]
_DRIFT_REFERENCE = (
    "A registered background to compare with, or `default` for the stored sample. "
    "Default: the background `reference`, else the log's first period, else `default`."
)
_A_RESULT: dict[str, Any] = {
    "responses": result_in_any_format(ExplainResult),
    "openapi_extra": {"parameters": RESULT_PARAMETERS},
}


class Outcomes(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    ids: list[RowId] = Field(fail_fast=True, description="As the recorded rows had them.")
    labels: list[Label | list[Label]] = Field(fail_fast=True, description="What happened to each.")
    queries: list[StrictStr | int | float] | None = Field(
        None,
        fail_fast=True,
        description="For a ranker: each one's query, where an id may be in several.",
    )


class Joined(BaseModel):
    matched: int
    unmatched: int = Field(description="They are kept, and joined if their records come later.")


class Backlog(BaseModel):
    pending: int = Field(description="Rows that are still to be explained.")
    failed: int = Field(description="Rows that can't be. Sending their event again retries them.")
    without_request: int = Field(description="Rows of responses whose request hasn't come.")
    failures: list[dict[str, str]] = Field(description="The `id` and `message` of a few.")


class Schedule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    every: str = Field(pattern=PERIOD_PATTERN, description=PERIOD_HELP)


class MonitoredPeriod(BaseModel):
    since: str
    until: str
    version: int
    rows: int
    rows_with_outcomes: int
    score_mismatches: int
    drift: ExplainResult | None
    performance: ExplainResult | None
    fairness: ExplainResult | None
    not_measured: dict[str, str] = Field(description="Why, for each of those that is null.")


class Monitor(Schedule):
    pending: int = Field(description="Periods that are due, and so aren't listed.")
    periods: list[MonitoredPeriod] = Field(description="Newest first; one for each version.")
    page: NextPage


async def _version(request: Request, id: ModelId, version: Version = None) -> ModelVersion:
    return await Storage.call(runtime_of(request).registry.get, id, version)


OfVersion = Annotated[ModelVersion, Depends(_version)]


async def _selection(
    request: Request, version: OfVersion, since: Since = None, until: Until = None
) -> Selection:
    period = microseconds_of(since, "since"), microseconds_of(until, "until")
    return Selection(
        caller_of(request).sees, version.model_id, version.version, None, None, *period
    )


Selected = Annotated[Selection, Depends(_selection)]


async def _measured(
    request: Request, selection: Selection, method: str, **options: Any
) -> Response:
    runtime, format = runtime_of(request), asked_format(request)
    if (bins := options.get("bins")) and len(bins) == 1 and bins[0].is_integer():
        options["bins"] = int(bins[0])
    result = await while_connected(
        request, measure_one(runtime.service, selection, method, options)
    )
    return await result_response(orjson.dumps(result), format, runtime.pool)


@router.get("/models/{id}/drift", **_A_RESULT)
async def recorded_drift(
    request: Request,
    selection: Selected,
    reference: Annotated[str | None, Query(description=_DRIFT_REFERENCE)] = None,
) -> Response:
    """The method `drift`, on the rows that this key has recorded for one version."""
    return await _measured(request, selection, "drift", reference=reference)


@router.get("/models/{id}/performance", **_A_RESULT)
async def recorded_performance(
    request: Request,
    selection: Selected,
    by: By = None,
    bins: Bins = None,
    every: Annotated[str | None, Query(description=PERIOD_HELP)] = None,
) -> Response:
    """The method `performance`, on the recorded rows that have an outcome."""
    return await _measured(request, selection, "performance", by=by, bins=bins, every=every)


@router.get("/models/{id}/fairness", **_A_RESULT)
async def recorded_fairness(
    request: Request,
    selection: Selected,
    by: By = None,
    bins: Bins = None,
    reference: Annotated[str | None, Query(description="Default: the largest group.")] = None,
    favorable: Literal["above", "below"] | None = None,
) -> Response:
    """The method `fairness`, on the recorded rows. `by` defaults to each of `attributes`."""
    options = {"by": by, "bins": bins, "reference": reference, "favorable": favorable}
    return await _measured(request, selection, "fairness", **options)


@router.get(
    "/models/{id}/review",
    responses={
        200: {"content": {"application/json": {"schema": {"type": "object"}}, "text/html": {}}}
    },
)
async def read_review(
    request: Request,
    selection: Selected,
    challenger: Annotated[
        str | None, Query(description="Default: the newest other version.")
    ] = None,
    format: Literal["json", "html"] = "json",
) -> Response:
    """The model, its data and checks, and all that is measured of it. The HTML is one file."""
    runtime = runtime_of(request)
    async with time_limit(LONGEST_SECONDS):
        found = await while_connected(request, review(runtime.service, selection, challenger))
        if format == "json":
            return json_response(found)
        page = await runtime.pool.run(render_review, orjson.dumps(found))
    return Response(page, media_type=MEDIA_TYPES["html"])


_OUTCOMES = json_body(
    Outcomes, {"two": {"value": {"ids": ["a-1", "a-2"], "labels": ["Adelie", "Gentoo"]}}}
)
_OUTCOMES["requestBody"]["content"][MULTIPART] = {
    "schema": {
        "type": "object",
        "required": ["file"],
        "properties": {
            "file": FILE,
            "id_column": {"type": "string", "description": "Default: the registered one, or `id`."},
            "target": {"type": "string", "description": "Default: the registered one, or `label`."},
        },
    }
}


@router.post("/models/{id}/outcomes", responses={200: {"model": Joined}}, openapi_extra=_OUTCOMES)
async def add_outcomes(request: Request, version: OfVersion) -> Response:
    """What happened, joined by id to this key's records; an admin's, to every key's.

    An id that comes again gets its new label.
    """
    if is_form(request):
        async with read_form(request) as form:
            if not (path := await form.file("file")):
                raise InvalidInput.at(["file"], "send the outcomes; in curl, -F file=@outcomes.csv")
            named = form.texts("id_column", "target")
            columns = named.get("id_column"), named.get("target")
            given = await asyncio.to_thread(
                outcomes.read_outcomes, path, version, *columns, form.dialect()
            )
    else:
        body = await read_body(request, Outcomes)
        given = body.ids, body.labels, body.queries
    labels = await asyncio.to_thread(outcomes.checked, version.profile, *given)
    runtime, owners = runtime_of(request), caller_of(request).sees
    joined = await asyncio.to_thread(outcomes.store, runtime.log, version.model_id, owners, labels)
    return json_response(joined)


_EVENT = {
    "specversion": "1.0",
    "id": "a-1",
    "source": "http://localhost:9081/",
    "type": kserve_logs.REQUEST,
    "data": {"instances": [["Dream", 39.1, 18.7, 181, 3750, "male"]]},
}


@router.post(
    "/models/{id}/events",
    status_code=202,
    response_class=Response,
    openapi_extra={
        "requestBody": {
            "content": {
                "application/cloudevents+json": {"schema": {"type": "object"}, "example": _EVENT}
            }
        }
    },
)
async def add_event(request: Request, version: OfVersion) -> Response:
    """One CloudEvent from KServe's logger or a Knative broker. It is stored before the answer.

    Events of other types, and a transformer's or explainer's, are passed over.
    """
    runtime, body = runtime_of(request), await read_bytes(request)

    def accept() -> None:
        event = read_event(request.headers, body)
        is_logged = event.type in (kserve_logs.REQUEST, kserve_logs.RESPONSE) and event.data
        if is_logged and event.component not in ("transformer", "explainer"):
            rows = rows_of(event, version, caller_of(request).owner)
            runtime.log.write(events.accept, rows, alone=False)

    await asyncio.to_thread(accept)
    runtime.upkeep.wake("events")
    return Response(status_code=202)  # a broker would take a body for an event in reply


@router.get("/models/{id}/events", responses={200: {"model": Backlog}})
def read_backlog(request: Request, version: OfVersion) -> Response:
    """The rows of this key's events that aren't recorded yet."""
    log, owners = runtime_of(request).log, caller_of(request).sees
    empty = Backlog(pending=0, failed=0, without_request=0, failures=[]).model_dump()
    return json_response(
        log.read(events.backlog, version.model_id, owners) if log.is_in_use else empty
    )


@router.put(
    "/models/{id}/monitor",
    responses={200: {"model": Schedule}},
    openapi_extra=json_body(Schedule, {"daily": {"value": {"every": "1d"}}}),
)
async def set_monitor(request: Request, id: ModelId) -> Response:
    """Needs an admin key. Each period with records is measured once it has ended, past ones too."""
    require_admin(request)
    runtime, body = runtime_of(request), await read_body(request, Schedule)
    await Storage.call(runtime.registry.get, id)
    await asyncio.to_thread(runtime.log.write, monitors.put, id, body.every)
    runtime.upkeep.wake("monitors")
    return json_response(body.model_dump())


@router.get("/models/{id}/monitor", responses={200: {"model": Monitor}})
def read_monitor(
    request: Request,
    id: ModelId,
    limit: Annotated[int, Query(ge=1, le=400)] = 100,
    before: Before = None,
) -> Response:
    """Needs an admin key, since a monitor covers every key's records."""
    every, log = _every(request, id), runtime_of(request).log
    rows = log.read(monitors.reports, id, microseconds_of(before, "before"), limit + 1)
    following = short_moment(rows[limit - 1].since) if len(rows) > limit else None
    return json_response(
        {
            "every": every,
            "pending": log.read(monitors.count_due, id),
            "periods": [entry for row in rows[:limit] for entry in orjson.loads(row.report)],
            "page": next_page(request, following),
        }
    )


@router.delete("/models/{id}/monitor", status_code=204)
async def delete_monitor(request: Request, id: ModelId) -> None:
    """Needs an admin key. Its periods go too; the records stay."""
    await asyncio.to_thread(_every, request, id)
    await asyncio.to_thread(runtime_of(request).log.write, monitors.put, id, None)
    runtime_of(request).upkeep.wake("gauges")


def _every(request: Request, model_id: str) -> str:
    require_admin(request)
    runtime = runtime_of(request)
    runtime.registry.get(model_id)
    if runtime.log.is_in_use and (every := runtime.log.read(monitors.every_of, model_id)):
        return every
    raise NotFound("This model has no monitor. PUT one here.", code="monitor_not_found")
