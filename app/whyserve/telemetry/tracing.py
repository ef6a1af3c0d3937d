"""OpenTelemetry traces, sent where its own variables say. Spans hold no feature values."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

from whyserve.core.errors import require

T = TypeVar("T")

IS_ON = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{of}ENDPOINT") for of in ("", "TRACES_"))

_NO_SPAN = nullcontext()


def span(
    name: str, parent: Mapping[str, str], attributes: Mapping[str, Any], is_request: bool = False
) -> AbstractContextManager[Any]:
    """Open a span below the W3C headers in `parent`. It yields None while tracing is off."""
    if not IS_ON:
        return _NO_SPAN
    own = tracer()
    from opentelemetry import propagate, trace

    kind = trace.SpanKind.SERVER if is_request else trace.SpanKind.INTERNAL
    named = {f"whyserve.{key}": value for key, value in attributes.items()}
    # An error's message may quote a value.
    quiet = {"record_exception": False, "set_status_on_exception": False}
    return own.start_as_current_span(name, propagate.extract(parent), kind, named, **quiet)


def end_request(opened: Any, method: str, route: str, status: int) -> None:
    from opentelemetry.trace import StatusCode

    opened.update_name(f"{method} {route}")
    opened.set_attributes(
        {"http.request.method": method, "http.route": route, "http.response.status_code": status}
    )
    if status >= 500:
        opened.set_status(StatusCode.ERROR)


def current() -> dict[str, str]:
    """The headers by which another process goes on with this trace."""
    headers: dict[str, str] = {}
    if IS_ON:
        from opentelemetry import propagate

        propagate.inject(headers)
    return headers


def followed(call: "partial[T]") -> Callable[[], T]:
    """The call, with a span in the process that runs it."""
    return partial(_within_span, current(), call) if IS_ON else call


def _within_span(parent: dict[str, str], call: "partial[T]") -> T:
    innermost = [each for each in (call.func, *call.args) if callable(each)][-1]
    with span(getattr(innermost, "__name__", "call"), parent, {"pid": os.getpid()}):
        return call()


@cache
def tracer() -> Any:
    exporter = require("opentelemetry.exporter.otlp.proto.http.trace_exporter", "traces")
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):  # the SDK's default
        resource = resource.merge(Resource({SERVICE_NAME: "whyserve"}))
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(exporter.OTLPSpanExporter()))
    return provider.get_tracer("whyserve")
