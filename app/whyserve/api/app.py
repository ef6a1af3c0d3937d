"""Put the routes together."""

from __future__ import annotations

import importlib.metadata
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from whyserve.api import decisions, explain, jobs, kserve, models, monitoring, probes
from whyserve.api.access import Access
from whyserve.api.guard import Guard
from whyserve.api.openapi import document
from whyserve.api.replies import problem_response
from whyserve.api.runtime import Runtime
from whyserve.config.settings import Settings
from whyserve.core.errors import InvalidInput, WhyserveError

_WEB = Path(__file__).parents[1] / "web"
# Vega compiles its expressions with eval, and styles its charts inline.
_PAGE_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'"
)
# Colouring a large result takes it a minute.
_SWAGGER = {"validatorUrl": None, "defaultModelsExpandDepth": 0, "syntaxHighlight": False}
# Or a browser may mix the scripts of two releases.
_REVALIDATE = {"Cache-Control": "no-cache"}


class _RevalidatedFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_REVALIDATE)
        return response


def create_app(settings: Settings, access: Access) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Runtime]]:
        runtime = Runtime(settings)
        async with runtime.running():
            yield {"runtime": runtime}

    app = FastAPIOffline(
        title="whyserve",
        version=importlib.metadata.version("whyserve"),
        description="Explains deployed models: exactly where the model allows, and with error "
        "bars where it doesn't. The [explorer](/) draws the answers.",
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        # The guard makes the spans, and keeps paths and messages out of them.
        telemetry=dict.fromkeys(("auto_configure", "tracing", "metrics", "logs"), False),
        swagger_ui_parameters=_SWAGGER,
        exception_handlers={HTTPException: _no_such_route, RequestValidationError: _bad_parameter},
    )
    for module in (explain, jobs, decisions, models, monitoring, probes, kserve):
        app.include_router(module.router)
    app.add_api_route("/", _explorer, include_in_schema=False)
    app.mount("/static", _RevalidatedFiles(directory=_WEB))
    app.openapi = cache(lambda: document(app))  # type: ignore[method-assign]
    app.add_middleware(Guard, access=access)
    shortcut = Guard(_explain_directly, access)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        is_explain = (scope.get("method"), scope.get("path")) == ("POST", "/explain")
        await (shortcut if is_explain else app)(scope, receive, send)

    return serve


async def _explain_directly(scope: Scope, receive: Receive, send: Send) -> None:
    """It needs none of FastAPI's layers, which would take a fifth of a cached answer's time."""
    scope["route"] = explain.router.routes[0]
    response = await explain.explain(Request(scope, receive))
    await response(scope, receive, send)


async def _explorer() -> Response:
    headers = _REVALIDATE | {"Content-Security-Policy": _PAGE_POLICY}
    return FileResponse(_WEB / "index.html", headers=headers)


async def _no_such_route(_: Request, error: Any) -> Response:
    code = "method_not_allowed" if error.status_code == 405 else "not_found"
    problem = WhyserveError(f"{error.detail}. /docs lists the routes.", code=code)
    response = problem_response(problem, error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _bad_parameter(_: Request, error: Any) -> Response:
    return problem_response(InvalidInput.from_pydantic(error.errors()))
