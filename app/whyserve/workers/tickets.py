"""Whose work this is, and how long it should take. Both travel in the task's context."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_UNKNOWN_SECONDS = 0.25


class Ticket:
    """One request's claim on the workers, and how long it has waited for them."""

    def __init__(self, owner: str = "", private_cache: bool = False) -> None:
        self.owner = owner
        self.private_cache = private_cache
        self._calls = self._running = 0
        self._waited = self._since = 0.0

    @property
    def waited(self) -> float:
        """Seconds in which it had work to do, and none of it had a worker."""
        is_waiting = self._calls and not self._running
        return self._waited + (time.monotonic() - self._since if is_waiting else 0)

    def count(self, calls: int = 0, running: int = 0) -> None:
        self._waited, self._since = self.waited, time.monotonic()
        self._calls += calls
        self._running += running


_ticket: ContextVar[Ticket] = ContextVar("ticket")
_seconds = ContextVar("seconds", default=_UNKNOWN_SECONDS)


def issue_ticket(owner: str, private_cache: bool) -> Ticket:
    """It holds for the rest of this task, and for the tasks that this one starts."""
    _ticket.set(ticket := Ticket(owner, private_cache))
    return ticket


def current_ticket() -> Ticket:
    return _ticket.get(None) or Ticket()


@contextmanager
def expecting(seconds: float) -> Iterator[None]:
    """The calls made in this block should take so long, all together."""
    token = _seconds.set(seconds)
    try:
        yield
    finally:
        _seconds.reset(token)


def expected_seconds() -> float:
    return _seconds.get()
