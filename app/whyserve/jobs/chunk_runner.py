"""Run chunks one at a time, each under a lease, in a process that serves nothing else."""

from __future__ import annotations

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import numpy as np

from whyserve.cache.memory import Cache
from whyserve.core.errors import InvalidInput, TimedOut, Unavailable, WhyserveError
from whyserve.decisions.log import LOG_DOWN, DecisionLog
from whyserve.engine.assemble import dataset_skips
from whyserve.engine.execute import prepare
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.jobs import inputs
from whyserve.jobs.folder import JobFolder, JobRecord
from whyserve.jobs.schedule import Lease, Schedule
from whyserve.jobs.scheduler import Scheduler
from whyserve.registry import Registry
from whyserve.results.parts import whole
from whyserve.results.reasons import as_released
from whyserve.service.recording import Origin
from whyserve.service.service import Pipeline
from whyserve.storage import STORE_DOWN
from whyserve.storage.files import storing
from whyserve.telemetry import metrics, tracing
from whyserve.workers.pool import ProcessPool

log = logging.getLogger(__name__)

T = TypeVar("T")

DATASET_VALUES = 8_000_000  # a dataset method holds its rows at once

_HEARTBEAT_SECONDS = 0.5
_NICENESS = 5  # /explain goes first where they share cores
_SLOWER_THAN_ESTIMATED = 10
_LOADING_SECONDS = 60  # more than a chunk's own limit


class ChunkRunner:
    def __init__(
        self, scheduler: Scheduler, registry: Registry, cache: Cache, log: DecisionLog
    ) -> None:
        self._scheduler = scheduler
        self.pool = ProcessPool(1, _NICENESS)
        self._pipeline = Pipeline(registry, cache, self.pool, log=log)
        self._loaded: tuple[int, bytes] | None = None

    async def run(self, job_id: str, chunk: int) -> None:
        """Whatever goes wrong here, the lease runs out and the chunk is sent again."""
        try:
            await self._run_under_lease(self._scheduler.folder(job_id), chunk)
            await asyncio.to_thread(self._scheduler.advance, job_id)
        except WhyserveError as error:
            log.warning("Job %s could not be updated: %s", job_id, error.code)

    async def _run_under_lease(self, folder: JobFolder, chunk: int) -> None:
        holder, seconds = uuid.uuid4().hex, self._scheduler.settings.job_lease_s

        async def update(change: Callable[[Schedule, float], T]) -> T | None:
            return await asyncio.to_thread(self._scheduler.store.update, folder.id, change)

        def claim(schedule: Schedule, now: float) -> Lease | None:
            return schedule.claim(chunk, holder, now + seconds)

        if (lease := await update(claim)) is None:
            return
        start = time.monotonic()
        work = asyncio.create_task(self._compute_in_time(folder, chunk, lease.failures))
        try:
            while (await asyncio.wait([work], timeout=_HEARTBEAT_SECONDS))[1]:
                with suppress(Unavailable):  # the work is still good while the store is down
                    if await update(claim) is None:
                        return  # cancelled, or given to another worker
        except asyncio.CancelledError:
            with suppress(Unavailable):
                await update(lambda schedule, now: schedule.give_back(chunk, holder, now))
            raise
        finally:
            work.cancel()
        error = work.result()
        metrics.labelled(metrics.CHUNKS, error.code if error else "done").inc()
        metrics.CHUNK_SECONDS.observe(time.monotonic() - start)
        if error is None:
            await update(lambda schedule, _: schedule.complete(chunk))
        elif error.code in (LOG_DOWN, STORE_DOWN):  # no fault of the chunk, so it waits
            await update(lambda schedule, now: schedule.give_back(chunk, holder, now + 1))
        elif isinstance(error, InvalidInput):
            await update(lambda schedule, _: schedule.abort(error))
        else:
            log.warning("Chunk %d of job %s failed: %s", chunk, folder.id, error.code)
            await update(lambda schedule, now: schedule.fail(chunk, holder, error, now))

    async def _compute_in_time(
        self, folder: JobFolder, chunk: int, failures: int
    ) -> WhyserveError | None:
        try:
            if await asyncio.to_thread(folder.has_chunk, chunk):
                return None
            request, plan = await asyncio.to_thread(self._begin, folder)
            job, span = folder.job, folder.job.span(chunk)
            base = self._scheduler.settings.job_chunk_timeout_s
            await self._check_log(job)
            async with _within(base + _LOADING_SECONDS, "load"):
                await self._load(plan)
            seconds = (base + _SLOWER_THAN_ESTIMATED * job.chunk_seconds) * 2**failures
            async with _within(seconds, f"answer for rows {span[0]:,} to {span[-1]:,}"):
                loaded, self._loaded = self._loaded, None  # stopped work takes its process along
                with tracing.span("chunk", job.trace, {"job": folder.id, "chunk": chunk}):
                    lines = await self._compute(folder, chunk, plan, request)
                self._loaded = loaded
            with storing("The job's result"):
                await asyncio.to_thread(folder.write_chunk, chunk, lines)
        except WhyserveError as error:
            return error
        except Exception as error:
            log.exception("Unexpected error in job %s", folder.id)
            detail = f"The worker failed with {type(error).__name__}. Its log says where."
            return Unavailable(detail, code="worker_failed")
        return None

    def _begin(self, folder: JobFolder) -> tuple[ExplainRequest, Plan]:
        with storing("The job's result"):
            folder.mark_started()
        request = ExplainRequest.model_validate(as_released(folder.job.head["request"]))
        request.record = folder.job.log_id is not None
        if request.instances is not None and inputs.has_labels(folder.inputs):
            request.labels = []  # planning must know that there are some
        _check_revision(folder.job, plan := self._pipeline.plan(request))
        return request, plan

    async def _load(self, plan: Plan) -> None:
        """Timed apart, or a slow load would be killed and begun again for ever."""
        if self._loaded != (self.pool.deaths, plan.key):
            await self.pool.run(prepare, plan.work)
            self._loaded = (self.pool.deaths, plan.key)

    async def _compute(
        self, folder: JobFolder, chunk: int, plan: Plan, request: ExplainRequest
    ) -> list[bytes]:
        job, which = folder.job, _which(folder.job, plan, chunk)
        with folder.reading():
            given = await asyncio.to_thread(
                lambda: inputs.load(folder.inputs, plan.version.profile, job.rows, which)
            )
        origin, head = Origin(job.owner, job_id=folder.id, job_digest=job.digest), job.head
        parts = self._pipeline.run(plan, request, given, fresh=job.fresh, origin=origin)
        if job.is_dataset:
            skips = [(int(which[at]), at, why) for at, why in sorted(given.skipped.items())]
            entries = [given.skip_entry(at, why) | {"instance": row} for row, at, why in skips]
            head = head | dataset_skips(head, entries)
        return whole([part async for part in parts]).lines(head)

    async def _check_log(self, job: JobRecord) -> None:
        if job.log_id and job.log_id != await asyncio.to_thread(self._pipeline.log.identity):
            raise InvalidInput(
                "This worker writes to another decision log than the server that accepted the "
                "job. Give them the same --database-url.",
                code="other_log",
            )


@asynccontextmanager
async def _within(seconds: float, task: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(
            f"The model didn't {task} in {seconds:.0f} s. "
            "If it is only slow, raise WHYSERVE_JOB_CHUNK_TIMEOUT_S."
        ) from None


def _check_revision(job: JobRecord, plan: Plan) -> None:
    """Or a job that spans an upgrade would hold the numbers of two releases."""
    if job.revision != plan.method.revision:
        raise InvalidInput(
            f"{plan.method.name} gives other numbers in this worker's release than in the one "
            "that accepted the job. Post it again once the upgrade is done.",
            code="method_changed",
        )


def most_dataset_rows(plan: Plan) -> int:
    return max(1, DATASET_VALUES // plan.version.profile.schema.width)


def _which(job: JobRecord, plan: Plan, chunk: int) -> np.ndarray:
    if job.is_dataset and job.rows > (most := most_dataset_rows(plan)):
        return np.sort(np.random.default_rng(plan.work.seed).choice(job.rows, most, replace=False))
    return np.array(job.span(chunk))
