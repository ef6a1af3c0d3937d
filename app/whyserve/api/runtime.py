"""What a running server holds, and the upkeep that it does between requests."""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from functools import partial

from starlette.requests import Request

from whyserve.api.load_errors import LoadErrors
from whyserve.cache.memory import Cache, MemoryCache
from whyserve.config.settings import Settings
from whyserve.core.errors import Unavailable, WhyserveError
from whyserve.decisions.log import DecisionLog
from whyserve.jobs.service import JobService
from whyserve.monitoring.upkeep import Upkeep
from whyserve.registry import Registry
from whyserve.service.erasure import Eraser
from whyserve.service.service import Service
from whyserve.service.work import Address, warm_up
from whyserve.storage import Storage, StoreDown
from whyserve.storage.files import make_folder
from whyserve.telemetry import metrics
from whyserve.workers.pool import ProcessPool

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.5
_RESCAN_SECONDS = 60  # finds versions that were copied into the registry
_FIRST_WARM_UP_SECONDS = 30
_REGISTRATIONS_AT_ONCE = 2
# While a thread assembles a large result, a quick request waits this long after each read or write.
_THREAD_SWITCH_SECONDS = 0.0005


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(settings.registry)
        self.registry.watch()
        self.pool = ProcessPool(settings.workers)
        self.load_errors = LoadErrors()
        self.pool.on_error = self.load_errors.note
        self.cache = _cache_for(settings)
        self.log = DecisionLog(settings.database_url, self.registry.shared_folder)
        self.service = Service(self.registry, self.cache, self.pool, settings.max_queue, self.log)
        self.service.records_by_default = settings.record
        self.jobs = JobService(settings, self.service, self.cache)
        self.eraser = Eraser(self.log, self.jobs, settings.decision_retention_s)
        self.upkeep = Upkeep(self.service)
        self.registrations = asyncio.Semaphore(_REGISTRATIONS_AT_ONCE)
        metrics.QUEUE_DEPTH.set_function(lambda: self.pool.waiting)
        metrics.WORKERS.set_function(lambda: self.pool.live)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with suppress(OSError):  # a read-only registry still serves
            make_folder(self.registry.path)
        self.pool.start()
        try:
            self.pool.keep_warm(await Storage.call(self._warm_ups))
        except StoreDown as error:
            self._note_store(error)
        if self.settings.record or self.settings.database_url:
            with suppress(Unavailable):  # it is tried again at each use
                await asyncio.to_thread(self.log.identity)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.pool.warmed(), _FIRST_WARM_UP_SECONDS)
        gc.freeze()  # so that a collection during a request doesn't walk every module
        sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
        chores = [
            *map(asyncio.create_task, [self._watch(), self.eraser.keep_up(), self.upkeep.keep_up()])
        ]
        try:
            async with self.jobs.running():
                yield
        finally:
            for chore in chores:
                chore.cancel()
            await self.pool.close()
            await self.cache.close()
            self.log.close()

    async def _watch(self) -> None:
        seen, rescan_at = b"", 0.0
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                mark = await Storage.call(self.registry.change_mark)
                if mark != seen or time.monotonic() > rescan_at:
                    await Storage.call(self.registry.forget)
                    self.pool.keep_warm(await Storage.call(self._warm_ups))
                    await Storage.call(self.registry.sweep)
                    await self.load_errors.try_again(self.registry, self.pool)
                    seen, rescan_at = mark, time.monotonic() + _RESCAN_SECONDS
                self._note_store(None)
            except OSError as error:
                log.warning("The registry can't be read: %s", error.strerror)
            except StoreDown as error:
                self._note_store(error)
                rescan_at = 0

    def _note_store(self, error: StoreDown | None) -> None:
        if error and self.service.store_is_up:
            log.warning("%s Loaded models keep answering.", error.detail)
        self.service.store_is_up = error is None

    def _warm_ups(self) -> dict[Hashable, Callable[[], None]]:
        """For each model's newest and aliased versions, as many as a worker keeps loaded."""
        found = {}
        for model_id, listing in self.registry.listings().items():
            for name in (None, max(listing.versions), *listing.aliases):
                with suppress(WhyserveError):
                    version = self.registry.get(model_id, name)
                    found[model_id, version.version] = version
        served = sorted(found.values(), key=lambda version: version.manifest.created_at)
        return {
            (v.model_id, v.version): partial(warm_up, Address.of(v))
            for v in served[-self.settings.max_models :]
            if not v.profile.remote  # its server is called only when someone asks
        }


def _cache_for(settings: Settings) -> Cache:
    if not settings.redis_url:
        return MemoryCache(settings.cache_mb * 2**20, settings.cached_seconds)
    from whyserve.cache.redis import RedisCache

    return RedisCache(settings.redis_url, settings.cached_seconds)


def runtime_of(request: Request) -> Runtime:
    return request.scope["state"]["runtime"]
