"""The cache that replicas share."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import redis.asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

log = logging.getLogger(__name__)

_PREFIX = b"whyserve:cache:"
_KEYS_PER_CALL = 500
_CALL_SECONDS = 0.5
_PROBE_SECONDS = 0.5


class RedisCache:
    """Every entry expires, so that a `volatile-*` eviction policy takes these and no job."""

    def __init__(self, url: str, ttl_seconds: int) -> None:
        # One retry replaces a connection that a restart of Redis has left dead.
        self._redis = redis.Redis.from_url(
            url, retry=Retry(NoBackoff(), 1), socket_timeout=None, max_connections=1024
        )
        self._ttl_seconds = ttl_seconds
        self._outage: asyncio.Task[None] | None = None

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found: list[bytes | None] = []
        for start in range(0, len(keys), _KEYS_PER_CALL):
            if self._outage:
                break
            part = keys[start : start + _KEYS_PER_CALL]
            try:
                async with asyncio.timeout(_CALL_SECONDS):
                    found += await self._redis.mget(map(_name, part))  # type: ignore[arg-type]
            except (redis.RedisError, OSError) as error:
                self._note_outage(error)
        return found + [None] * (len(keys) - len(found))

    async def put(self, entries: Mapping[bytes, bytes]) -> None:
        items = list(entries.items())
        for start in range(0, len(items), _KEYS_PER_CALL):
            if self._outage:
                return
            pipeline = self._redis.pipeline(transaction=False)
            for key, value in items[start : start + _KEYS_PER_CALL]:
                pipeline.set(_name(key), value, ex=self._ttl_seconds)
            try:
                async with asyncio.timeout(_CALL_SECONDS):
                    await pipeline.execute(raise_on_error=False)  # a full Redis still serves reads
            except (redis.RedisError, OSError) as error:
                self._note_outage(error)

    async def count(self, name: str, seconds: int) -> tuple[int, float] | None:
        if self._outage:
            return None
        key = f"whyserve:rate:{seconds}:{name}"
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                together: Any = self._redis.pipeline()
                together.set(key, 0, ex=seconds, nx=True)
                _, count, left = await together.incr(key).pttl(key).execute()
        except redis.ResponseError:  # it is full, and still serves reads
            return None
        except (redis.RedisError, OSError) as error:
            self._note_outage(error)
            return None
        return count, left / 1000

    async def is_up(self) -> bool:
        await self.get([b""])
        return not self._outage

    async def close(self) -> None:
        if self._outage:
            self._outage.cancel()
        await self._redis.aclose()

    def _note_outage(self, error: Exception) -> None:
        """Requests skip Redis from now on, so that none of them waits for it."""
        if not self._outage:
            log.warning("The Redis cache is down (%s); answering without it", type(error).__name__)
            self._outage = asyncio.create_task(self._await_recovery())

    async def _await_recovery(self) -> None:
        while self._outage:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(redis.RedisError, OSError):
                async with asyncio.timeout(_CALL_SECONDS):
                    await self._redis.exists(_PREFIX)
                self._outage = None
        log.info("The Redis cache is back")


def _name(key: bytes) -> bytes:
    return _PREFIX + key.hex().encode()
