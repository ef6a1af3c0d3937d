"""Read a JSON body within the limits. The limits are checked before any object is built."""

from __future__ import annotations

import asyncio
import codecs
import json
import math
from collections.abc import AsyncIterator, Awaitable
from typing import Any, TypeVar

import numpy as np
import orjson
from starlette.requests import ClientDisconnect, Request

from whyserve.api.runtime import runtime_of
from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.engine.request import Body, parse_body

T = TypeVar("T")

MAX_DEPTH = 32
MAX_VALUES = 5_000_000

_VALUES_PER_CONTAINER = 4  # an empty list takes as much memory as a few numbers
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_QUICK_BYTES = 2**18
_WATCH_AFTER_SECONDS = 0.05


async def read_bytes(request: Request) -> bytes:
    limit_mb = runtime_of(request).settings.max_body_mb
    return b"".join([part async for part in limited_stream(request, limit_mb, "--max-body-mb")])


async def read_body(request: Request, kind: type[Body]) -> Body:
    body = await read_bytes(request)
    if len(body) > _QUICK_BYTES:
        return await asyncio.to_thread(lambda: parse_body(kind, parse_json(body)))
    return parse_body(kind, parse_json(body))


async def limited_stream(request: Request, limit_mb: int, flag: str) -> AsyncIterator[bytes]:
    if request.headers.get("content-encoding", "identity") != "identity":
        raise InvalidInput("Send the body without Content-Encoding.", code="compressed_body")
    size, declared = 0, int(request.headers.get("content-length", 0))
    if declared <= limit_mb * 2**20:
        async for part in request.stream():
            if (size := size + len(part)) > limit_mb * 2**20:
                break
            yield part
        else:
            return
    raise TooLarge(
        f"This body is limited to {limit_mb:,} MB ({flag}). A large table goes to POST /jobs "
        "as a CSV or Parquet file."
    )


def parse_json(text: bytes, *loc: str) -> dict[str, Any]:
    text = text.removeprefix(codecs.BOM_UTF8)
    _check_structure(text)
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if place := _place_of_non_finite(text):
            message = "JSON has no NaN or Infinity; send null for a missing value"
            raise InvalidInput.at([*loc, *place], message) from None
        message = f"this is not valid JSON ({error})"
        raise InvalidInput.at(loc or ["body"], message, "invalid_json") from None
    if not isinstance(parsed, dict):
        raise InvalidInput.at(loc or ["body"], "expected a JSON object")
    return parsed


def _check_structure(text: bytes) -> None:
    if len(text) < _QUICK_BYTES and text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]  # those outside strings
    opens = (marks == ord("[")) | (marks == ord("{"))
    steps = opens.view(np.int8) - ((marks == ord("]")) | (marks == ord("}"))).view(np.int8)
    # A byte is enough: the depth passes the limit long before it wraps.
    if np.cumsum(steps, dtype=np.int8).max(initial=0) > MAX_DEPTH:
        raise InvalidInput(f"JSON may nest {MAX_DEPTH} levels deep.", code="too_deep")
    values = np.count_nonzero(marks == ord(",")) + _VALUES_PER_CONTAINER * np.count_nonzero(opens)
    if values > MAX_VALUES:
        raise TooLarge(
            f"A JSON body is limited to {MAX_VALUES:,} values. A large table goes to POST /jobs "
            "as a CSV or Parquet file."
        )


def _place_of_non_finite(text: bytes) -> list[str | int] | None:
    """Python's json writes NaN for a missing value, so say in which row and column."""

    def search(value: Any) -> list[str | int] | None:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if (place := search(item)) is not None:
                    return [key, *place]
        return [] if isinstance(value, float) and not math.isfinite(value) else None

    try:
        return search(json.loads(text))
    except (ValueError, RecursionError):
        return None


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Await the work, and stop it if the client goes. Call this once the body is read."""
    loop = asyncio.get_running_loop()
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.reschedule(0)

    # Most requests end before the timer, and never pay for a task.
    timer = loop.call_later(
        _WATCH_AFTER_SECONDS, lambda: watchers.append(loop.create_task(watch()))
    )
    try:
        async with asyncio.timeout(None) as scope:
            return await work
    except TimeoutError:
        raise ClientDisconnect from None
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
