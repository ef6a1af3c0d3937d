"""Result caches. One that is down or corrupt costs time only: it never raises or misleads."""

from __future__ import annotations

import asyncio
import logging
import zlib
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Protocol

import redis.asyncio as redis
from cachetools import TTLCache
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from whyserve.core.errors import Unavailable

log = logging.getLogger(__name__)

TAG_BYTES = 12  # a row's keys all start with the same tag

_PREFIX = b"whyserve:cache:"
_KEYS_PER_CALL = 500
_CALL_SECONDS = 0.5
_PROBE_SECONDS = 0.5
_SCAN_SECONDS = 10
_ENTRY_OVERHEAD = 300


class Cache(Protocol):
    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    async def put(self, entries: Mapping[bytes, bytes]) -> None: ...

    async def erase(self, tags: Set[bytes]) -> None:
        """Remove every entry whose key starts with one of these. This alone may raise."""

    async def is_up(self) -> bool: ...

    async def close(self) -> None: ...


def open_cache(redis_url: str | None, memory_mb: int, ttl_seconds: int) -> Cache:
    if redis_url:
        return RedisCache(redis_url, ttl_seconds)
    return MemoryCache(memory_mb * 2**20, ttl_seconds)


class MemoryCache:
    def __init__(self, max_bytes: int, ttl_seconds: float) -> None:
        self._entries: TTLCache[bytes, bytes] = TTLCache(max_bytes, ttl_seconds, getsizeof=_size)

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self._entries.get(key) for key in keys]

    async def put(self, entries: Mapping[bytes, bytes]) -> None:
        for key, value in entries.items():
            if _size(value) <= self._entries.maxsize:
                self._entries[key] = value

    async def erase(self, tags: Set[bytes]) -> None:
        self._entries.expire()
        for key in [key for key in self._entries if key[:TAG_BYTES] in tags]:
            self._entries.pop(key, None)

    async def is_up(self) -> bool:
        return True

    async def close(self) -> None:
        self._entries.clear()


def _size(value: bytes) -> int:
    return len(value) + _ENTRY_OVERHEAD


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
