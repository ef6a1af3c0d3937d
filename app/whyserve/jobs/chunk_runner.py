"""Run chunks one at a time, each under a lease, in a process that serves nothing else."""

from __future__ import annotations

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from whyserve.cache.memory import Cache
from whyserve.core.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    TimedOut,
    TooLarge,
    Unavailable,
    WhyserveError,
)
from whyserve.core.inputs import Inputs
from whyserve.decisions.log import LOG_DOWN, DecisionLog
from whyserve.decisions.records import background_erased
from whyserve.engine.execute import prepare
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.engine.run import answered, checked_dataset
from whyserve.jobs.bulk.parts import finish, write_part
from whyserve.jobs.bulk.run import Run
from whyserve.jobs.chunks import ArrayChunk, Chunk, WrittenChunk
from whyserve.jobs.folder import JobFolder
from whyserve.jobs.record import JobRecord
from whyserve.jobs.schedule import Lease, Schedule
from whyserve.jobs.scheduler import Scheduler
from whyserve.jobs.uncached import computed_chunk
from whyserve.modalities.vocabulary import warnings_by_row
from whyserve.model.ranking import whole_queries
from whyserve.registry import Registry
from whyserve.results.reasons import migrated_request
from whyserve.results.totals import Totals
from whyserve.service.counting import count_part
from whyserve.service.recording import Origin
from whyserve.service.service import Service
from whyserve.storage import STORE_DOWN, Storage
from whyserve.storage.data import open_data
from whyserve.storage.files import storing
from whyserve.telemetry import metrics, tracing
from whyserve.workers.pool import ProcessPool
from whyserve.workers.tickets import issue_ticket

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
        self._service = Service(registry, cache, self.pool, log=log)
        self._loaded: tuple[int, bytes] | None = None

    async def run(self, job_id: str, chunk: int) -> None:
        """Whatever goes wrong here, the lease runs out and the chunk is sent again."""
        try:
            await self._run_under_lease(self._scheduler.folder(job_id), chunk)
            await Storage.call(self._scheduler.advance, job_id)
        except WhyserveError as error:
            log.warning("Job %s could not be updated: %s", job_id, error.code)

    async def _run_under_lease(self, folder: JobFolder, chunk: int) -> None:
        holder, seconds = uuid.uuid4().hex, self._scheduler.settings.job_lease_s

        async def update(change: Callable[[Schedule, float], T]) -> T | None:
            return await Storage.call(self._scheduler.store.update, folder.id, change)

        def claim(schedule: Schedule, now: float) -> Lease | None:
            return schedule.claim(chunk, holder, now + seconds)

        if not await Storage.call(_can_run, folder) or (lease := await update(claim)) is None:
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
            log.warning("Chunk %d of job %s waits: %s", chunk, folder.id, error.code)
            await update(lambda schedule, now: schedule.give_back(chunk, holder, now + 1))
        elif isinstance(error, InvalidInput | Conflict | Forbidden):
            await update(lambda schedule, _: schedule.abort(error))
        else:
            log.warning("Chunk %d of job %s failed: %s", chunk, folder.id, error.code)
            await update(lambda schedule, now: schedule.fail(chunk, holder, error, now))

    async def _compute_in_time(
        self, folder: JobFolder, chunk: int, failures: int
    ) -> WhyserveError | None:
        try:
            if not await Storage.call(folder.has_chunk, chunk):
                await self._write(folder, chunk, failures)
            with storing("The job's result"):  # rows may have been erased in the meantime
                await Storage.call(lambda: folder.scrub(chunk, folder.erasures()))
        except WhyserveError as error:
            return error
        except Exception as error:
            log.exception("Unexpected error in job %s", folder.id)
            detail = f"The worker failed with {type(error).__name__}. Its log says where."
            return Unavailable(detail, code="worker_failed")
        return None

    async def _write(self, folder: JobFolder, chunk: int, failures: int) -> None:
        request, plan = await Storage.call(self._begin, folder)
        job, span = folder.job, folder.job.span(chunk)
        base = self._scheduler.settings.job_chunk_timeout_s
        await self._check_log(job)
        async with _within(base + _LOADING_SECONDS, "load"):
            await self._load(plan)
        seconds = (base + _SLOWER_THAN_ESTIMATED * job.chunk_seconds) * 2**failures
        task = f"answer for rows {span[0]:,} to {span[-1]:,}" if span else "finish"
        async with _within(seconds, task):
            loaded, self._loaded = self._loaded, None  # stopped work takes its process along
            with tracing.span("chunk", job.trace, {"job": folder.id, "chunk": chunk}):
                computed = await self._compute(folder, chunk, plan, request)
            self._loaded = loaded
        with storing("The job's result"):
            await Storage.call(folder.write_chunk, chunk, computed)

    def _begin(self, folder: JobFolder) -> tuple[ExplainRequest, Plan]:
        with storing("The job's result"):
            folder.mark_started()
        job, fields = folder.job, migrated_request(folder.job.header["request"])
        if isinstance(fields["background"], list) and None in fields["background"]:
            raise background_erased()
        request = ExplainRequest.model_validate(fields)
        request.record = job.log_id is not None
        if request.instances is not None and job.has_labels:
            request.labels = []  # planning must know that there are some
        _check_revision(job, plan := self._service.plan(request))
        return request, plan

    async def _load(self, plan: Plan) -> None:
        """Timed apart, or a slow load would be killed and begun again for ever."""
        if self._loaded != (self.pool.deaths, plan.key):
            await self._service.finder.compute(plan, prepare)
            self._loaded = (self.pool.deaths, plan.key)

    async def _compute(
        self, folder: JobFolder, chunk: int, plan: Plan, request: ExplainRequest
    ) -> Chunk:
        job, service = folder.job, self._service
        issue_ticket(job.owner, private_cache=not self._scheduler.settings.shared_cache)
        if job.bulk:
            return await self._write_part(folder, job.bulk, chunk, plan, request)
        inputs = await Storage.call(_inputs, folder, chunk, plan)
        if job.uses_cache:
            part = await service.find(plan, request, inputs, job.fresh, admitted=True)
            count_part(plan, part)
        elif request.record:
            part = await service.finder.compute(plan, answered, request, inputs)
            count_part(plan, part)
        else:
            content, counts = await service.finder.compute(plan, computed_chunk, request, inputs)
            counts.publish(plan)
            return ArrayChunk(content, job.view)
        computed_at = time.time()  # no later than its records, so that it never outlives them
        if job.is_dataset:  # of its rows, only those that a warning is about are kept
            warned = np.array(sorted(warnings_by_row(plan.scope.profile.schema, inputs.batch)), int)
            part = replace(part, inputs=replace(inputs.take(warned), labels=None, metadata=None))
        if request.record and len(part.inputs):
            origin = Origin(job.owner, None, folder.id, job.digest, job.background_ids)
            (part,) = await service.record(plan, request, job.view, [part], origin)
        return await asyncio.to_thread(ArrayChunk.of, part, computed_at, job.view)

    async def _write_part(
        self, folder: JobFolder, bulk: Run, chunk: int, plan: Plan, request: ExplainRequest
    ) -> WrittenChunk:
        """The rows go from the source to the destination in the child, and never come here."""
        if roots := self._scheduler.settings.data_roots:  # a worker's own, if it has any
            open_data(bulk.source, roots), open_data(bulk.destination, roots)
        if chunk == bulk.parts:
            await self.pool.run(finish, bulk, folder.job.header)
            return WrittenChunk.of(Totals())
        rows = await Storage.call(folder.source, bulk.span(chunk))
        compute = self._service.finder.compute
        totals, counts = await compute(plan, write_part, request, bulk, chunk, rows)
        for own in counts:
            own.publish(plan)
        return WrittenChunk.of(totals)

    async def _check_log(self, job: JobRecord) -> None:
        if job.log_id and job.log_id != await Storage.call(self._service.log.identity):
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
    """A job that spans an upgrade must not mix the numbers of two revisions of its method."""
    if job.header["revision"] != plan.revisions:
        raise InvalidInput(
            f"{plan.method.name} gives other numbers in this worker's release than in the one "
            "that accepted the job. Post it again once the upgrade is done.",
            code="method_changed",
        )


def most_dataset_rows(plan: Plan) -> int:
    return max(1, DATASET_VALUES // plan.version.profile.schema.width)


def _can_run(folder: JobFolder) -> bool:
    """A job of an older format waits for a server to upgrade it."""
    return folder.exists() and folder.job.is_current


def _inputs(folder: JobFolder, chunk: int, plan: Plan) -> Inputs:
    job = folder.job
    blocks = folder.inputs(job.span(chunk))
    if not job.is_dataset:
        return Inputs.concat(list(blocks))
    if job.rows > (most := most_dataset_rows(plan)):
        drawn = np.zeros(job.rows, dtype=bool)
        if len(queries := folder.queries()):
            drawn[whole_queries(queries, most, plan.resolved.seed)] = True
        else:
            rng = np.random.default_rng(plan.resolved.seed)
            drawn[rng.choice(job.rows, most, replace=False)] = True
        if not drawn.any():
            raise TooLarge(f"With this model's columns, a query is limited to {most:,} rows.")
        blocks = (block.take(np.flatnonzero(drawn[block.instances])) for block in blocks)
    return checked_dataset(Inputs.concat(list(blocks)))
