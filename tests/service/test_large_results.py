"""A large result is held as arrays, and becomes JSON a part at a time."""

import tracemalloc

import orjson
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.data import as_numbers, credit
from tests.support.lab import as_json
from whyserve.api.replies import reply_response
from whyserve.cache.memory import MemoryCache
from whyserve.engine.request import ExplainRequest
from whyserve.service.service import Service

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("format", ["json", "csv", "charts"])
async def test_a_streamed_result_is_the_same(lab, monkeypatch, format):
    data = as_numbers(credit()[0].head(40)).fillna(0)
    model_id = lab.register(LinearRegression().fit(data, data["Price"] ** 0.5), data)
    fields = {"instances": as_json(data), "reasons": {"count": 2}, "top_k": 3}

    # From the cache both times, since batches of other sizes round differently.
    service = Service(lab.registry, MemoryCache(2**20, 60), lab.service.workers)
    await service.answer(ExplainRequest(model_id=model_id, **fields))

    async def reply(parts):
        answer = await service.answer(ExplainRequest(model_id=model_id, **fields))
        assert len(answer.parts) == parts
        response = await reply_response(answer, format, lab.service.workers)
        pieces = getattr(response, "body_iterator", None)
        body = b"".join([piece async for piece in pieces]) if pieces else response.body
        return body if format == "csv" else orjson.loads(body)

    in_memory = await reply(1)
    monkeypatch.setattr("whyserve.service.service._PART_VALUES", 14 * data.shape[1])
    assert await reply(6) == in_memory


async def test_a_reply_takes_far_less_memory_than_its_text(lab):
    data = as_numbers(credit()[0].head(2000)).fillna(0)
    model_id = lab.register(LinearRegression().fit(data, data["Age"] ** 0.5), data)
    fields = {"model_id": model_id, "instances": as_json(data)}
    await lab.service.answer(ExplainRequest(**fields))

    tracemalloc.start()
    try:
        reply = await lab.service.answer(ExplainRequest(**fields))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < len(orjson.dumps(reply.result())) / 2
