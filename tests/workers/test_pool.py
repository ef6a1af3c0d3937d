import asyncio
import os

import psutil
import pytest

from tests.support import chores
from tests.support.servers import ROOT, wait_until
from whyserve import Unavailable
from whyserve.workers.pool import ProcessPool

pytestmark = pytest.mark.anyio


@pytest.fixture
async def pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    yield (pool := ProcessPool(1))
    await pool.close()


async def hand_over(pool):
    call = asyncio.create_task(pool.run(os.getpid))
    await asyncio.sleep(0)
    return call


async def test_a_call_that_a_dead_worker_never_read_goes_to_its_replacement(pool):
    first = psutil.Process(await pool.run(os.getpid))
    first.suspend()
    wait_until(lambda: first.status() == psutil.STATUS_STOPPED)
    call = await hand_over(pool)
    assert pool.waiting == 0
    first.kill()
    assert await call != first.pid


async def test_a_worker_whose_gpu_is_ruined_fails_that_call_alone(pool):
    first = await pool.run(os.getpid)
    ruining = asyncio.create_task(pool.run(chores.ruin_the_gpu))
    later = await hand_over(pool)
    with pytest.raises(Unavailable, match="has been replaced"):
        await ruining
    assert await later != first


@pytest.mark.parametrize("max_waiting", [0, 1, 3])
async def test_there_is_room_for_each_worker_and_for_those_that_may_wait(pool, max_waiting):
    admitted = []
    child = psutil.Process(await pool.run(os.getpid))
    child.suspend()
    while pool.has_room(max_waiting):
        admitted.append(await hand_over(pool))
    child.resume()
    assert await asyncio.gather(*admitted) == [child.pid] * (1 + max_waiting)
