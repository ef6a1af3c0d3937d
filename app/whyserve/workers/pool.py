"""Run calls in child processes, so that a crash or a hang fails one request."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar, cast

from whyserve.core.errors import Unavailable, WhyserveError
from whyserve.core.pacing import run_uninterrupted
from whyserve.telemetry.tracing import followed
from whyserve.workers.calls import Call, flow_of
from whyserve.workers.dispatcher import Dispatcher
from whyserve.workers.process import Displaced, NotStarted, WorkerProcess
from whyserve.workers.tickets import Ticket, current_ticket, expected_seconds

log = logging.getLogger(__name__)

T = TypeVar("T")

_WARM_UP_SECONDS = 120
_RESPAWN_SECONDS = 0.5


class Workers(Protocol):
    """Calls are scheduled by the ticket and the expected time in their context: see `tickets`."""

    size: int

    def has_room(self, max_waiting: float) -> bool:
        """Whether a queue of at most so many calls takes one more of this caller's."""

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a module-level function in a worker. Cancelling this stops the work.

        It is called again if other work takes its process down, so that must do no harm.
        """


class InlineWorkers:
    """Runs calls in the caller's own process, for the command line."""

    size = 1

    def has_room(self, max_waiting: float) -> bool:
        return True

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        await asyncio.sleep(0)  # lets a timeout strike between calls
        return function(*arguments)


class ProcessPool:
    """Keeps its processes alive. Idle ones run the warm-ups that they haven't yet."""

    def __init__(self, size: int, niceness: int = 0) -> None:
        self.size = size
        # Hears of each failed call, and of a warm-up's key.
        self.on_error: Callable[[WhyserveError, Hashable | None], None] = lambda error, key: None
        self.deaths = 0
        self._niceness = niceness
        self._dispatcher = Dispatcher()
        self._workers = self._dispatcher.workers
        self._warm_ups: Mapping[Hashable, Callable[[], None]] = {}
        self._harmful_warm_ups: set[Hashable] = set()
        self._warming: set[WorkerProcess] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._started = self._closed = False

    @property
    def waiting(self) -> int:
        return len(self._dispatcher.queue)

    @property
    def live(self) -> int:
        return len(self._workers)

    def has_room(self, max_waiting: float) -> bool:
        flow = flow_of(current_ticket(), expected_seconds())
        return self._dispatcher.has_room(flow, max_waiting)

    def start(self) -> None:
        if not self._started:
            self._started = True
            for _ in range(self.size):
                self._in_background(self._spawn())

    def keep_warm(self, warm_ups: Mapping[Hashable, Callable[[], None]]) -> None:
        """Have every worker, present and future, run each of these calls once."""
        self._warm_ups = warm_ups
        self._start_warm_ups()

    async def warmed(self) -> None:
        while self.live < self.size or self._warming:
            await asyncio.sleep(0.02)

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        self.start()
        false_starts = 0
        while false_starts <= self.size:
            call = Call(
                followed(partial(function, *arguments)), current_ticket(), expected_seconds()
            )
            try:
                return cast(T, await self._dispatcher.outcome(call))
            except (NotStarted, Displaced) as error:
                false_starts += isinstance(error, NotStarted)
            except WhyserveError as error:
                self.on_error(error, None)
                raise
        raise Unavailable("Workers die as they start; see the log.", code="worker_crashed")

    async def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        for worker in self._workers:
            worker.kill()
        while self._workers:
            await asyncio.sleep(0.005)

    def _on_free(self, worker: WorkerProcess, call: Call | None) -> None:
        if call:
            self._dispatcher.charge(worker, call)
        if not worker.alive and worker in self._workers:
            self._workers.remove(worker)
            self.deaths += 1
            if not self._closed:
                self._in_background(self._spawn())
        self._dispatcher.dispatch()
        self._start_warm_ups()

    def _start_warm_ups(self) -> None:
        for worker in self._workers:
            if worker.running or worker in self._warming or self._closed:
                continue
            pending = self._warm_ups.keys() - worker.warmed - self._harmful_warm_ups
            # With one new model to load they take turns, so that the others stay free.
            if len(pending) > 1 or (pending and not self._warming):
                key = pending.pop()
                self._warming.add(worker)
                self._in_background(self._warm(worker, key, self._warm_ups[key]))

    async def _warm(self, worker: WorkerProcess, key: Hashable, call: Callable[[], None]) -> None:
        # In one piece, or a quick call would come in between and find the worker half ready.
        whole = Call(partial(run_uninterrupted, call), Ticket("warm-up"), _WARM_UP_SECONDS)
        try:
            with suppress(NotStarted, Displaced):
                async with asyncio.timeout(_WARM_UP_SECONDS):
                    if worker.alive:
                        await self._dispatcher.outcome(whole, worker)
                        worker.warmed.add(key)
        except (WhyserveError, TimeoutError) as error:
            self._harmful_warm_ups.add(key)
            if isinstance(error, WhyserveError):
                self.on_error(error, key)
            log.warning("Could not prepare %s: %s", key, getattr(error, "code", "timeout"))
        self._warming.discard(worker)
        self._start_warm_ups()

    async def _spawn(self) -> None:
        while True:
            try:
                worker = WorkerProcess(self._on_free, self._niceness)
                break
            except OSError as error:
                log.error("Could not start a worker: %s", error)
                await asyncio.sleep(_RESPAWN_SECONDS)
        await asyncio.get_running_loop().create_unix_connection(lambda: worker, sock=worker.socket)
        self._workers.append(worker)
        self._on_free(worker, None)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
