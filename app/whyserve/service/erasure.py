"""Erase a subject, or what has expired, from the decision log and the jobs.

An erasure is first written to the log, so any replica can finish it. Every step may be repeated,
and may run in several replicas at once.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from whyserve.core.errors import WhyserveError
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Erasure
from whyserve.service.recording import Origin
from whyserve.storage import Storage

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 5
_EXPIRY_SECONDS = 600
_SCRUB_TRIES = 10  # to outlast a short read, but not a backup
_PAUSE_SECONDS = 0.01  # between transactions, so that recording gets its turn


class JobRows(NamedTuple):
    """The rows of one job that are about one subject."""

    job_id: str
    owner: str
    instances: list[int]
    recorded: bool
    digests: set[bytes]  # of their values, where the job still has those


class Jobs(Protocol):
    """The jobs' side of an erasure. `before` is in seconds since 1970."""

    def rows_of(self, subject: str, before: float) -> list[JobRows]: ...

    def erase(
        self, subject: str, rows: list[JobRows], digests: set[bytes], before: float
    ) -> list[str]: ...

    def expire(self, before: float) -> None: ...


class Erased(NamedTuple):
    records: int
    is_scrubbed: bool  # if not, nothing can be read, but the database's files still hold bytes


class Eraser:
    """All but `keep_up` block, so call them through `Storage.call`."""

    def __init__(self, decisions: DecisionLog, jobs: Jobs, retention_s: float | None) -> None:
        self._log, self._jobs, self._retention_s = decisions, jobs, retention_s

    def erase(self, subject: str) -> Erased:
        if not self._log.is_in_use:
            before = time.time()
            rows = self._jobs.rows_of(subject, before)
            self._jobs.erase(subject, rows, _digests_in(rows), before)
            return Erased(0, is_scrubbed=True)
        deleted = self._log.begin_erasure(subject)
        # An earlier one that was interrupted alone knows the rows that it deleted.
        own = [each for each in self._log.pending_erasures() if each.subject == subject]
        deleted += sum(map(self._finish, own))
        for _ in range(_SCRUB_TRIES):
            if self._log.scrub():
                return Erased(deleted, is_scrubbed=True)
            time.sleep(_PAUSE_SECONDS)
        log.warning("A long read, or a role that can't vacuum, keeps erased bytes in the log")
        return Erased(deleted, is_scrubbed=False)

    def finish_pending(self) -> None:
        if not self._log.is_in_use:
            return
        failure = None
        for erasure in self._log.pending_erasures():
            try:
                self._finish(erasure)
            except WhyserveError as error:  # it must not hold up the others
                failure = error
        self._log.scrub()
        if failure:
            raise failure

    def expire(self, before: float) -> None:
        if self._log.is_in_use:
            while self._log.expire(int(before * 1e6)):
                time.sleep(_PAUSE_SECONDS)
            self._log.scrub()
        self._jobs.expire(before)

    async def keep_up(self) -> None:
        """Finish what any replica left undone, and expire old records, until it is cancelled."""
        async with asyncio.TaskGroup() as chores:
            chores.create_task(_repeat(self.finish_pending, _UPKEEP_SECONDS))
            if kept := self._retention_s:

                def expire() -> None:
                    self.expire(max(0, time.time() - kept))

                chores.create_task(_repeat(expire, min(kept / 2, _EXPIRY_SECONDS)))

    def _finish(self, erasure: Erasure) -> int:
        """Records go before the jobs' rows, since only those rows say which records to bar."""
        before = erasure.created_at / 1e6
        rows = self._jobs.rows_of(erasure.subject, before)
        by_job = {
            job.job_id: [*map(Origin(job.owner, job_id=job.job_id).record_id, job.instances)]
            for job in rows
            if job.recorded
        }
        deleted, digests = self._log.erase_records(erasure, by_job, _digests_in(rows))
        self._log.end_erasure(erasure, self._jobs.erase(erasure.subject, rows, digests, before))
        return deleted


def _digests_in(rows: list[JobRows]) -> set[bytes]:
    return {digest for job in rows for digest in job.digests}


async def _repeat(chore: Callable[[], None], seconds: float) -> None:
    trouble = None
    while True:
        try:
            await Storage.call(chore)
            trouble = None
        except Exception as error:
            cause = error.code if isinstance(error, WhyserveError) else type(error).__name__
            if cause != trouble:
                log.warning("Erasure is held up: %s", cause)
            trouble = cause
        await asyncio.sleep(seconds)
