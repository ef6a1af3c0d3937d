"""What a server does with jobs: accept them, answer for them, and keep them moving."""

from __future__ import annotations

import asyncio
import itertools
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from whyserve.cache.memory import Cache
from whyserve.config.settings import Settings
from whyserve.core.arrays import digest
from whyserve.core.errors import Conflict, NotFound, Unavailable, WhyserveError
from whyserve.core.problems import problem_of
from whyserve.jobs import erasure
from whyserve.jobs.chunk_runner import ChunkRunner
from whyserve.jobs.downloads import Downloads
from whyserve.jobs.folder import DAMAGE, JobFolder
from whyserve.jobs.intake import JobSubmission, write_job
from whyserve.jobs.local import LocalEngine
from whyserve.jobs.record import Ending, JobRecord
from whyserve.jobs.scheduler import JOB_ID, Scheduler, jobs_location
from whyserve.jobs.stores import SqliteStore
from whyserve.jobs.upgrading import upgrade
from whyserve.service.erasure import JobRows
from whyserve.service.recording import settle_record
from whyserve.service.service import Service
from whyserve.storage import Storage, StoreDown, open_storage
from whyserve.storage.files import storing
from whyserve.telemetry import metrics

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_TICKS_PER_SWEEP = 6
_INTAKES_AT_ONCE = 2


class JobService:
    def __init__(self, settings: Settings, service: Service, cache: Cache) -> None:
        self._settings = settings
        self._service = service
        self._cache = cache
        self._scheduler = _scheduler_for(settings)
        self._owners: dict[str, tuple[str, str]] = {}  # by job: its place, and its owner
        self.downloads = Downloads(settings.workers)
        self._intakes = asyncio.Semaphore(_INTAKES_AT_ONCE)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        scheduler = self._scheduler
        async with AsyncExitStack() as stack:
            if isinstance(engine := scheduler.engine, LocalEngine):
                await stack.enter_async_context(
                    engine.running(
                        lambda: ChunkRunner(
                            scheduler, self._service.registry, self._cache, self._service.log
                        )
                    )
                )
            stack.callback(asyncio.create_task(self._keep_moving()).cancel)
            yield

    async def accept(self, submission: JobSubmission) -> JobFolder:
        key = submission.idempotency_key
        folder = await Storage.call(self._folder_for, submission)
        submission_digest = await asyncio.to_thread(submission.digest) if key else ""
        if not await Storage.call(folder.exists):
            submission.check(self._settings)
            await self._service.fetch(request := submission.request)
            plan = self._service.plan(request)
            settle_record(plan, request, self._settings.record and not request.source)
            log_id = await asyncio.to_thread(self._service.log.identity) if request.record else None
            await Storage.call(self._check_room)
            async with self._intakes:
                with storing("The job"), self._service.registry.staging() as staging:
                    job = await write_job(
                        staging / "job", plan, submission, submission_digest, log_id, self._settings
                    )
                    await Storage.call(self._record, staging / "job", job, folder)
        if await Storage.call(lambda: folder.job.digest) != submission_digest:
            raise Conflict(
                "This Idempotency-Key was used for a different job. Send a new key.",
                code="idempotency_key_reused",
            )
        return folder

    def find(self, job_id: str, owners: Collection[str] | None) -> JobFolder:
        """`owners` is None for an admin. Another's job looks the same as none."""
        if JOB_ID.fullmatch(job_id):
            folder = self._scheduler.folder(job_id)
            if folder.exists() and (owners is None or folder.job.owner in owners):
                return folder
        days = self._settings.job_retention_s / 86_400
        raise NotFound(
            f"This key has no such job. A job is kept for {days:.3g} days after it ends.",
            code="job_not_found",
        )

    def newest(
        self, owners: Collection[str] | None, before: str | None, limit: int
    ) -> list[JobFolder]:
        """`before` is a `place` from an earlier page. A damaged job is left out."""
        known, self._owners = self._owners, {}
        for job_id in self._scheduler.present():
            with suppress(WhyserveError):
                folder = self._scheduler.folder(job_id)
                self._owners[job_id] = known.get(job_id) or (place(folder), folder.job.owner)
        places = sorted(at for at, own in self._owners.values() if owners is None or own in owners)
        older = [at for at in reversed(places) if before is None or at < before]
        return [self._scheduler.folder(at.partition("-")[2]) for at in older[:limit]]

    def rows_of(self, subject: str, before: float) -> list[JobRows]:
        """A subject's rows in the jobs that were accepted before a time, finished or not."""
        found: list[JobRows] = []
        self._upgrade_unfinished()
        self._each_job(before, lambda folder: found.append(erasure.rows_of(folder, subject)))
        return [rows for rows in found if rows.instances]

    def erase(
        self, subject: str, rows: list[JobRows], digests: set[bytes], before: float
    ) -> list[str]:
        """Take those rows out of their jobs, and the subject out of jobs' own backgrounds.

        `digests` are of the subject's rows, by which one with no id is recognised. Gives the
        jobs whose backgrounds have lost a row.
        """
        places, changed = {some.job_id: set(some.instances) for some in rows}, []

        def erase(folder: JobFolder) -> None:
            steps = erasure.erase_background, erasure.erase_rivals
            if any(step(folder, subject, digests) for step in steps):
                changed.append(folder.id)
            if folder.id in places:
                erasure.erase_rows(folder, places[folder.id])
            with folder.reading():
                erasure.drop_unattributed_quotes(folder)

        self._each_job(before, erase)
        return changed

    def expire(self, before: float) -> None:
        """Erase the rows that were explained before a time, in jobs with ids or records."""
        self._each_job(before, lambda folder: erasure.expire(folder, before))

    def status(self, folder: JobFolder) -> dict[str, Any]:
        job, done = folder.job, folder.rows_done()
        state = "running" if folder.has_started() else "queued"
        ending = folder.ending() or self._late_ending(folder, done)
        return {
            "id": folder.id,
            "status": ending.status if ending else state,
            "progress": {"done": ending.done if ending else done, "total": job.rows},
            "model": job.header["model"],
            "method": job.header["method"],
            "created_at": _moment(job.created_at),
            "finished_at": ending and _moment(ending.at),
            "expires_at": ending and _moment(ending.at + self._settings.job_retention_s),
            "error": ending and ending.error,
            "result_deleted": folder.erasures().deleted,
        } | (job.bulk.model_dump(include={"source", "destination"}) if job.bulk else {})

    def cancel(self, folder: JobFolder) -> None:
        """Stop a job, or delete the result of one that has ended.

        Workers stop at their next heartbeat.
        """
        with storing("The cancellation"):
            if folder.ended_at():
                erasure.delete_result(folder)
                return
            folder.end(Ending(status="cancelled", done=folder.rows_done()))
        with suppress(Unavailable):
            self._scheduler.advance(folder.id)

    def check_unused(self, model_id: str, version: int) -> None:
        for folder in self._scheduler.unfinished():
            model = folder.job.header["model"]
            if (model["id"], model["version"]) == (model_id, version):
                raise Conflict(
                    f"Job {folder.id} is using this version. Wait for it, or cancel it.",
                    code="version_in_use",
                )

    def capacity(self) -> int:
        try:
            return self._scheduler.engine.capacity()
        except Unavailable:
            return 0

    def _folder_for(self, submission: JobSubmission) -> JobFolder:
        """A repeat finds its job again, even one from before its API key was named."""
        if not (key := submission.idempotency_key):
            return self._scheduler.folder(uuid.uuid4().hex)
        own, *former = (
            self._scheduler.folder(digest(owner.encode(), key.encode()).hex()[:32])
            for owner in (submission.owner, *submission.former_owners)
        )
        return next(filter(JobFolder.exists, former), own)

    def _each_job(self, before: float, step: Callable[[JobFolder], None]) -> None:
        """Do a step of an erasure in each job that was accepted before a time."""
        with storing("The erasure"):
            for folder in filter(
                JobFolder.exists, map(self._scheduler.folder, self._scheduler.present())
            ):
                try:
                    if folder.job.created_at < before:
                        step(folder)
                except Unavailable as error:
                    if not isinstance(error.__cause__, DAMAGE):  # it may pass, unlike damage
                        raise
                    # Nothing says whose rows it holds, and nobody can read them.
                    log.warning("Job %s is damaged, so an erasure has deleted it", folder.id)
                    folder.delete()

    def _upgrade_unfinished(self) -> None:
        for folder in self._scheduler.unfinished():
            if not folder.job.is_current:
                self._scheduler.store.remove(folder.id)  # its chunks start again
                try:
                    upgrade(folder, self._service.registry)
                except StoreDown:
                    raise
                except WhyserveError as error:
                    if not self._scheduler.folder(folder.id).job.is_current:  # by another server
                        folder.end(Ending(status="failed", done=0, error=problem_of(error)))

    def _check_room(self) -> None:
        if len(self._scheduler.store.ids()) >= self._settings.max_jobs:
            raise Unavailable(
                f"{self._settings.max_jobs} jobs are unfinished, which is the limit (--max-jobs).",
                code="overloaded",
                retry_after=5,
            )

    def _record(self, built: Path, job: JobRecord, folder: JobFolder) -> None:
        self._check_room()
        if job.bulk:
            job.bulk.folder().claim()
        try:
            self._store(built, folder)
        except (Unavailable, OSError):
            if job.bulk:
                job.bulk.folder().release()
            raise

    def _store(self, built: Path, folder: JobFolder) -> None:
        if not folder.create(built):  # a repeat with the same key got there first
            if not folder.exists():
                detail = "A job with this Idempotency-Key is being stored. Try again shortly."
                raise Unavailable(detail, code="jobs_unavailable", retry_after=1)
            return
        try:
            self._scheduler.store.add(folder.id, folder.job.schedule())
        except (Unavailable, OSError):
            folder.delete()
            raise
        with suppress(Unavailable):
            self._scheduler.advance(folder.id)

    def _late_ending(self, folder: JobFolder, done: int) -> Ending | None:
        """A failure is written before it is shown. On a full disk, only the schedule has it."""
        failure = None
        with suppress(Unavailable):
            if error := self._scheduler.store.update(folder.id, lambda schedule, _: schedule.error):
                failure = Ending(status="failed", done=done, error=error)
                self._scheduler.advance(folder.id)
        return folder.ending() or failure  # a schedule is removed only once its ending is written

    async def _keep_moving(self) -> None:
        trouble = None
        for tick in itertools.count():
            try:
                if tick % _TICKS_PER_SWEEP == 0:
                    await Storage.call(self._upgrade_unfinished)
                    await Storage.call(self._scheduler.sweep)
                metrics.ACTIVE_JOBS.set(await Storage.call(self._scheduler.advance_all))
                trouble = None
            except Exception as error:
                if trouble is not type(error):
                    expected = isinstance(error, WhyserveError)
                    log.warning("Jobs are held up: %s", error, exc_info=not expected)
                trouble = type(error)
            await asyncio.sleep(_TICK_SECONDS)


def place(folder: JobFolder) -> str:
    """Sorts as the jobs were accepted."""
    return f"{int(folder.job.created_at * 1e6):018}-{folder.id}"


def _scheduler_for(settings: Settings) -> Scheduler:
    if not settings.redis_url:
        storage = open_storage(jobs_location(settings))
        own = digest(storage.location.encode()).hex()[:16] * storage.is_remote  # `home` is shared
        store = SqliteStore(storage.home / own)
        return Scheduler(settings, store, LocalEngine(settings.workers))
    from whyserve.jobs.celery_engine import CeleryEngine
    from whyserve.jobs.redis_store import RedisStore

    shared = RedisStore(settings.redis_url, jobs_location(settings))
    return Scheduler(settings, shared, CeleryEngine(settings.redis_url, shared))


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
