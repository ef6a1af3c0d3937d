"""Group commit: whatever arrives while one transaction is flushed goes into the next."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WAIT_SECONDS = 15
_MOST_ITEMS = 2_000  # in a group, past its first batch


class GroupWriter(Generic[Item, Outcome]):
    def __init__(self, commit: Callable[[list[Sequence[Item]]], list[Outcome]]) -> None:
        self._commit = commit
        self._queue: SimpleQueue[tuple[Sequence[Item], asyncio.Future[Outcome]] | None]
        self._queue = SimpleQueue()
        self._thread: threading.Thread | None = None

    async def write(self, items: Sequence[Item]) -> Outcome:
        if self._thread is None:
            # A daemon, so that a frozen database can't keep the process from ending.
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()
        done: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._queue.put((items, done))
        async with asyncio.timeout(WAIT_SECONDS):
            return await done

    def close(self) -> None:
        if self._thread:
            self._queue.put(None)

    def _work(self) -> None:
        while (first := self._queue.get()) is not None:
            group, count = [first], 0
            with suppress(Empty):
                while count < _MOST_ITEMS:
                    if (waiting := self._queue.get_nowait()) is None:
                        self._queue.put(None)
                        break
                    group.append(waiting)
                    count += len(waiting[0])
            if group := [(items, done) for items, done in group if not done.cancelled()]:
                self._write(group)

    def _write(self, group: list[tuple[Sequence[Item], asyncio.Future[Outcome]]]) -> None:
        outcomes: Sequence[Outcome | Exception]
        try:
            outcomes = self._commit([items for items, _ in group])
        except Exception as error:
            outcomes = [error] * len(group)
        for (_, done), outcome in zip(group, outcomes, strict=True):
            with suppress(RuntimeError):  # its loop has closed
                done.get_loop().call_soon_threadsafe(_settle, done, outcome)


def _settle(done: asyncio.Future[Any], outcome: Any) -> None:
    if done.cancelled():
        return
    if isinstance(outcome, Exception):
        done.set_exception(outcome)
    else:
        done.set_result(outcome)
