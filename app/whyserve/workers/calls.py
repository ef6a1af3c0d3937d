"""A call to the pool, and the order in which calls get a worker."""

from __future__ import annotations

import asyncio
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from whyserve.workers.tickets import Ticket

QUICK_SECONDS = 0.005
TURN_SECONDS = 0.05

_LONGEST_WAIT_SECONDS = 1  # for a turn, behind cheaper calls of the same key
_HEAD_START_SECONDS = 0.25  # of a key's quick calls. Past it they take turns with long ones
_MOST_CREDIT_SECONDS = 0.5  # that a key saves up while it can't use its share
# Each paused call holds its memory. So many of one size may be under way in a worker.
_LONG_CALLS_HELD = 4
_QUICK_CALLS_HELD = 8

_numbers = itertools.count()

Flow = tuple[str, bool]  # a key, and whether these are its quick calls


def flow_of(ticket: Ticket, seconds: float) -> Flow:
    return ticket.owner, seconds <= QUICK_SECONDS


class Call:
    def __init__(self, function: Callable[[], Any], ticket: Ticket, seconds: float) -> None:
        self.function = function
        self.ticket = ticket
        self.number = next(_numbers)
        self.reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self.flow = flow_of(ticket, seconds)
        self.quick = self.flow[1]  # until it outlasts a turn
        self.started = False
        self._size = None if self.quick else min(math.ceil(math.log10(seconds)), 2)
        self._seconds = seconds
        self._line_up()

    @property
    def abandoned(self) -> bool:
        return self.reply.done()

    def ran(self, seconds: float) -> None:
        self._turn_left -= seconds
        if self._turn_left <= 0:
            self.quick = False
            self._seconds = max(self._seconds, TURN_SECONDS)
            self._line_up()

    def fits_beside(self, held: Iterable[Call]) -> bool:
        """A key's long calls of one size run in order, so that the first is done soonest."""
        alike = [call.flow for call in held if call._size == self._size]
        if self.quick:
            return len(alike) < _QUICK_CALLS_HELD
        return len(alike) < _LONG_CALLS_HELD and self.flow not in alike

    def _line_up(self) -> None:
        self.due = time.monotonic() + min(self._seconds, _LONGEST_WAIT_SECONDS)
        self._turn_left = TURN_SECONDS


class Shares:
    """The key that has had least goes first. Among its calls, the one that is due first."""

    def __init__(self) -> None:
        self._calls: Counter[Flow] = Counter()
        self._used: dict[Flow, float] = {}

    def join(self, call: Call) -> None:
        self._calls[call.flow] += 1
        self._used.setdefault(call.flow, min(self._used.values(), default=0.0))

    def leave(self, call: Call) -> None:
        self._calls[call.flow] -= 1
        if not self._calls[call.flow]:
            del self._calls[call.flow], self._used[call.flow]

    def charge(self, call: Call, seconds: float) -> None:
        call.ran(seconds)
        if call.flow in self._used:
            self._used[call.flow] += seconds
            least = self._used[call.flow] - _MOST_CREDIT_SECONDS
            self._used = {flow: max(used, least) for flow, used in self._used.items()}

    def rank(self, call: Call) -> tuple[float, float]:
        return self._used[call.flow] - _HEAD_START_SECONDS * call.quick, call.due
