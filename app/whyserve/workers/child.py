"""A worker process: run the calls that come over the socket, and pause or stop them when told."""

import importlib
import logging
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

from whyserve.core import pacing
from whyserve.core.errors import Unavailable, WhyserveError
from whyserve.core.imports import importing
from whyserve.workers import wire

_LISTEN_SECONDS = 0.0003


class _Worker(pacing.Pacer):
    """A paused call keeps its thread, and another thread reads on. Only one is ever awake."""

    def __init__(self, channel: socket.socket, wants_slices: bool) -> None:
        self.wants_slices = wants_slices
        self._channel = channel
        self._incoming = select.poll()
        self._incoming.register(channel, select.POLLIN)
        self._listen_at = 0.0
        self._paused: dict[int, SimpleQueue[int]] = {}
        self._spare_threads: list[SimpleQueue[None]] = []
        self._thread = _ThreadState()

    def serve(self) -> None:
        try:
            while True:
                self._obey(*self._read())
        except BaseException as error:
            _log_place(error)
            os._exit(1)  # such as when a model calls sys.exit, which would end only this thread

    def _obey(self, kind: int, number: int, payload: bytes) -> None:
        if kind == wire.START:
            self._listen_at = time.perf_counter() + _LISTEN_SECONDS
            self._thread.interruptible = True
            outcome = _outcome(payload)
            _check_gpus()
            self._channel.sendall(wire.frame(wire.DONE, number, outcome))
        elif kind in (wire.RESUME, wire.DROP):
            self._spare_threads.append(needed := SimpleQueue[None]())
            self._paused.pop(number).put(kind)
            needed.get()

    def checkpoint(self) -> None:
        if (now := time.perf_counter()) < self._listen_at or not self._thread.interruptible:
            return
        if self._incoming.poll(0):
            kind, number, _ = self._read()
            if kind == wire.STOP or self._pause(number) == wire.DROP:
                self._thread.interruptible = False
                raise pacing.Cancelled
            self._thread.paused_seconds += time.perf_counter() - now
        self._listen_at = time.perf_counter() + _LISTEN_SECONDS

    def paused_seconds(self) -> float:
        return self._thread.paused_seconds

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        before, self._thread.interruptible = self._thread.interruptible, False
        self._channel.sendall(wire.frame(wire.LOADING, content=True))
        try:
            yield
        finally:
            self._thread.interruptible = before
            self._channel.sendall(wire.frame(wire.LOADING, content=not before))

    def _pause(self, number: int) -> int:
        order = self._paused[number] = SimpleQueue[int]()
        self._channel.sendall(wire.frame(wire.PAUSED, number))
        if self._spare_threads:
            self._spare_threads.pop().put(None)
        else:
            threading.Thread(target=self.serve, daemon=True).start()
        return order.get()

    def _read(self) -> tuple[int, int, bytes]:
        kind, number, size = wire.HEADER.unpack(self._receive(wire.HEADER.size))
        return kind, number, self._receive(size)

    def _receive(self, size: int) -> bytes:
        """Unbuffered, or a checkpoint's poll would miss what was read ahead."""
        received = b""
        while len(received) < size:
            if not (part := self._channel.recv(size - len(received), socket.MSG_WAITALL)):
                os._exit(0)
            received += part
        return received


class _ThreadState(threading.local):
    interruptible = False  # so it stays in the threads that a model starts
    paused_seconds = 0.0


def _outcome(payload: bytes) -> tuple[bool, Any]:
    try:
        with importing():
            call = pickle.loads(payload)
        return True, call()
    except pacing.Cancelled:
        return True, None
    except WhyserveError as error:
        return False, error
    except Exception as error:
        _log_place(error)
        detail = f"The worker failed with {type(error).__name__}. The server's log says where."
        return False, Unavailable(detail, code="worker_failed")


def _check_gpus() -> None:
    """After a failed kernel, every CUDA call raises. So this ends the process, to be replaced."""
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        for index in range(cuda.device_count()):
            if cuda.memory_reserved(index):  # don't open a GPU that the process doesn't use
                cuda.synchronize(index)


def _log_place(error: BaseException) -> None:
    """The message may quote a feature value."""
    place = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger(__name__).error("%s in a worker\n%s", type(error).__name__, place)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns only when the parent's end closes
    os._exit(0)


def main(descriptor: int, niceness: int, modules: list[str]) -> None:
    # The parent decides when work stops, so that it can drain on a signal to the whole group.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")  # libraries quote feature values in theirs
    os.nice(niceness)
    with importing():
        for module in modules:
            importlib.import_module(module)
    channel = socket.socket(fileno=descriptor)
    channel.setblocking(True)
    # No quick call waits for a process that runs in the background.
    pacing.install(worker := _Worker(channel, wants_slices=not niceness))
    worker.serve()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
