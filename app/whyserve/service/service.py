"""The engine with a cache, workers and the decision log around it."""

from __future__ import annotations

import asyncio
import math
import time
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from whyserve.cache.memory import Cache
from whyserve.core.errors import InvalidInput
from whyserve.core.inputs import Inputs
from whyserve.decisions.log import DecisionLog
from whyserve.engine.inputs import check_size, parse_inputs
from whyserve.engine.plan import Plan, Planner
from whyserve.engine.request import ExplainRequest
from whyserve.engine.run import checked_dataset
from whyserve.engine.views import reply_for
from whyserve.registry import Registry
from whyserve.registry.version import ModelVersion
from whyserve.results.part import Part
from whyserve.results.view import Reply, View
from whyserve.service.counting import count_part
from whyserve.service.finder import AnswerFinder
from whyserve.service.loop import after_reply, off_loop, time_limit
from whyserve.service.recording import Origin, RecordedBefore, record_parts, settle_record
from whyserve.storage import StoreDown
from whyserve.telemetry import metrics
from whyserve.workers.pool import Workers

# Past this many values, parsing and presenting leave the event loop, which answers probes.
QUICK_VALUES = 5_000
# Only one part of a result is JSON at a time.
_PART_VALUES = 100_000


class Service:
    def __init__(
        self,
        registry: Registry,
        cache: Cache,
        workers: Workers,
        max_queue: float = math.inf,
        log: DecisionLog | None = None,
    ) -> None:
        self.registry = registry
        self.workers = workers
        self.finder = AnswerFinder(cache, workers, max_queue)
        self.log = log or DecisionLog(None, registry.shared_folder)
        self.records_by_default = False
        self.store_is_up = True
        self._planner = Planner()
        self._marked: WeakSet[ModelVersion] = WeakSet()

    async def answer(
        self, request: ExplainRequest, *, fresh: bool = False, origin: Origin | None = None
    ) -> Reply:
        """A request's result, within the limits of one reply. `fresh` bypasses the cache.

        With no `origin` it is the server's own work, such as a replay, and no traffic to count.
        """
        try:
            return await self._answer(request, fresh, origin)
        except RecordedBefore as first_try:
            pinned = request.model_copy(update={"model_version": first_try.version})
            return await self._answer(pinned, fresh, origin)

    async def explain(self, request: ExplainRequest, *, fresh: bool = False) -> dict[str, Any]:
        """`answer`, as JSON values."""
        return await asyncio.to_thread((await self.answer(request, fresh=fresh)).result)

    async def _answer(self, request: ExplainRequest, fresh: bool, origin: Origin | None) -> Reply:
        start = time.perf_counter()
        await self.fetch(request)
        plan = self.plan(request)
        settle_record(plan, request, self.records_by_default)
        row_count = len(request.instances or ())
        check_size(plan, row_count, summary_only=plan.is_dataset or request.group_by is not None)
        large = not row_count or row_count * plan.values_per_row > QUICK_VALUES
        inputs, warnings = await off_loop(large, parse_inputs, plan, request, request.instances)
        if not inputs.count and inputs.ids is None:  # more often a slip than an empty batch
            raise InvalidInput.at(["instances"], "give at least one row")
        reply = reply_for(plan, request, warnings, has_ids=inputs.ids is not None)
        if large and row_count and not (request.record and origin and origin.key):
            request.instances = []  # parsed, they take a tenth of the memory
            request.against = request.against and []
        async with time_limit(request.timeout_s):
            for piece in pieces(plan, inputs):
                part = await self.find(plan, request, piece, fresh, admitted=bool(reply.parts))
                await off_loop(large, reply.add, part)
                if origin:
                    after_reply(count_part, plan, part)
        if request.record:  # only now, so that a request that fails leaves no record
            parts = await self.record(plan, request, reply.view, reply.parts, origin or Origin())
            await off_loop(large, reply.take_recorded, parts)
        latency = metrics.labelled(metrics.LATENCY, plan.resolved.method)
        after_reply(latency.observe, time.perf_counter() - start)
        return reply

    async def fetch(self, request: ExplainRequest) -> None:
        """Call this before `plan`, which would otherwise wait for an object store in the loop."""
        wanted = request.model_id, request.model_version
        if self.registry.storage.is_remote and not self.registry.at_hand(*wanted):
            await self.registry.storage.call(self.registry.get, *wanted)

    def plan(self, request: ExplainRequest) -> Plan:
        version = self.registry.get(request.model_id, request.model_version)
        return self._planner.plan(version, request)

    async def find(
        self, plan: Plan, request: ExplainRequest, inputs: Inputs, fresh: bool, *, admitted: bool
    ) -> Part:
        """The answers for some rows, from the cache or the workers."""
        skip = request.on_error == "skip"
        return await self.finder.find(plan, inputs, fresh=fresh, skip=skip, admitted=admitted)

    async def record(
        self, plan: Plan, request: ExplainRequest, view: View, parts: list[Part], origin: Origin
    ) -> list[Part]:
        """Put the rows in the log, and give the parts with their stamps."""
        if plan.version not in self._marked and self.store_is_up:
            with suppress(StoreDown):  # a later record tries again
                await self.registry.storage.call(self.registry.mark_recorded, plan.version)
                self._marked.add(plan.version)
        return await record_parts(self.log, plan, request, origin, view, parts)


def pieces(plan: Plan, inputs: Inputs) -> list[Inputs]:
    """A row's own values count towards a part's size too, since its result shows them."""
    if plan.is_dataset:
        return [checked_dataset(inputs)]
    values_per_row = plan.values_per_row + plan.version.profile.schema.width
    return inputs.split(max(1, _PART_VALUES // values_per_row))
