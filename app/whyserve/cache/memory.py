"""Result caches. One that is down or corrupt costs time only: it never raises or misleads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from cachetools import TTLCache

_ENTRY_OVERHEAD = 300


class Cache(Protocol):
    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    async def put(self, entries: Mapping[bytes, bytes]) -> None: ...

    async def count(self, name: str, seconds: int) -> tuple[int, float] | None:
        """Count one more in a window that all replicas share: the count, and the seconds left."""

    async def is_up(self) -> bool: ...

    async def close(self) -> None: ...


class MemoryCache:
    def __init__(self, max_bytes: int, ttl_seconds: float) -> None:
        self._entries: TTLCache[bytes, bytes] = TTLCache(max_bytes, ttl_seconds, getsizeof=_size)

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self._entries.get(key) for key in keys]

    async def put(self, entries: Mapping[bytes, bytes]) -> None:
        self.keep(entries)

    def keep(self, entries: Mapping[bytes, bytes]) -> None:
        for key, value in entries.items():
            if _size(value) <= self._entries.maxsize:
                self._entries[key] = value

    async def count(self, name: str, seconds: int) -> None:
        return None

    async def is_up(self) -> bool:
        return True

    async def close(self) -> None:
        self._entries.clear()


def _size(value: bytes) -> int:
    return len(value) + _ENTRY_OVERHEAD
