"""Run calls in child processes, so that a crash or a timeout fails one request."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from whyserve.backends.process import NotStarted, WorkerProcess
from whyserve.core.errors import Unavailable, WhyserveError

log = logging.getLogger(__name__)

T = TypeVar("T")

# An abandoned call that ends this soon is cheaper to wait for than a new process.
_GRACE_SECONDS = 0.3
_WARM_UP_SECONDS = 120
_RESPAWN_SECONDS = 0.5


class Workers(Protocol):
    size: int

    def has_room(self, max_waiting: float) -> bool:
        """Whether one more call would leave at most so many waiting for a worker."""

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a module-level function in a worker. Cancelling this stops the work."""


class InlineWorkers:
    """Runs calls in the caller's own process, for the command line."""

    size = 1

    def has_room(self, max_waiting: float) -> bool:
        return True

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        await asyncio.sleep(0)  # lets a timeout strike between calls
        return function(*arguments)


class ProcessPool:
    """First come, first served. Idle workers run the warm-ups that they haven't yet."""

    def __init__(self, size: int, niceness: int = 0) -> None:
        self.size = size
        # Hears of each failed call, and of a warm-up's key.
        self.on_error: Callable[[WhyserveError, Hashable | None], None] = lambda error, key: None
        self.deaths = 0
        self._niceness = niceness
        self._workers: set[WorkerProcess] = set()
        self._idle: list[WorkerProcess] = []
        self._queue: deque[asyncio.Future[WorkerProcess]] = deque()
        self._warm_ups: Mapping[Hashable, Callable[[], None]] = {}
        self._harmful_warm_ups: set[Hashable] = set()
        self._warming: set[WorkerProcess] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._started = self._closed = False

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def live(self) -> int:
        return len(self._workers)

    def has_room(self, max_waiting: float) -> bool:
        return bool(self._idle) or self.waiting < max_waiting

    def start(self) -> None:
        if not self._started:
            self._started = True
            for _ in range(self.size):
                self._in_background(self._spawn())

    def keep_warm(self, warm_ups: Mapping[Hashable, Callable[[], None]]) -> None:
        """Have every worker, present and future, run each of these calls once."""
        self._warm_ups = warm_ups
        self._dispatch()

    async def warmed(self) -> None:
        while self.live < self.size or self._warming:
            await asyncio.sleep(0.02)

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        self.start()
        for _ in range(self.size + 1):
            with suppress(NotStarted):
                return await self._call(await self._acquire(), partial(function, *arguments))
        raise Unavailable("Workers die as they start; see the log.", code="worker_crashed")

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        for worker in self._workers:
            worker.kill()
        while self._workers:
            await asyncio.sleep(0.005)

    async def _acquire(self) -> WorkerProcess:
        if self._idle:
            return self._idle.pop()
        turn: asyncio.Future[WorkerProcess] = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self._release(turn.result())
            elif turn in self._queue:
                self._queue.remove(turn)
            raise

    async def _call(self, worker: WorkerProcess, call: Callable[[], T], key: Hashable = None) -> T:
        if not worker.alive:
            raise NotStarted
        reply = worker.send(call)
        try:
            return await reply
        except WhyserveError as error:
            self.on_error(error, key)
            raise
        except asyncio.CancelledError:
            loop = asyncio.get_running_loop()
            loop.call_later(
                _GRACE_SECONDS, lambda: worker.kill() if worker.reply is reply else None
            )
            raise

    def _release(self, worker: WorkerProcess) -> None:
        self._warming.discard(worker)
        if worker.alive:
            self._idle.append(worker)
            self._dispatch()
        elif worker in self._workers:
            self._workers.remove(worker)
            self.deaths += 1
            if worker in self._idle:
                self._idle.remove(worker)
            if not self._closed:
                self._in_background(self._spawn())

    def _dispatch(self) -> None:
        while self._idle and self._queue:
            if not (turn := self._queue.popleft()).done():
                turn.set_result(self._idle.pop())
        for worker in list(self._idle):
            pending = self._warm_ups.keys() - worker.warmed - self._harmful_warm_ups
            # With one new model to load they take turns, so that the others stay free.
            if len(pending) > 1 or (pending and not self._warming):
                key = pending.pop()
                self._idle.remove(worker)
                self._warming.add(worker)
                worker.warmed.add(key)
                self._in_background(self._warm(worker, key, self._warm_ups[key]))

    async def _warm(self, worker: WorkerProcess, key: Hashable, call: Callable[[], None]) -> None:
        try:
            async with asyncio.timeout(_WARM_UP_SECONDS):
                await self._call(worker, call, key)
        except NotStarted:
            pass
        except (WhyserveError, TimeoutError) as error:
            self._harmful_warm_ups.add(key)
            log.warning("Could not prepare %s: %s", key, getattr(error, "code", "timeout"))

    async def _spawn(self) -> None:
        while True:
            try:
                worker = WorkerProcess(self._release, self._niceness)
                break
            except OSError as error:
                log.error("Could not start a worker: %s", error)
                await asyncio.sleep(_RESPAWN_SECONDS)
        await asyncio.get_running_loop().create_unix_connection(lambda: worker, sock=worker.socket)
        self._workers.add(worker)
        self._release(worker)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
