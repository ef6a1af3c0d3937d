"""The cache that replicas share."""

from __future__ import annotations

import asyncio
import logging
import zlib
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import redis.asyncio as redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from whyserve.cache.memory import TAG_BYTES
from whyserve.core.errors import Unavailable

log = logging.getLogger(__name__)

_PREFIX = b"whyserve:cache:"
_KEYS_PER_CALL = 500
_CALL_SECONDS = 0.5
_PROBE_SECONDS = 0.5
_SCAN_SECONDS = 10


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
                    found += map(_unsealed, part, await self._redis.mget(map(_name, part)))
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
                pipeline.set(_name(key), _checksum(key, value) + value, ex=self._ttl_seconds)
            try:
                async with asyncio.timeout(_CALL_SECONDS):
                    await pipeline.execute(raise_on_error=False)  # a full Redis still serves reads
            except (redis.RedisError, OSError) as error:
                self._note_outage(error)

    async def erase(self, tags: Set[bytes]) -> None:
        starts, cursor = set(map(_name, tags)), None
        length = len(_name(bytes(TAG_BYTES)))
        try:
            while cursor != 0:
                async with asyncio.timeout(_SCAN_SECONDS):
                    cursor, names = await self._redis.scan(cursor or 0, _PREFIX + b"*", 5_000)
                    if doomed := [name for name in names if name[:length] in starts]:
                        await self._redis.delete(*doomed)
        except (redis.RedisError, OSError) as error:
            raise Unavailable(
                "The Redis cache is down, so nothing was erased.", code="cache_unavailable"
            ) from error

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


def _checksum(key: bytes, value: bytes) -> bytes:
    return b"%08x" % zlib.crc32(value, zlib.crc32(key))


def _unsealed(key: bytes, stored: bytes | str | None) -> bytes | None:
    if isinstance(stored, bytes) and stored[:8] == _checksum(key, value := stored[8:]):
        return value
    return None
