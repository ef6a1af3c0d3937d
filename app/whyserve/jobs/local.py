"""The engine without Redis: chunks run in the server's own child processes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import Context

from whyserve.jobs.chunk_runner import ChunkRunner

_DRAIN_SECONDS = 5


class LocalEngine:
    def __init__(self, size: int) -> None:
        self._size = size
        self._loop = asyncio.get_running_loop()
        self._free: asyncio.LifoQueue[ChunkRunner] = asyncio.LifoQueue()  # the warmest first
        self._waiting: set[tuple[str, int]] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping = False

    def capacity(self) -> int:
        return 0 if self._stopping else self._size

    def send(self, job_id: str, chunk: int) -> None:
        # A new context, so that the chunk's logs don't carry the id of a request.
        self._loop.call_soon_threadsafe(self._start, job_id, chunk, context=Context())

    @asynccontextmanager
    async def running(self, make_runner: Callable[[], ChunkRunner]) -> AsyncIterator[None]:
        runners = [make_runner() for _ in range(self._size)]  # each starts its process on use
        for runner in runners:
            self._free.put_nowait(runner)
        try:
            yield
        finally:
            self._stopping = True
            if self._tasks:
                for unfinished in (await asyncio.wait(self._tasks, timeout=_DRAIN_SECONDS))[1]:
                    unfinished.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)
            for runner in runners:
                await runner.pool.close()

    def _start(self, job_id: str, chunk: int) -> None:
        if (job_id, chunk) not in self._waiting:
            self._waiting.add((job_id, chunk))
            task = asyncio.create_task(self._run(job_id, chunk))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _run(self, job_id: str, chunk: int) -> None:
        runner = await self._free.get()
        try:
            self._waiting.remove((job_id, chunk))
            if not self._stopping:
                await runner.run(job_id, chunk)
        finally:
            self._free.put_nowait(runner)
