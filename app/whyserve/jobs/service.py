"""What a server does with jobs: accept them, answer for them, and keep them moving."""

from __future__ import annotations

import asyncio
import itertools
import logging
import uuid
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from whyserve.cache.memory import Cache
from whyserve.config.settings import Settings
from whyserve.core.arrays import digest
from whyserve.core.errors import Conflict, NotFound, Unavailable, WhyserveError
from whyserve.jobs.chunk_runner import ChunkRunner
from whyserve.jobs.folder import Ending, JobFolder
from whyserve.jobs.intake import JobSubmission, write_job
from whyserve.jobs.local import LocalEngine
from whyserve.jobs.schedule import Schedule
from whyserve.jobs.scheduler import JOB_ID, Scheduler, jobs_location
from whyserve.jobs.stores import SqliteStore
from whyserve.service.recording import settle_record
from whyserve.service.service import Pipeline
from whyserve.storage import open_storage
from whyserve.storage.files import storing
from whyserve.telemetry import metrics

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_TICKS_PER_SWEEP = 6
_INTAKES_AT_ONCE = 2


class JobRows(NamedTuple):
    job_id: str
    owner: str
    instances: list[int]
    recorded: bool


class JobService:
    def __init__(self, settings: Settings, pipeline: Pipeline, cache: Cache) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self._cache = cache
        self._scheduler = _scheduler_for(settings)
        self._owners: dict[str, tuple[str, str]] = {}  # by job: its place, and its owner
        self._intakes = asyncio.Semaphore(_INTAKES_AT_ONCE)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        scheduler = self._scheduler
        async with AsyncExitStack() as stack:
            if isinstance(engine := scheduler.engine, LocalEngine):
                await stack.enter_async_context(
                    engine.running(
                        lambda: ChunkRunner(
                            scheduler, self._pipeline.registry, self._cache, self._pipeline.log
                        )
                    )
                )
            stack.callback(asyncio.create_task(self._keep_moving()).cancel)
            yield

    async def accept(self, submission: JobSubmission) -> JobFolder:
        key = submission.idempotency_key
        folder = await asyncio.to_thread(self._folder_for, submission)
        submission_digest = await asyncio.to_thread(submission.digest) if key else ""
        if not await asyncio.to_thread(folder.exists):
            await self._pipeline.fetch(request := submission.request)
            plan = self._pipeline.plan(request)
            settle_record(plan, request, self._settings.record)
            log_id = (
                await asyncio.to_thread(self._pipeline.log.identity) if request.record else None
            )
            await asyncio.to_thread(self._check_room)
            async with self._intakes:
                with storing("The job"), self._pipeline.registry.staging() as staging:
                    await write_job(staging / "job", plan, submission, submission_digest, log_id)
                    await asyncio.to_thread(self._record, staging / "job", folder)
        if await asyncio.to_thread(lambda: folder.job.digest) != submission_digest:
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
        """A subject's rows in the finished chunks of the jobs accepted before a time."""
        found = []
        for folder in self.newest(None, f"{int(before * 1e6):018}", 10**9):
            job, instances = folder.job, []
            for chunk in filter(folder.has_chunk, range(job.chunks)):
                for at, line in zip(job.span(chunk), folder.read_chunk(chunk)[1:], strict=False):
                    row_id = line.split(b"\t")[2:3]
                    if any(row_id) and str(orjson.loads(row_id[0])) == subject:
                        instances.append(at)
            found.append(JobRows(folder.id, job.owner, instances, job.log_id is not None))
        return found

    def erase(self, subject: str, rows: list[JobRows], digests: set[bytes], before: float) -> None:
        """Take those rows out of their jobs' results."""
        with storing("The erasure"):
            for some in rows:
                self._scheduler.folder(some.job_id).erase(some.instances)

    def expire(self, before: float) -> None:
        """Erase every row of the recorded jobs that ended before a time."""
        for folder in self.newest(None, None, 10**9):
            job = folder.job
            if job.log_id and (folder.ended_at() or before) < before:
                with storing("The erasure"):
                    folder.erase(range(job.rows))

    def status(self, folder: JobFolder) -> dict[str, Any]:
        job, done = folder.job, folder.rows_done()
        state = "running" if folder.has_started() else "queued"
        ending = folder.ending() or self._late_ending(folder, done)
        return {
            "id": folder.id,
            "status": ending.status if ending else state,
            "progress": {"done": ending.done if ending else done, "total": job.rows},
            "model": job.head["model"],
            "method": job.head["method"],
            "created_at": _moment(job.created_at),
            "finished_at": ending and _moment(ending.at),
            "expires_at": ending and _moment(ending.at + self._settings.job_retention_s),
            "error": ending and ending.error,
        }

    def cancel(self, folder: JobFolder) -> None:
        """A job that has ended stays as it is. Workers stop at their next heartbeat."""
        with storing("The cancellation"):
            folder.end(Ending(status="cancelled", done=folder.rows_done()))
        with suppress(Unavailable):
            self._scheduler.advance(folder.id)

    def check_unused(self, model_id: str, version: int) -> None:
        for folder in self._scheduler.unfinished():
            model = folder.job.head["model"]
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

    def _check_room(self) -> None:
        if len(self._scheduler.store.ids()) >= self._settings.max_jobs:
            raise Unavailable(
                f"{self._settings.max_jobs} jobs are unfinished, which is the limit (--max-jobs).",
                code="overloaded",
                retry_after=5,
            )

    def _record(self, built: Path, folder: JobFolder) -> None:
        self._check_room()
        if not folder.create(built):  # a repeat with the same key got there first
            if not folder.exists():
                detail = "A job with this Idempotency-Key is being stored. Try again shortly."
                raise Unavailable(detail, code="jobs_unavailable", retry_after=1)
            return
        try:
            self._scheduler.store.add(folder.id, Schedule(chunks=folder.job.chunks))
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
                    await asyncio.to_thread(self._scheduler.sweep)
                metrics.ACTIVE_JOBS.set(await asyncio.to_thread(self._scheduler.advance_all))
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
