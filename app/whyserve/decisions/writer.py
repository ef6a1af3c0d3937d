"""Group commit: whatever arrives while one transaction is flushed goes into the next."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from whyserve.core.errors import Unavailable

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WAIT_SECONDS = 15
_MOST_ITEMS = 256


class _Abandoned(Exception):
    """Someone in the group has stopped waiting, so their item must not be committed."""


class GroupWriter(Generic[Item, Outcome]):
    def __init__(self, commit: Callable[[list[Item], Callable[[], None]], list[Outcome]]) -> None:
        """`commit` writes a group in one transaction, and gives each item's outcome.

        It calls its second argument as it makes progress, and last just before it commits.
        """
        self._commit = commit
        self._queue: SimpleQueue[tuple[Item, asyncio.Future[Outcome]] | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._progress_at = 0.0

    async def write(self, item: Item) -> Outcome:
        """A TimeoutError if the database is silent. A long write may take as long as it needs."""
        if self._thread is None:
            # A daemon, so that a frozen database can't keep the process from ending.
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()
        loop = asyncio.get_running_loop()
        done: asyncio.Future[Outcome] = loop.create_future()
        timer: asyncio.TimerHandle

        def watch() -> None:
            nonlocal timer
            if (left := self._progress_at + WAIT_SECONDS - time.monotonic()) > 0:
                timer = loop.call_later(left, watch)
            else:
                _settle(done, TimeoutError())

        timer = loop.call_later(WAIT_SECONDS, watch)
        self._queue.put((item, done))
        try:
            return await done
        finally:
            timer.cancel()

    def close(self) -> None:
        if self._thread:
            self._queue.put(None)

    def _work(self) -> None:
        while self._write_next():
            pass

    def _write_next(self) -> bool:
        """False once it is closed. No item outlives this call, since it may be large."""
        group = [self._queue.get()]
        with suppress(Empty):
            while len(group) < _MOST_ITEMS:
                group.append(self._queue.get_nowait())
        self._write([waiting for waiting in group if waiting])
        return all(group)

    def _write(self, group: list[tuple[Item, asyncio.Future[Outcome]]]) -> None:
        if not (group := [(item, done) for item, done in group if not done.done()]):
            return

        def progress() -> None:
            self._progress_at = time.monotonic()
            if any(done.done() for _, done in group):
                raise _Abandoned

        outcomes: Sequence[Outcome | Exception]
        try:
            outcomes = self._commit([item for item, _ in group], progress)
        except Exception as error:
            if len(group) > 1 and not isinstance(error, Unavailable):
                # It is one item's fault, which must not fail the others.
                self._write(group[: len(group) // 2])
                self._write(group[len(group) // 2 :])
                return
            outcomes = [error] * len(group)
        for (_, done), outcome in zip(group, outcomes, strict=True):
            with suppress(RuntimeError):  # its loop has closed
                done.get_loop().call_soon_threadsafe(_settle, done, outcome)


def _settle(done: asyncio.Future[Any], outcome: Any) -> None:
    if done.done():
        return
    if isinstance(outcome, Exception):
        done.set_exception(outcome)
    else:
        done.set_result(outcome)
