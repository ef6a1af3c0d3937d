"""A result that waits in a file is the one that memory would have held."""

import tracemalloc

import orjson
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.data import as_numbers, credit
from tests.support.lab import as_json
from whyserve.api.replies import result_response
from whyserve.cache.memory import MemoryCache
from whyserve.engine.inputs import parse_inputs
from whyserve.engine.request import ExplainRequest
from whyserve.results.spool import SpooledResult
from whyserve.service.service import Pipeline

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("format", ["json", "csv", "charts"])
async def test_a_spooled_result_is_the_same(lab, monkeypatch, format):
    data = as_numbers(credit()[0].head(40)).fillna(0)
    model_id = lab.register(LinearRegression().fit(data, data["Price"] ** 0.5), data)
    fields = {"instances": as_json(data), "reasons": {"count": 2}, "top_k": 3}

    # From the cache both times, since batches of other sizes round differently.
    pipeline = Pipeline(lab.registry, MemoryCache(2**20, 60), lab.pipeline.workers)
    await pipeline.answer(ExplainRequest(model_id=model_id, **fields))

    async def reply(kind):
        answer = await pipeline.answer(ExplainRequest(model_id=model_id, **fields))
        assert isinstance(answer, kind)
        response = await result_response(answer, format, lab.pipeline.workers)
        pieces = getattr(response, "body_iterator", None)
        body = b"".join([piece async for piece in pieces]) if pieces else response.body
        return body if format == "csv" else orjson.loads(body)

    in_memory = await reply(bytes)
    monkeypatch.setattr("whyserve.service.service.rows_per_part", lambda plan: 7)
    assert await reply(SpooledResult) == in_memory


async def test_a_part_takes_about_the_memory_of_its_text(lab):
    data = as_numbers(credit()[0].head(500)).fillna(0)[["Age", "Time"]]
    model_id = lab.register(LinearRegression().fit(data, data["Age"] ** 0.5), data)
    request = ExplainRequest(model_id=model_id, instances=as_json(data), ids=list(range(500)))
    plan = lab.pipeline.plan(request)
    inputs = parse_inputs(plan, request, request.instances)
    await lab.pipeline.answer(request)

    tracemalloc.start()
    try:
        (part,) = [part async for part in lab.pipeline.run(plan, request, inputs)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 4 * sum(len(row.line()) for row in part.rows)
