"""Who gets a worker, who gives way, and what stopping costs, with real processes."""

import asyncio
import os
import time

import pytest

from tests.support.chores import hang, load_then_toil, nap, toil
from tests.support.servers import ROOT
from whyserve.core.errors import Unavailable
from whyserve.workers import dispatcher, process
from whyserve.workers.pool import ProcessPool
from whyserve.workers.tickets import current_ticket, expecting, issue_ticket

pytestmark = pytest.mark.anyio

QUICK, LONG = 0.001, 30


@pytest.fixture
async def pool(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    pool = ProcessPool(getattr(request, "param", 1))
    await asyncio.gather(*(pool.run(nap, 0) for _ in range(pool.size)))
    await pool.warmed()
    yield pool
    await pool.close()


def send(pool, seconds, *call, key=""):
    async def request():
        issue_ticket(key, private_cache=False)
        with expecting(seconds):
            async with asyncio.timeout(60):
                return await pool.run(*call)

    return asyncio.create_task(request())


async def appears(path):
    async with asyncio.timeout(60):
        while not path.exists():
            await asyncio.sleep(0.005)


async def toiling(pool, folder, seconds=LONG, key="", chore=toil):
    folder.mkdir(exist_ok=True)
    task = send(pool, seconds, chore, folder, key=key)
    await appears(folder / "starts")
    return task


@pytest.mark.parametrize("estimate", [LONG, QUICK], ids=["known to be long", "thought quick"])
async def test_long_work_gives_way_and_goes_on_where_it_was(pool, tmp_path, estimate):
    start = time.perf_counter()
    long = await toiling(pool, tmp_path, estimate)
    pid = await send(pool, QUICK, nap, 0.2)
    (tmp_path / "go").touch()
    same_pid, own_seconds = await long
    assert same_pid == pid
    assert (tmp_path / "starts").read_text() == "x"
    assert own_seconds < time.perf_counter() - start - 0.2


@pytest.mark.parametrize("pool", [2], indirect=True)
async def test_a_quick_call_passes_any_number_of_long_ones(pool, tmp_path):
    long = [send(pool, LONG, toil, tmp_path, key=str(at % 6)) for at in range(20)]
    await appears(tmp_path / "starts")
    for _ in range(20):
        await send(pool, QUICK, os.getpid, key="0")
    (tmp_path / "go").touch()
    await asyncio.gather(*long)
    assert (tmp_path / "starts").read_text() == "x" * 20


@pytest.mark.parametrize("paused", [False, True])
async def test_abandoned_work_stops_and_its_process_lives_on(pool, tmp_path, paused):
    pid = await send(pool, QUICK, os.getpid)
    long = await toiling(pool, tmp_path)
    if paused:
        other = await toiling(pool, tmp_path / "other", QUICK)
    long.cancel()
    await appears(tmp_path / "ended")
    if paused:
        other.cancel()
    assert await send(pool, QUICK, os.getpid) == pid


async def test_work_that_is_abandoned_in_the_queue_never_starts(pool, tmp_path):
    first = await toiling(pool, tmp_path / "first")
    second = send(pool, LONG, toil, tmp_path)
    await asyncio.sleep(0)
    assert pool.waiting == 1
    second.cancel()
    first.cancel()
    await send(pool, LONG, os.getpid)
    assert not (tmp_path / "starts").exists()


async def test_only_a_process_that_reaches_no_checkpoint_is_killed(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_STUCK_SECONDS", 0.1)
    pid = await send(pool, QUICK, os.getpid)
    stuck = send(pool, LONG, hang, tmp_path)
    await appears(tmp_path / "hangs")
    stuck.cancel()
    assert await send(pool, QUICK, os.getpid) != pid


async def test_a_model_finishes_loading_though_its_caller_has_gone(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_STUCK_SECONDS", 0.1)
    loading = await toiling(pool, tmp_path, chore=load_then_toil)
    await asyncio.sleep(0.01)
    loading.cancel()
    await asyncio.sleep(0.3)
    monkeypatch.undo()
    (tmp_path / "go").touch()
    await send(pool, QUICK, os.getpid)
    assert (tmp_path / "loaded").exists()
    assert pool.deaths == 0


async def test_a_paused_call_starts_again_when_another_crashes_its_process(pool, tmp_path):
    long = await toiling(pool, tmp_path)
    with pytest.raises(Unavailable, match="crashed"):
        await send(pool, QUICK, os._exit, 1)
    (tmp_path / "go").touch()
    await long
    assert (tmp_path / "starts").read_text() == "xx"


@pytest.mark.parametrize("pool", [2], indirect=True)
async def test_a_paused_call_moves_when_another_blocks_its_process(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(dispatcher, "_BLOCKED_SECONDS", 0.2)
    long = [await toiling(pool, tmp_path / name) for name in "ab"]
    stuck = send(pool, QUICK, hang, tmp_path)
    await appears(tmp_path / "hangs")
    for name in "ab":
        (tmp_path / name / "go").touch()
    await asyncio.gather(*long)
    assert sorted((tmp_path / name / "starts").read_text() for name in "ab") == ["x", "xx"]
    stuck.cancel()


async def test_the_cheapest_of_a_keys_calls_goes_first(pool):
    estimates = [LONG, 0.9, 0.02, 0.3, QUICK]
    calls = [send(pool, seconds, time.monotonic_ns) for seconds in estimates]
    ran_at = dict(zip(estimates, await asyncio.gather(*calls), strict=True))
    del ran_at[LONG]  # it found the worker free
    assert sorted(ran_at, key=ran_at.get) == sorted(ran_at)


@pytest.mark.parametrize("estimate", [QUICK, 0.01])
async def test_a_key_with_many_calls_gets_no_more_than_one_with_few(pool, estimate):
    many = [send(pool, estimate, nap, 0.01, key="many") for _ in range(200)]
    await asyncio.gather(*(send(pool, estimate, nap, 0.01, key="few") for _ in range(5)))
    assert sum(call.done() for call in many) < 100
    for call in many:
        call.cancel()


async def test_a_flood_of_quick_calls_starves_no_long_one(pool):
    flood = [send(pool, QUICK, nap, 0.01) for _ in range(200)]
    await send(pool, LONG, os.getpid)
    assert sum(call.done() for call in flood) < 100
    for call in flood:
        call.cancel()


async def test_a_queue_full_of_one_keys_long_calls_has_room_for_others(pool, tmp_path):
    calls = [send(pool, LONG, toil, tmp_path, key="full") for _ in range(5)]
    await appears(tmp_path / "starts")

    def has_room(key, seconds):
        issue_ticket(key, private_cache=False)
        with expecting(seconds):
            return pool.has_room(4)

    assert not has_room("full", LONG)
    assert has_room("full", QUICK)
    assert has_room("other", LONG)
    for call in calls:
        call.cancel()


async def test_a_ticket_counts_the_wait_and_not_the_work(pool):
    async def waited(seconds):
        issue_ticket("", private_cache=False)
        start = time.monotonic()
        await pool.run(nap, seconds)
        return current_ticket().waited, time.monotonic() - start

    (first, first_total), (second, _) = await asyncio.gather(waited(0.2), waited(0))
    assert first < first_total - 0.2
    assert second > 0.1
