"""Health, readiness and metrics."""

import asyncio
import os
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

from whyserve.api.runtime import Runtime, runtime_of
from whyserve.core.errors import Unavailable, WhyserveError

router = APIRouter(tags=["operations"])

_LOG_SECONDS = 2


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(BaseModel):
    status: Literal["ready", "degraded"]
    workers: int
    cache: Literal["up", "down"]
    job_workers: int
    log: Literal["up", "down"] | None = Field(None, description="If there is a decision log.")
    store: Literal["up", "down"] | None = Field(None, description="If it is an object store.")


@router.get("/healthz")
async def health() -> Health:
    """The process is alive. This never waits for a worker."""
    return Health()


@router.get("/readyz", response_model_exclude_none=True)
async def readiness(request: Request) -> Readiness:
    """503 unless /explain can answer. `degraded` means that it can, but something else is down."""
    runtime = runtime_of(request)
    is_remote, store_up = runtime.registry.storage.is_remote, runtime.service.store_is_up
    if not (is_remote or os.access(runtime.registry.path, os.R_OK | os.X_OK)):
        raise Unavailable("The registry folder can't be read.", code="not_ready")
    if not runtime.pool.live:
        raise Unavailable("No worker process is running.", code="not_ready")
    cache_up = await runtime.cache.is_up()
    job_workers = await asyncio.to_thread(runtime.jobs.capacity) if cache_up and store_up else 0
    log_up = await _log_is_up(runtime) if runtime.log.is_in_use else None
    if log_up is False and runtime.settings.record:
        raise Unavailable("The decision log is down, and every answer needs it.", code="not_ready")
    return Readiness(
        status="ready" if cache_up and job_workers and log_up is not False else "degraded",
        log=None if log_up is None else "up" if log_up else "down",
        store=("up" if store_up else "down") if is_remote else None,
        workers=runtime.pool.live,
        cache="up" if cache_up else "down",
        job_workers=job_workers,
    )


async def _log_is_up(runtime: Runtime) -> bool:
    try:
        await asyncio.wait_for(runtime.log.probe(), _LOG_SECONDS)
    except (WhyserveError, TimeoutError):
        return False
    return True


@router.get("/metrics", response_class=PlainTextResponse)
async def prometheus_metrics() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
