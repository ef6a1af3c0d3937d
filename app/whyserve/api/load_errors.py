"""Which versions this server's workers can't load, for GET /models to say."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress

from whyserve.core.errors import NotFound, WhyserveError
from whyserve.registry import Registry
from whyserve.registry.loading import failed_version
from whyserve.service.work import Address, warm_up
from whyserve.workers.pool import Workers

_CRASHED = "A worker died while it was loading this version. The server's log says more."


class LoadErrors:
    """It is kept in memory, since another machine may have the libraries that this one lacks."""

    def __init__(self) -> None:
        self.by_version: dict[Hashable, str] = {}  # by model id and number

    def note(self, error: WhyserveError, warm_up_key: Hashable | None) -> None:
        if key := failed_version(error):
            self.by_version[key] = error.detail
        elif warm_up_key and error.code == "worker_crashed":
            self.by_version[warm_up_key] = _CRASHED

    async def try_again(self, registry: Registry, workers: Workers) -> None:
        """Forget those that have been mended or retired. One that kills a worker is left alone."""
        for key, detail in list(self.by_version.items()):
            if detail == _CRASHED or not isinstance(key, tuple):
                continue
            with suppress(WhyserveError):
                with suppress(NotFound):
                    found = await registry.storage.call(registry.get, *key)
                    await workers.run(warm_up, Address.of(found))
                del self.by_version[key]
