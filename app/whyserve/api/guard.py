"""What every request passes through: access, a request id, errors, a log line and metrics."""

from __future__ import annotations

import base64
import logging
import os
import re
import time
from contextlib import suppress

import structlog
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyserve.api.access import Access
from whyserve.api.replies import problem_response
from whyserve.core.errors import TimedOut, WhyserveError
from whyserve.service.loop import after_reply
from whyserve.telemetry import metrics, tracing
from whyserve.telemetry.logs import log_request
from whyserve.workers.tickets import Ticket, issue_ticket

PUBLIC = re.compile(r"/(|healthz|readyz|metrics|docs|openapi\.json|static(-offline-docs)?/.*)")

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_CLIENT_GONE = 499
_NOTABLE_WAIT_SECONDS = 0.001
_NO_TICKET = Ticket()


class Guard:
    """Plain ASGI, since Starlette's own middleware base costs more than a cached answer."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if not tracing.IS_ON or PUBLIC.fullmatch(scope["path"]):
            await self._serve(scope, receive, send)
            return None
        with tracing.span("request", Headers(scope=scope), {}, is_request=True) as span:
            status = await self._serve(scope, receive, send)
            tracing.end_request(span, scope["method"], _route(scope), status)
        return None

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> int:
        start, headers = time.perf_counter(), dict(scope["headers"])
        request_id = headers.get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = os.urandom(8).hex().encode()
        scope["request_id"] = request_id.decode()
        structlog.contextvars.bind_contextvars(request_id=scope["request_id"])
        status, ticket = None, _NO_TICKET

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
                if (waited := ticket.waited) >= _NOTABLE_WAIT_SECONDS:
                    marks.append((b"server-timing", b"queue;dur=%.1f" % (waited * 1000)))
                message["headers"] = [*message["headers"], *marks]
            await send(message)

        try:
            ticket = self._admit(scope, headers)
            if self._access.rate and ticket is not _NO_TICKET:
                await self._access.check_rate(ticket.owner, scope["state"]["runtime"].cache)
            await self._app(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_GONE
        except Exception as error:
            if status is not None:
                raise  # the server cuts the connection, so half a file never looks whole
            if isinstance(error, TimedOut):
                error = _with_wait(error, ticket.waited, time.perf_counter() - start)
            await problem_response(_as_own(error))(scope, receive, send_marked)
        finally:
            seconds = time.perf_counter() - start
            after_reply(self._record, scope, status or _CLIENT_GONE, seconds, ticket.waited)
        return status or _CLIENT_GONE

    def _admit(self, scope: Scope, headers: dict[bytes, bytes]) -> Ticket:
        origin = headers.get(b"origin")
        self._access.check_site(
            headers.get(b"host", b"").decode("latin-1"),
            None if origin is None else origin.decode("latin-1"),
        )
        if PUBLIC.fullmatch(scope["path"]):
            return _NO_TICKET
        authorization = headers.get(b"authorization", b"")
        if authorization.startswith(b"Basic ") and _takes_events(scope):
            authorization = _as_bearer(authorization)
        caller = scope["caller"] = self._access.identify(authorization)
        return issue_ticket(caller.owner, caller.private_cache)

    def _record(self, scope: Scope, status: int, seconds: float, waited: float) -> None:
        route = _route(scope)
        metrics.labelled(metrics.REQUESTS, route, str(status)).inc()
        fields = {"method": scope["method"], "route": route, "status": status}
        fields |= {"ms": round(seconds * 1000, 2), "request_id": scope["request_id"]}
        if waited >= _NOTABLE_WAIT_SECONDS:
            metrics.QUEUE_WAIT.observe(waited)
            fields["queue_ms"] = round(waited * 1000, 2)
        log_request(fields)


def _takes_events(scope: Scope) -> bool:
    return scope["method"] == "POST" and bool(re.fullmatch("/models/[^/]+/events", scope["path"]))


def _as_bearer(basic: bytes) -> bytes:
    """KServe's logger sets no header, but its URL may hold a key as the password."""
    with suppress(ValueError):
        return b"Bearer " + base64.b64decode(basic.removeprefix(b"Basic ")).partition(b":")[2]
    return b""


def _route(scope: Scope) -> str:
    """Its template, since a path or a query may hold anything."""
    return getattr(scope.get("route"), "path", "other")


def _with_wait(error: TimedOut, waited: float, seconds: float) -> TimedOut:
    """A time limit also runs in the queue, which is no fault of the request's own work."""
    wait = f"{waited:.3g} s of its {seconds:.3g} s waiting in the queue for a worker"
    if waited >= seconds / 2:
        return TimedOut(
            f"The server is busy: this request spent {wait}, and ran out of time. "
            "Try again later, raise timeout_s, or give the server more --workers."
        )
    return TimedOut(f"{error.detail} It spent {wait}.") if waited >= seconds / 10 else error


def _as_own(error: Exception) -> WhyserveError:
    if isinstance(error, WhyserveError):
        return error
    logging.getLogger(__name__).error("Unexpected error", exc_info=error)
    return WhyserveError("Something went wrong in the service. Its log has this request's id.")
