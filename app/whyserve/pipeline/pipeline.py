"""The one request path, behind every way in."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import orjson
from cachetools import LRUCache

from whyserve.backends.cache import Cache
from whyserve.backends.pool import Workers
from whyserve.core.errors import TimedOut
from whyserve.pipeline.assemble import assemble_rows, head_for
from whyserve.pipeline.finder import RecordFinder
from whyserve.pipeline.inputs import Inputs, check_size, parse_inputs
from whyserve.pipeline.plan import Plan, make_plan
from whyserve.pipeline.request import DEFAULT_TIMEOUT_SECONDS, ExplainRequest
from whyserve.registry import Registry
from whyserve.results.kind import DatasetKind
from whyserve.results.parts import DatasetPart, Head, Part, RowsPart
from whyserve.results.spool import SpooledResult
from whyserve.storage.files import storing
from whyserve.telemetry import metrics

T = TypeVar("T")

# Past this many values, parsing and assembling leave the event loop, which answers probes.
_QUICK_VALUES = 5_000
# Only one part of a result is in memory at a time.
_PART_VALUES = 100_000


class Pipeline:
    def __init__(
        self, registry: Registry, cache: Cache, workers: Workers, max_queue: float = math.inf
    ) -> None:
        self.registry = registry
        self.workers = workers
        self.records = RecordFinder(cache, workers, max_queue)
        self._plans: LRUCache[Any, Plan] = LRUCache(128)
        self._plans_lock = threading.Lock()  # even a look-up reorders the cache

    def plan(self, request: ExplainRequest) -> Plan:
        version = self.registry.get(request.model_id, request.model_version)
        if isinstance(request.background, list):
            return make_plan(version, request)
        # Most traffic repeats a few plans with new rows.
        fields = (request.method, request.options, request.outputs, request.units, request.groups)
        given = (request.instances is None, request.labels is None)
        key = (version, repr(fields), request.background, request.seed, given)
        with self._plans_lock:
            plan = self._plans.get(key)
        if plan is None:
            plan = make_plan(version, request)
            if len(key[1]) < 10_000:
                with self._plans_lock:
                    self._plans[key] = plan
        return plan

    async def run(
        self,
        plan: Plan,
        request: ExplainRequest,
        inputs: Inputs,
        *,
        fresh: bool = False,
        step: int | None = None,
    ) -> AsyncIterator[Part]:
        """A result's parts in order, each of `step` rows at most, from the cache or the workers.

        `fresh` computes them again even if they are cached.
        """
        rows = inputs.rows
        if isinstance(plan.kind, DatasetKind):
            found = await self.records.for_dataset(plan, rows, inputs.labels, fresh)
            yield DatasetPart(plan.kind, *found)
            return
        step = step or rows_per_part(plan)
        for start in range(0, len(rows), step):
            some = rows if len(rows) <= step else rows.take(slice(start, start + step))
            first = inputs.first_instance + start
            records = await self.records.for_rows(plan, some, fresh, first)
            large = _is_large(plan, len(some))
            yield await _call(large, assemble_rows, plan, request, records, first)

    async def explain(self, request: ExplainRequest, *, fresh: bool = False) -> dict[str, Any]:
        answer = await self.answer(request, fresh=fresh)
        return orjson.loads(answer if isinstance(answer, bytes) else b"".join(answer.json()))

    async def answer(
        self, request: ExplainRequest, *, fresh: bool = False
    ) -> bytes | SpooledResult:
        """The serialised result, within the limits of one reply."""
        start = time.perf_counter()
        plan = self.plan(request)
        row_count = len(request.instances or ())
        check_size(plan, row_count)
        large = not row_count or _is_large(plan, row_count)
        inputs = await _call(large, parse_inputs, plan, request, request.instances)
        head = await _call(large, head_for, plan, request, inputs)
        parts = self.run(plan, request, inputs, fresh=fresh)
        answer: bytes | SpooledResult
        async with time_limit(request.timeout_s):
            if plan.is_dataset or len(inputs.rows) <= rows_per_part(plan):
                (part,) = [part async for part in parts]
                answer = orjson.dumps(part.result(head))
            else:
                request.instances = []  # parsed, they take a tenth of the memory
                answer = await _spooled(head, parts)
        metrics.labelled(metrics.LATENCY, plan.work.method).observe(time.perf_counter() - start)
        return answer


def rows_per_part(plan: Plan) -> int:
    """A row's own values count too, since its record shows them."""
    return max(1, _PART_VALUES // (plan.values_per_row + plan.scope.profile.schema.width))


async def _spooled(head: Head, parts: AsyncIterator[Part]) -> SpooledResult:
    with storing("A large result"):
        spool = SpooledResult(head)
    async for part in parts:
        assert isinstance(part, RowsPart)
        with storing("A large result"):
            await asyncio.to_thread(spool.add, part)
    return spool


def _is_large(plan: Plan, row_count: int) -> bool:
    return row_count * plan.values_per_row > _QUICK_VALUES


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


async def _call(in_thread: bool, function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.to_thread(function, *arguments) if in_thread else function(*arguments)
