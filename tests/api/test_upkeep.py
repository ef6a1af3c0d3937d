import asyncio
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support.models import Formula
from whyserve.api import runtime
from whyserve.config.settings import Settings


@pytest.mark.anyio
async def test_the_registry_is_scanned_when_it_changes_and_not_otherwise(lab, monkeypatch):
    monkeypatch.setattr(runtime, "_WATCH_SECONDS", 0.001)
    monkeypatch.setattr(runtime, "_RESCAN_SECONDS", 3600)
    server, scans = runtime.Runtime(Settings(registry=lab.registry.path)), asyncio.Queue()
    server.pool = Mock(keep_warm=lambda warm_ups: scans.put_nowait(set(warm_ups)))
    watching = asyncio.create_task(server._watch())
    async with asyncio.timeout(60):
        assert await scans.get() == set()
        for number in (1, 2):
            lab.registry.register("m", Formula(lambda x: x[:, 0]), np.zeros((2, 1)))
            assert await scans.get() == {("m", number)}
        lab.registry.set_alias("m", "live", 1)
        assert await scans.get() == {("m", 1), ("m", 2)}
    await asyncio.sleep(0.1)
    watching.cancel()
    assert scans.empty()
