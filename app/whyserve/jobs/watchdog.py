"""Count a worker only while it takes chunks, and mend it when it stops.

A worker is Celery's consumer and its slots, the processes that each run one chunk at a time.
Either can stop alone, so the slots report to the consumer, and it reports them to Redis.
"""

from __future__ import annotations

import logging
import math
import os
import signal
import struct
import time
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any

from celery import bootsteps
from celery.worker import state

from whyserve.core.errors import Unavailable
from whyserve.jobs.redis_store import RedisStore

log = logging.getLogger(__name__)

PULSE_SECONDS = 1

# These count checks, and not seconds, so that a worker that was paused whole wakes up unharmed.
_CHECKS_UNTIL_RECONNECT = 4
_CHECKS_UNTIL_KILL = 15

_PULSE = struct.Struct("i?")


class Pulses:
    """A pipe from the slots to the consumer. Make it before they are forked."""

    def __init__(self) -> None:
        self._out, self._in = os.pipe()
        for end in (self._out, self._in):
            os.set_blocking(end, False)

    def send(self, busy: bool) -> None:
        with suppress(BlockingIOError):
            os.write(self._in, _PULSE.pack(os.getpid(), busy))

    def received(self) -> dict[int, bool]:
        """Whether each slot that has reported since the last call is busy, by process id."""
        try:
            return dict(_PULSE.iter_unpack(os.read(self._out, _PULSE.size * 2**14)))
        except BlockingIOError:
            return {}


class Watchdog:
    def __init__(self, store: RedisStore, pulses: Pulses) -> None:
        self._store, self._pulses = store, pulses
        self._name = uuid.uuid4().hex
        self._silent_checks: Counter[int] = Counter()
        self._stalled_checks = self._started = 0
        self._counted_at = -math.inf

    def is_counted(self) -> bool:
        """Whether it has lately told Redis that it takes chunks."""
        return time.monotonic() - self._counted_at < _CHECKS_UNTIL_RECONNECT * PULSE_SECONDS

    def step(self) -> type:
        """For `app.steps["consumer"]`. It runs in the consumer's loop, while that is connected."""
        check = self._check

        class Watch(bootsteps.StartStopStep):
            requires = ("celery.worker.consumer.tasks:Tasks",)
            _entry: Any = None

            def start(self, consumer: Any) -> None:
                self._entry = consumer.timer.call_repeatedly(PULSE_SECONDS, check, (consumer,))
                check(consumer)

            def stop(self, consumer: Any) -> None:
                if self._entry:
                    self._entry.cancel()

            shutdown = stop

        return Watch

    def _check(self, consumer: Any) -> None:
        busy = self._pulses.received()
        self._replace_silent(set(consumer.pool.info["processes"]) - busy.keys())
        started, self._started = self._started, state.all_total_count[0]
        if started == self._started and not all(busy.values()) and self._work_waits(consumer):
            self._stalled_checks += 1
        elif busy:
            self._stalled_checks = 0
            with suppress(Unavailable):
                self._store.announce([f"{self._name}:{pid}" for pid in busy])
                self._counted_at = time.monotonic()
        if self._stalled_checks == _CHECKS_UNTIL_RECONNECT:
            self._stalled_checks = 0
            # Celery answers this by making a new consumer on a new connection.
            raise ConnectionError("Chunks are waiting, and this worker isn't taking them")

    def _work_waits(self, consumer: Any) -> bool:
        queue = consumer.task_consumer.channel.queue_declare(self._store.namespace)
        prefetched = len(state.reserved_requests) - len(state.active_requests)
        return bool(queue.message_count) or prefetched > 0

    def _replace_silent(self, silent: set[int]) -> None:
        self._silent_checks = Counter({pid: self._silent_checks[pid] + 1 for pid in silent})
        for pid, checks in self._silent_checks.items():
            if checks == _CHECKS_UNTIL_KILL:
                log.warning("Process %d of this worker is frozen, and will be replaced", pid)
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
