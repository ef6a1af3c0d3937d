"""Who holds which chunk of one job. Every change is made inside a store's transaction."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from whyserve.core.errors import Unavailable, WhyserveError
from whyserve.core.problems import problem_of

MAX_FAILURES = 3  # of the model, on one chunk
MAX_LOSSES = 8  # of the worker that held one chunk


class Lease(BaseModel):
    until: float  # when to send the chunk again
    holder: str | None = None  # None while it waits for a worker
    failures: int = 0
    losses: int = 0


class Schedule(BaseModel):
    chunks: int
    last_waits: bool = False  # until all the others are done
    next_chunk: int = 0  # those before it are done, or have a lease
    leases: dict[int, Lease] = {}
    error: dict[str, Any] | None = None

    @property
    def is_over(self) -> bool:
        return self.error is not None or (self.next_chunk == self.chunks and not self.leases)

    def chunks_to_send(self, window: int, now: float, lease_seconds: float) -> list[int]:
        """Those whose lease ran out, and new ones until `window` chunks are out."""
        due = [chunk for chunk, lease in self.leases.items() if lease.until <= now]
        for chunk in due:
            self._take_back(self.leases[chunk])
        while len(self.leases) < window and self.next_chunk < self.chunks:
            if self.last_waits and self.leases and self.next_chunk == self.chunks - 1:
                break
            self.leases[self.next_chunk] = Lease(until=now)
            due.append(self.next_chunk)
            self.next_chunk += 1
        for chunk in due:
            self.leases[chunk].until = now + lease_seconds
        return [] if self.error else due

    def claim(self, chunk: int, holder: str, until: float) -> Lease | None:
        """Take a chunk, or keep it. None if it is done, or another worker's."""
        lease = self.leases.get(chunk)
        if self.error or lease is None or lease.holder not in (None, holder):
            return None
        lease.holder, lease.until = holder, until
        return lease

    def complete(self, chunk: int) -> None:
        self.leases.pop(chunk, None)

    def give_back(self, chunk: int, holder: str, until: float) -> Lease | None:
        if lease := self.claim(chunk, holder, until):
            lease.holder = None
        return lease

    def fail(self, chunk: int, holder: str, error: WhyserveError, now: float) -> None:
        """A failure that another try may not have."""
        if lease := self.give_back(chunk, holder, now):
            lease.until += lease.failures
            lease.failures += 1
            if lease.failures == MAX_FAILURES:
                detail = f"{error.detail} The job gave up after {MAX_FAILURES} tries."
                self.abort(type(error)(detail, code=error.code, errors=error.errors))

    def abort(self, error: WhyserveError) -> None:
        self.error = self.error or problem_of(error)

    def _take_back(self, lease: Lease) -> None:
        if lease.holder is None:
            return
        lease.holder = None
        lease.losses += 1
        if lease.losses == MAX_LOSSES:
            detail = (
                f"Workers died {MAX_LOSSES} times on the same rows, so the job gave up. "
                "Check that they have enough memory for this model."
            )
            self.abort(Unavailable(detail, code="worker_lost"))
