"""Move jobs forward. Any number of servers and workers may do so at once."""

from __future__ import annotations

import logging
import math
import re
import time
from contextlib import suppress
from typing import Protocol

from whyserve.config.settings import Settings
from whyserve.core.errors import TimedOut, Unavailable, WhyserveError
from whyserve.jobs.folder import JobFolder
from whyserve.jobs.record import Ending
from whyserve.jobs.schedule import Schedule
from whyserve.jobs.stores import Store
from whyserve.storage import StoreDown, open_storage
from whyserve.storage.files import keep_others_out

log = logging.getLogger(__name__)

JOB_ID = re.compile(r"[0-9a-f]{32}")

_UPLOAD_SECONDS = 600  # after which a job that is half in an object store counts as abandoned


class Engine(Protocol):
    def capacity(self) -> int:
        """How many chunks can run at once."""

    def send(self, job_id: str, chunk: int) -> None:
        """Ask for a chunk to be run. The message may be lost."""


def jobs_location(settings: Settings) -> str:
    return f"{open_storage(settings.registry).location}/.jobs"


class Scheduler:
    """Its calls block, so make them in a thread."""

    def __init__(self, settings: Settings, store: Store, engine: Engine) -> None:
        self.settings = settings
        self.store = store
        self.engine = engine
        self._storage = open_storage(jobs_location(settings))
        if not self._storage.is_remote:
            keep_others_out(self._storage.home)  # earlier releases left it open
        self._ended_at: dict[str, float] = {}

    def folder(self, job_id: str) -> JobFolder:
        return JobFolder(self._storage, job_id)

    def advance(self, job_id: str, window: int | None = None) -> None:
        """Send the chunks that are due, or end the job."""
        folder = self.folder(job_id)
        if not folder.exists() or folder.ended_at():
            return self.store.remove(job_id)
        window = self.window() if window is None else window
        fatal = _reason_to_stop(folder)
        if not (fatal or folder.job.is_current):  # a server's next sweep upgrades it
            return None

        def step(schedule: Schedule, now: float) -> tuple[Schedule, list[int]]:
            if fatal and not schedule.is_over:
                schedule.abort(fatal)
            if not window:  # with no worker, messages would only pile up
                return schedule, []
            return schedule, schedule.chunks_to_send(window, now, self.settings.job_lease_s)

        if stepped := self.store.update(job_id, step):
            schedule, due = stepped
            for chunk in due:
                self.engine.send(job_id, chunk)
            if schedule.is_over:
                self._end(folder, schedule)
        return None

    def window(self) -> int:
        """How many chunks each job may have out. Few, so that a new job's come up soon."""
        capacity = self.engine.capacity()
        return capacity and math.ceil((capacity + 1) / max(1, len(self.store.ids())))

    def advance_all(self) -> int:
        """Returns how many jobs were unfinished."""
        job_ids = self.store.ids()
        window = self.window() if job_ids else 0
        for job_id in job_ids:
            self.advance(job_id, window)
        return len(job_ids)

    def unfinished(self) -> list[JobFolder]:
        folders = (self.folder(name) for name in self.present() if name not in self._ended_at)
        return [folder for folder in folders if not (folder.ended_at() or _reason_to_stop(folder))]

    def sweep(self) -> None:
        """Delete jobs past their retention, and give a schedule to any that has lost its own."""
        present = self.present()
        scheduled = set(self.store.ids()) if present else set()
        known, self._ended_at = self._ended_at, {}
        oldest_kept = max(0, time.time() - self.settings.job_retention_s)  # 0 is for not ended
        for folder in map(self.folder, present):
            if (ended_at := known.get(folder.id, 0)) <= oldest_kept:
                ended_at = folder.ended_at() or 0
            if ended_at > oldest_kept:
                if folder.id not in known:
                    _discard_leftovers(folder)
                self._ended_at[folder.id] = ended_at
            elif ended_at or not folder.exists():
                if ended_at or self._storage.claimed_at(folder.id) < time.time() - _UPLOAD_SECONDS:
                    with suppress(OSError):
                        folder.delete()
            elif folder.id not in scheduled:
                with suppress(WhyserveError):  # a damaged job says so when it is asked for
                    self.store.add(folder.id, folder.job.schedule())

    def present(self) -> list[str]:
        return [name for name in self._storage.list() if JOB_ID.fullmatch(name)]

    def _end(self, folder: JobFolder, schedule: Schedule) -> None:
        try:
            try:
                ending = _ending(folder, schedule)
            except StoreDown:
                raise
            except WhyserveError as error:
                schedule.abort(error)
                ending = Ending(status="failed", done=0, error=schedule.error)
            if schedule.error:
                folder.discard(results=True)  # which also makes room on a full disk
            folder.end(ending)
        except OSError as error:
            detail = f"The job's result can't be stored: {error.strerror}."
            failure = Unavailable(detail, code="storage_failed")
            self.store.update(folder.id, lambda stored, _: stored.abort(failure))
            return
        self.store.remove(folder.id)
        log.info("Job %s %s", folder.id, ending.status)


def _discard_leftovers(folder: JobFolder) -> None:
    """The process that ended a job may have died before it deleted the rows."""
    with suppress(WhyserveError):
        if ending := folder.ending():
            folder.discard(results=ending.status != "succeeded")


def _reason_to_stop(folder: JobFolder) -> WhyserveError | None:
    try:
        job = folder.job
    except StoreDown:
        raise
    except WhyserveError as error:
        return error
    if job.timeout_s and time.time() > job.created_at + job.timeout_s:
        return TimedOut(
            f"The job took more than its timeout_s of {job.timeout_s:g} s, and was stopped. "
            "Finished rows stay cached."
        )
    return None


def _ending(folder: JobFolder, schedule: Schedule) -> Ending:
    if schedule.error:
        return Ending(status="failed", done=folder.rows_done(), error=schedule.error)
    if not (erasures := folder.erasures()).deleted:
        folder.totals(erasures)  # now, so that the first page needn't wait for them
    return Ending(status="succeeded", done=folder.job.rows)
