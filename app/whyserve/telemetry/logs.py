"""JSON logs on stderr. They hold no keys and no feature values."""

import logging
import os
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor


def configure_logs() -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        _exception_without_message,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer(orjson.dumps)],
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("whyserve").setLevel(logging.INFO)


def log_request(fields: dict[str, Any]) -> None:
    """Write a request's log line. It skips structlog, for speed."""
    line = fields | {"event": "request", "level": "info", "timestamp": datetime.now(UTC)}
    with suppress(OSError):  # a log on a full disk must not fail requests
        os.write(2, orjson.dumps(line, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE))


def _exception_without_message(_: Any, __: str, event: EventDict) -> EventDict:
    """A library's message may quote a feature value, so only the type and place are logged."""
    if exc_info := event.pop("exc_info", None):
        kind, _, trace = exc_info if isinstance(exc_info, tuple) else sys.exc_info()
        event["exception"] = getattr(kind, "__name__", None)
        event["traceback"] = "".join(traceback.format_tb(trace))
    return event
