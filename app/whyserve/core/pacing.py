"""Checkpoints, at which long work gives way to other work, or stops because nobody waits for it.

They do nothing unless this process is a worker of the pool.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

_SLICE_SECONDS = 0.001
_SLICE_OVER_OVERHEAD = 10
_FEWEST_ROWS = 64


class Cancelled(BaseException):
    """Nobody waits for this work any more. `except Exception` lets it pass."""


class Pacer:
    """Never interrupts. A worker process installs its own."""

    wants_slices = False

    def checkpoint(self) -> None:
        pass

    def paused_seconds(self) -> float:
        return 0.0

    def uninterrupted(self) -> AbstractContextManager[None]:
        return nullcontext()


_pacer = Pacer()


def install(pacer: Pacer) -> None:
    global _pacer
    _pacer = pacer


def checkpoint() -> None:
    """Call this every few milliseconds of a long loop. `batches` and `Model.score` do.

    Other work may use the same model before it returns, and it may raise `Cancelled`. So hold no
    lock across it, and leave nothing shared half changed.
    """
    _pacer.checkpoint()


def clock() -> float:
    """Seconds, on a clock that stands still while this work gives way."""
    return time.perf_counter() - _pacer.paused_seconds()


def uninterrupted() -> AbstractContextManager[None]:
    """For work that later requests need too, such as loading a model. It is left to finish."""
    return _pacer.uninterrupted()


def run_uninterrupted(call: Callable[[], None]) -> None:
    with uninterrupted():
        call()


class Slicer:
    """Cuts a model's batches into calls that are short, but long beside a call's own overhead.

    The cuts follow the clock, so a row's score must not depend on its batch, even by rounding.
    """

    def __init__(self) -> None:
        self._rows = _FEWEST_ROWS
        self._overhead = math.inf

    def cut(self, batch: slice) -> Iterator[slice]:
        if not _pacer.wants_slices:
            yield batch
            return
        start = batch.start
        while start < batch.stop:
            rows, began = self._rows, time.perf_counter()
            yield slice(start, min(start + rows, batch.stop))
            seconds = time.perf_counter() - began
            self._overhead = min(self._overhead, seconds)
            if (start := start + rows) < batch.stop:
                wanted = max(_SLICE_SECONDS, _SLICE_OVER_OVERHEAD * self._overhead)
                self._rows = max(_FEWEST_ROWS, int(rows * min(wanted / seconds, 4)))
                checkpoint()
