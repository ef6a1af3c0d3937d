"""The two routes of KServe's V1 protocol that an explainer answers."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field, StrictStr

from whyserve.api.bodies import read_body, while_connected
from whyserve.api.explain import guard_attributes, origin_of, wants_fresh
from whyserve.api.openapi import json_body
from whyserve.api.probes import readiness
from whyserve.api.replies import reply_response
from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput
from whyserve.demo.requests import FIRST_REQUEST
from whyserve.engine.request import ExplainRequest
from whyserve.monitoring.kserve_logs import as_rows
from whyserve.results.schema import ExplainResult
from whyserve.results.view import Reply
from whyserve.service.loop import off_loop

router = APIRouter(tags=["kserve"])

Name = Annotated[str, Path(openapi_examples={"demo": {"value": FIRST_REQUEST["model_id"]}})]

_QUICK_ROWS = 100


class KServeRequest(ExplainRequest):
    model_id: StrictStr = Field("", description="Default: the name in the path.")


class KServeResult(ExplainResult):
    predictions: list[dict[str, float]] = Field(
        description="For each instance, its explained outputs by name, in `units`."
    )


class ModelReadiness(BaseModel):
    name: str
    ready: bool


@router.post(
    "/v1/models/{name}:explain",
    summary="Explain rows, as a KServe explainer",
    responses={200: {"model": KServeResult}},
    openapi_extra=json_body(
        KServeRequest, {"first": {"value": {"instances": FIRST_REQUEST["instances"]}}}
    ),
)
async def explain_for_kserve(request: Request, name: Name) -> Response:
    """Takes the body of `:predict`, with any other field of /explain."""
    runtime, body = runtime_of(request), await read_body(request, KServeRequest)
    if body.model_id not in ("", name):
        raise InvalidInput.at(["model_id"], "the path names another model; leave this out")
    body.model_id = name
    await guard_attributes(request, body)
    schema = runtime.registry.get(name, body.model_version).profile.schema
    if body.instances:
        body.instances = await off_loop(
            len(body.instances) > _QUICK_ROWS, as_rows, body.instances, schema
        )
    reply = await while_connected(
        request,
        runtime.service.answer(body, fresh=wants_fresh(request), origin=origin_of(request)),
    )
    reply.header = {"predictions": _predictions(reply)} | reply.header
    return await reply_response(reply, "json", runtime.pool)


@router.get("/v1/models/{name}", summary="Whether a model can be explained now")
async def model_readiness(request: Request, name: Name) -> ModelReadiness:
    """404 for an unknown model, and 503 when /readyz is. A remote model's server is not called."""
    runtime_of(request).registry.get(name)
    await readiness(request)
    return ModelReadiness(name=name, ready=True)


def _predictions(reply: Reply) -> list[dict[str, float]]:
    """For each explained instance, its explained outputs by name."""
    names = reply.view.presentation.terms.outputs
    rows = (row for part in reply.parts for row in part.answers.table[..., :2].tolist())
    return [{names[int(output)]: prediction for output, prediction in row} for row in rows if row]
