import asyncio
import signal
from contextlib import asynccontextmanager

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from whyserve import Registry
from whyserve.cache.memory import MemoryCache
from whyserve.cache.redis import RedisCache
from whyserve.engine.request import ExplainRequest
from whyserve.service.service import Service
from whyserve.workers.pool import InlineWorkers

pytestmark = pytest.mark.anyio

DATA = np.random.default_rng(0).normal(size=(30, 3))
ROWS = DATA.tolist()


class CountingWorkers(InlineWorkers):
    rows = 0

    async def run(self, perform, work, function, rows, *more):
        await asyncio.sleep(0.01)
        self.rows += len(rows)
        return await super().run(perform, work, function, rows, *more)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    for name, weights in {"one": [1, 1, 1], "two": [2, 2, 2]}.items():
        model = LinearRegression().fit(DATA, DATA @ weights)
        registry.register(name, model, DATA, backgrounds={"few": DATA[:3]}, labels=DATA[:, 0])
    return registry


@asynccontextmanager
async def serving(registry, redis_url):
    cache = RedisCache(redis_url, 60) if redis_url else MemoryCache(8 * 2**20, 60)
    yield Service(registry, cache, CountingWorkers())
    await cache.close()


@pytest.fixture(params=["memory", "redis"])
def redis_url(request):
    return request.getfixturevalue("redis_server").url if request.param == "redis" else None


@pytest.fixture
async def service(registry, redis_url):
    async with serving(registry, redis_url) as service:
        yield service


async def explain(service, rows, fresh=False, **fields):
    request = ExplainRequest(**{"model_id": "one", "instances": rows} | fields)
    return (await service.explain(request, fresh=fresh))["explanations"]


async def cached(service, rows, **fields):
    return [explanation["cached"] for explanation in await explain(service, rows, **fields)]


async def test_a_batch_computes_only_its_missing_rows(service):
    first = await explain(service, ROWS[:2])
    second = await explain(service, [ROWS[2], ROWS[1], ROWS[2], ROWS[0]])
    assert [explanation["cached"] for explanation in second] == [False, True, False, True]
    assert second[3] == first[0] | {"instance": 3, "cached": True}
    assert service.workers.rows == 3


async def test_a_row_is_the_same_however_it_is_written(service):
    await explain(service, [[1.0, -0.0, 3.0]])
    assert await cached(service, [{"x2": 3, "x1": 0, "x0": 1, "note": "ignored"}]) == [True]
    assert await cached(service, [[1, 0, 3]], top_k=1, method="linear_shap") == [True]


async def test_whatever_can_change_a_number_is_in_the_key(service):
    variants = [
        {},
        {"model_id": "two"},
        {"method": "kernel_shap"},
        {"method": "kernel_shap", "seed": 1},
        {"method": "kernel_shap", "options": {"tolerance": 0.5}},
        {"background": "few"},
        {"background": ROWS[:1]},
        {"background": ROWS[1:2]},
        {"groups": {"pair": ["x0", "x1"]}},
        {"groups": {"renamed": ["x0", "x1"]}},
    ]
    for expected in (False, True):
        for fields in variants:
            assert await cached(service, ROWS[:1], **fields) == [expected], fields


async def test_a_dataset_method_is_keyed_on_its_rows_and_labels(service):
    async def was_cached(rows, labels):
        request = ExplainRequest(
            model_id="one", method="permutation", instances=rows, labels=labels
        )
        return (await service.explain(request))["cached"]

    labels = DATA[:, 0].tolist()
    assert not await was_cached(ROWS, labels)
    assert not await was_cached(ROWS, labels[::-1])
    assert not await was_cached(ROWS[::-1], labels)
    assert await was_cached(ROWS, labels)


async def test_identical_requests_in_flight_are_computed_once(service):
    answers = await asyncio.gather(*(explain(service, ROWS[:4]) for _ in range(6)))
    assert service.workers.rows == 4
    assert len({str([e["attributions"] for e in answer]) for answer in answers}) == 1


async def test_a_waiting_request_takes_over_from_one_that_gives_up(service):
    first, second = (asyncio.create_task(explain(service, ROWS[:1])) for _ in range(2))
    while not service.finder._in_flight:
        await asyncio.sleep(0)
    first.cancel()
    assert (await second)[0]["prediction"] == pytest.approx(sum(ROWS[0]))


async def test_no_cache_computes_again(service):
    await explain(service, ROWS[:1])
    assert await cached(service, ROWS[:1], fresh=True) == [False]
    assert service.workers.rows == 2


async def test_the_memory_cache_is_bounded():
    cache = MemoryCache(100_000, 60)
    keys = [bytes([at]) for at in range(200)]
    await cache.put(dict.fromkeys(keys, b"x" * 1000))
    kept = [value is not None for value in await cache.get(keys)]
    assert 50 < sum(kept) <= 100
    assert kept[-1]


async def test_corrupt_or_swapped_entries_are_computed_again(registry, redis_server):
    async with serving(registry, redis_server.url) as service:
        right = await explain(service, ROWS[:3])
        first, second, third = redis_server.client.keys()
        assert redis_server.client.ttl(first) > 0  # which lets volatile-lru evict it
        redis_server.client.set(first, redis_server.client.get(second))
        redis_server.client.setrange(second, 120, "9")
        redis_server.client.delete(third)
        redis_server.client.rpush(third, "not even a string")
        assert await explain(service, ROWS[:3]) == right


@pytest.mark.parametrize("outage", ["killed", "frozen"])
async def test_answers_come_while_redis_is_down_and_caching_resumes(registry, redis_server, outage):
    async with serving(registry, redis_server.url) as service:
        await explain(service, ROWS[:1])
        redis_server.kill() if outage == "killed" else redis_server.signal_all(signal.SIGSTOP)
        for row in ROWS[1:20]:
            assert (await explain(service, [row]))[0]["prediction"] == pytest.approx(sum(row))
        redis_server.start() if outage == "killed" else redis_server.signal_all(signal.SIGCONT)
        async with asyncio.timeout(60):
            while await cached(service, ROWS[20:21]) != [True]:
                pass


async def test_redis_holds_nothing_that_can_be_read_without_the_row(registry, redis_server):
    row = [123456.5, 0.0, 0.0]
    async with serving(registry, redis_server.url) as service:
        request = ExplainRequest(model_id="one", instances=[row], ids=["subject"], method="lime")
        first, second = [await service.explain(request) for _ in range(2)]
    (entry,) = second["explanations"]
    assert entry == first["explanations"][0] | {"cached": True}
    (key,) = redis_server.client.keys()
    stored, largest = key + redis_server.client.get(key), entry["attributions"][0]
    numbers = [np.float64(x).tobytes() for x in (row[0], entry["prediction"])]
    for trace in (b"subject", b"123456", largest["condition"].encode(), b"r2", *numbers):
        assert trace not in stored
