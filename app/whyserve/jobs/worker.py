"""`whyserve worker`: each of Celery's processes looks after one runner."""

from __future__ import annotations

import asyncio
import logging
import threading
import uuid
import warnings
from functools import cache
from typing import Any

from celery import signals
from celery.exceptions import SecurityWarning

from whyserve.cache.redis import RedisCache
from whyserve.config.settings import Settings
from whyserve.core.errors import InvalidInput
from whyserve.decisions.log import DecisionLog
from whyserve.jobs.celery_engine import TASK, CeleryEngine
from whyserve.jobs.chunk_runner import ChunkRunner
from whyserve.jobs.probes import serve_probes
from whyserve.jobs.redis_store import RedisStore, namespace_of
from whyserve.jobs.scheduler import JOB_ID, Scheduler, jobs_location
from whyserve.jobs.watchdog import PULSE_SECONDS, Pulses, Watchdog
from whyserve.registry import Registry
from whyserve.storage import open_storage
from whyserve.telemetry.logs import configure_logs
from whyserve.workers.isolated import run_in_subprocess

log = logging.getLogger(__name__)


def run_worker(settings: Settings) -> None:
    if not (url := settings.redis_url):
        raise InvalidInput("A worker needs --redis-url. Without Redis, `serve` runs jobs itself.")
    store = RedisStore(url, location := jobs_location(settings))
    if open_storage(location).is_remote:  # a store's client has threads, which a fork would lose
        store.namespace = asyncio.run(run_in_subprocess(namespace_of, location))
    engine, pulses = CeleryEngine(url, store), Pulses()
    engine.app.steps["consumer"].add((watchdog := Watchdog(store, pulses)).step())
    if settings.metrics_port:
        serve_probes(settings.host, settings.metrics_port, watchdog.is_counted)

    @cache  # made after the fork, in each process
    def attendant() -> _Attendant:
        cache = RedisCache(url, settings.cached_seconds)
        registry = Registry(settings.registry)
        decisions = DecisionLog(settings.database_url, registry.shared_folder)
        scheduler = Scheduler(settings, store, engine)
        return _Attendant(ChunkRunner(scheduler, registry, cache, decisions), pulses)

    @engine.app.task(name=TASK)
    def run_chunk(job_id: str, chunk: int) -> None:
        if JOB_ID.fullmatch(job_id):
            attendant().run(job_id, chunk)

    def on(signal: Any, call: Any) -> None:
        signal.connect(lambda **_: call(), weak=False)

    warnings.simplefilter("ignore", SecurityWarning)  # it is about pickles, and we take only JSON
    on(signals.setup_logging, configure_logs)
    on(signals.worker_process_init, attendant)
    on(signals.worker_ready, lambda: log.info("The worker is ready"))
    worker = engine.app.Worker(
        hostname=f"{uuid.uuid4().hex[:8]}@whyserve",
        concurrency=settings.workers,
        queues=[store.namespace],
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        quiet=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)


class _Attendant:
    """Keeps an event loop going between Celery's tasks, to watch the runner's process."""

    def __init__(self, runner: ChunkRunner, pulses: Pulses) -> None:
        self._runner = runner
        self._loop = asyncio.new_event_loop()
        self._busy = False
        pulsing = self._pulse(pulses)
        threading.Thread(target=self._loop.run_until_complete, args=[pulsing], daemon=True).start()

    def run(self, job_id: str, chunk: int) -> None:
        self._busy = True
        try:
            asyncio.run_coroutine_threadsafe(self._runner.run(job_id, chunk), self._loop).result()
        finally:
            self._busy = False

    async def _pulse(self, pulses: Pulses) -> None:
        while True:
            pulses.send(self._busy)
            await asyncio.sleep(PULSE_SECONDS / 2)
