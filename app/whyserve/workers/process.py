"""The parent's handle on one worker process."""

from __future__ import annotations

import asyncio
import pickle
import time
from collections.abc import Callable, Hashable
from typing import Any

from whyserve.core.errors import Unavailable
from whyserve.workers import wire
from whyserve.workers.calls import Call
from whyserve.workers.spawning import spawn

# How long an abandoned call may go without a checkpoint. A new process would first have to load.
_STUCK_SECONDS = 2
_STUCK_LOADING_SECONDS = 60


class NotStarted(Exception):
    """The process was dead before it read the call, so another may safely take it."""


class Displaced(Exception):
    """Another call killed or blocked the process where this one was paused. It starts again."""


class WorkerProcess(asyncio.Protocol):
    """A fresh interpreter, never a fork: forking after threaded use hangs model libraries."""

    def __init__(
        self, on_free: Callable[[WorkerProcess, Call | None], None], niceness: int
    ) -> None:
        self._on_free = on_free  # when its call ends or pauses, and when the process dies
        self._process, self.socket = spawn(niceness)
        self.alive = True
        self.warmed: set[Hashable] = set()
        self.running: Call | None = None
        self.held: list[Call] = []  # paused here, or bound to start here
        self.charged_until = 0.0
        self._asked: int | None = None
        self._asked_at = 0.0
        self._loading = False
        self._received = bytearray()

    def run(self, call: Call) -> None:
        """Start the call, or go on with it. One that is paused and abandoned only unwinds."""
        if call.started:
            message = wire.frame(wire.DROP if call.abandoned else wire.RESUME, call.number)
        else:
            message = wire.frame(wire.START, call.number, call.function)
        self._transport.write(message)
        if call in self.held:
            self.held.remove(call)
        self.running, call.started, self.charged_until = call, True, time.monotonic()
        call.ticket.count(running=1)

    def ask_to_pause(self) -> None:
        if self._asked is None:
            self._ask(wire.PAUSE)

    def stop(self) -> None:
        """End the call at its next checkpoint. Asked again, kill a process that reaches none."""
        if self._asked != wire.STOP:
            self._ask(wire.STOP)
        elif self.deaf_for() > (_STUCK_LOADING_SECONDS if self._loading else _STUCK_SECONDS):
            self.kill()

    def deaf_for(self) -> float:
        """Seconds since it was asked to pause or stop."""
        return 0.0 if self._asked is None else time.monotonic() - self._asked_at

    def kill(self) -> None:
        """Only SIGKILL ends a call that is stuck in native code."""
        self._process.kill()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= wire.HEADER.size:
            kind, _, size = wire.HEADER.unpack_from(self._received)
            if len(self._received) < (end := wire.HEADER.size + size):
                return
            received, self._received = self._received, self._received[end:]
            content: Any = size and pickle.loads(memoryview(received)[wire.HEADER.size : end])
            if kind == wire.LOADING:
                self._loading, self._asked_at = content, time.monotonic()
            elif kind == wire.DONE:
                self._finish(*content)
            elif self.running:
                self.held.append(self.running)
                self._free()

    def connection_lost(self, exc: Exception | None) -> None:
        self.alive = False
        self.kill()
        self._process.communicate()
        crashed = Unavailable(
            f"The model crashed its worker (exit status {self._process.returncode}), "
            "which has been replaced.",
            code="worker_crashed",
        )
        self.displace()
        # A socket is reset, not closed, when its peer dies with data unread.
        unread = isinstance(exc, ConnectionError) and self._asked is None
        self._finish(False, NotStarted() if unread else crashed)

    def displace(self) -> None:
        for call in self.held:
            if not call.abandoned:
                call.reply.set_exception(Displaced())

    def _ask(self, kind: int) -> None:
        assert self.running
        self._asked, self._asked_at = kind, time.monotonic()
        self._transport.write(wire.frame(kind, self.running.number))

    def _finish(self, succeeded: bool, value: Any) -> None:
        if (call := self.running) and not call.abandoned:
            call.reply.set_result(value) if succeeded else call.reply.set_exception(value)
        self._free()

    def _free(self) -> None:
        call, self.running, self._asked = self.running, None, None
        if call:
            call.ticket.count(running=-1)
        self._on_free(self, call)
