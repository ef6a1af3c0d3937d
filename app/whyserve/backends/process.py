"""The parent's handle on one worker process."""

from __future__ import annotations

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Hashable
from typing import Any

from whyserve.backends.child import LENGTH, frame
from whyserve.core.errors import Unavailable

# One thread each, so that processes don't fight over cores.
_THREAD_CAPS = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class NotStarted(Exception):
    """The process was dead before it read the call, so another may safely take it."""


class WorkerProcess(asyncio.Protocol):
    """A fresh interpreter, never a fork: forking after threaded use hangs model libraries."""

    def __init__(self, on_reply: Callable[[WorkerProcess], None], niceness: int) -> None:
        self._on_reply = on_reply  # also called when the process dies
        self.socket, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", "whyserve.backends.child"]
        with theirs:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(niceness)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.PIPE,
                stdout=sys.__stderr__,
                env=os.environ | _THREAD_CAPS,
            )
        self.alive = True
        self.warmed: set[Hashable] = set()
        self.reply: asyncio.Future[Any] | None = None
        self._received = bytearray()

    def send(self, call: Callable[[], Any]) -> asyncio.Future[Any]:
        message = frame(call)
        self.reply = asyncio.get_running_loop().create_future()
        self._transport.write(message)
        return self.reply

    def kill(self) -> None:
        """Only SIGKILL ends a call that is stuck in native code."""
        self._process.kill()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        size = len(self._received) - LENGTH.size
        if size >= 0 and size >= LENGTH.unpack_from(self._received)[0]:
            received, self._received = self._received, bytearray()
            self._finish(*pickle.loads(memoryview(received)[LENGTH.size :]))

    def connection_lost(self, exc: Exception | None) -> None:
        self.alive = False
        self.kill()
        self._process.communicate()
        crashed = Unavailable(
            f"The model crashed its worker (exit status {self._process.returncode}), "
            "which has been replaced.",
            code="worker_crashed",
        )
        # A socket is reset, not closed, when its peer dies with data unread.
        self._finish(False, NotStarted() if isinstance(exc, ConnectionError) else crashed)

    def _finish(self, succeeded: bool, value: Any) -> None:
        reply, self.reply = self.reply, None
        if reply and not reply.done():
            reply.set_result(value) if succeeded else reply.set_exception(value)
        self._on_reply(self)
