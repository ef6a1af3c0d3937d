"""What every server does between requests: record events, measure periods, and refresh gauges."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from prometheus_client import REGISTRY

from whyserve.core.errors import WhyserveError
from whyserve.monitoring.events import record_due
from whyserve.monitoring.monitors import Gauges, measure_due
from whyserve.service.service import Service

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_GAUGE_SECONDS = 5


class Upkeep:
    def __init__(self, service: Service) -> None:
        self._service, self._gauges = service, Gauges()
        self._wakers = {name: asyncio.Event() for name in ("events", "monitors", "gauges")}

    def wake(self, chore: str) -> None:
        """Say that there is work, which would otherwise be found at the next poll."""
        self._wakers[chore].set()

    async def keep_up(self) -> None:
        """Until it is cancelled."""
        REGISTRY.register(self._gauges)
        try:
            async with asyncio.TaskGroup() as chores:
                chores.create_task(self._repeat("events", record_due, _POLL_SECONDS))
                chores.create_task(self._repeat("monitors", self._measure, _POLL_SECONDS))
                chores.create_task(self._repeat("gauges", self._refresh, _GAUGE_SECONDS))
        finally:
            REGISTRY.unregister(self._gauges)

    async def _measure(self, service: Service) -> bool:
        if did_work := await measure_due(service):
            self.wake("gauges")
        return did_work

    async def _refresh(self, service: Service) -> bool:
        await asyncio.to_thread(self._gauges.refresh, service.log)
        return False

    async def _repeat(
        self, name: str, chore: Callable[[Service], Awaitable[bool]], seconds: float
    ) -> None:
        """`chore` says whether it may have more to do."""
        trouble, waker = None, self._wakers[name]
        while True:
            waker.clear()
            try:
                while self._service.log.is_in_use and await chore(self._service):
                    pass
                trouble = None
            except Exception as error:
                cause = error.code if isinstance(error, WhyserveError) else type(error).__name__
                if cause != trouble:
                    log.warning("The %s are held up: %s", name, cause, exc_info=error)
                trouble = cause
            with suppress(TimeoutError):
                await asyncio.wait_for(waker.wait(), seconds)
