"""The one request path, behind every way in."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import orjson
from cachetools import LRUCache

from whyserve.backends.cache import Cache
from whyserve.backends.pool import Workers
from whyserve.core.errors import TimedOut
from whyserve.core.method import DatasetMethod
from whyserve.pipeline.assemble import Assembly, dataset_result
from whyserve.pipeline.finder import RecordFinder
from whyserve.pipeline.inputs import check_size, parse_inputs
from whyserve.pipeline.plan import Plan, make_plan
from whyserve.pipeline.request import DEFAULT_TIMEOUT_SECONDS, ExplainRequest
from whyserve.registry import Registry
from whyserve.telemetry import metrics

T = TypeVar("T")

# Past this many values, parsing and assembling leave the event loop, which answers probes.
_QUICK_VALUES = 5_000


class Pipeline:
    def __init__(
        self, registry: Registry, cache: Cache, workers: Workers, max_queue: float = math.inf
    ) -> None:
        self.registry = registry
        self.workers = workers
        self.records = RecordFinder(cache, workers, max_queue)
        self._plans: LRUCache[Any, Plan] = LRUCache(128)

    def plan(self, request: ExplainRequest) -> Plan:
        version = self.registry.get(request.model_id, request.model_version)
        if isinstance(request.background, list):
            return make_plan(version, request)
        # Most traffic repeats a few plans with new rows.
        fields = (request.method, request.options, request.outputs, request.units, request.groups)
        given = (request.instances is None, request.labels is None)
        key = (version, repr(fields), request.background, request.seed, given)
        if (plan := self._plans.get(key)) is None:
            plan = make_plan(version, request)
            if len(key[1]) < 10_000:
                self._plans[key] = plan
        return plan

    async def explain(self, request: ExplainRequest, *, fresh: bool = False) -> dict[str, Any]:
        return orjson.loads(await self.explain_json(request, fresh=fresh))

    async def explain_json(self, request: ExplainRequest, *, fresh: bool = False) -> bytes:
        """The serialised result. `fresh` computes it again even if it is cached."""
        start = time.perf_counter()
        plan = self.plan(request)
        row_count = len(request.instances or ())
        check_size(plan, row_count)
        large = not row_count or row_count * plan.values_per_row > _QUICK_VALUES
        inputs = await _call(large, lambda: parse_inputs(plan, request, request.instances))
        async with time_limit(request.timeout_s):
            if isinstance(plan.method, DatasetMethod):
                found = await self.records.for_dataset(plan, inputs.rows, inputs.labels, fresh)
                result = await _call(large, lambda: dataset_result(plan, request, inputs, found))
            else:
                records = await self.records.for_rows(plan, inputs.rows, fresh)
                assembly = await _call(large, lambda: Assembly(plan, request).add(records))
                result = assembly.result(inputs.rows.warnings, stored=inputs.stored)
        metrics.labelled(metrics.LATENCY, plan.work.method).observe(time.perf_counter() - start)
        return orjson.dumps(result)


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[None]:
    seconds = seconds or DEFAULT_TIMEOUT_SECONDS
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(
            f"The work took more than {seconds:g} s and was stopped. Finished rows stay cached. "
            "Raise timeout_s, or use POST /jobs."
        ) from None


async def _call(in_thread: bool, call: Callable[[], T]) -> T:
    return await asyncio.to_thread(call) if in_thread else call()
