"""The one request path, behind every way in."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakSet

import orjson
from cachetools import LRUCache

from whyserve.cache.memory import Cache
from whyserve.core.errors import InvalidInput, TimedOut
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Stamp, Stamps
from whyserve.engine.assemble import assemble_rows, head_for
from whyserve.engine.inputs import check_size, parse_inputs
from whyserve.engine.plan import Plan, make_plan
from whyserve.engine.reading import Inputs
from whyserve.engine.request import DEFAULT_TIMEOUT_SECONDS, ExplainRequest
from whyserve.registry import Registry
from whyserve.registry.version import ModelVersion
from whyserve.results.kind import DatasetKind
from whyserve.results.parts import DatasetPart, Head, Part, RowsPart, whole
from whyserve.results.spool import SpooledResult
from whyserve.service.finder import Found, RecordFinder
from whyserve.service.recording import ExplainedRow, Origin, RecordedBefore, record, settle_record
from whyserve.storage import StoreDown
from whyserve.storage.files import storing
from whyserve.telemetry import metrics
from whyserve.workers.pool import Workers

T = TypeVar("T")

# Past this many values, parsing and assembling leave the event loop, which answers probes.
_QUICK_VALUES = 5_000
# Only one part of a result is in memory at a time.
_PART_VALUES = 100_000
_ANYONE = Origin()


class Pipeline:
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
        self.records = RecordFinder(cache, workers, max_queue)
        self.log = log or DecisionLog(None, registry.shared_folder)
        self.records_by_default = False
        self.store_is_up = True
        self._marked: WeakSet[ModelVersion] = WeakSet()
        self._plans: LRUCache[Any, Plan] = LRUCache(128)
        self._plans_lock = threading.Lock()  # even a look-up reorders the cache

    async def fetch(self, request: ExplainRequest) -> None:
        """So that `plan` doesn't hold up the event loop with calls to an object store."""
        wanted = request.model_id, request.model_version
        if self.registry.storage.is_remote and not self.registry.at_hand(*wanted):
            await asyncio.to_thread(self.registry.get, *wanted)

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
        origin: Origin = _ANYONE,
        limit: AbstractAsyncContextManager[None] | None = None,
    ) -> AsyncIterator[Part]:
        """A result's parts in order, each of `step` rows at most, from the cache or the workers.

        `fresh` computes them again even if they are cached. Rows that are to be recorded are all
        computed first, within `limit`.
        """
        if isinstance(plan.kind, DatasetKind):
            rows, labels = inputs.good()
            if not len(rows):
                at, message = min(inputs.skipped.items())
                raise InvalidInput.at(["instances", at], f"{message}; and no row is left")
            one = await self.records.for_dataset(plan, rows, labels, fresh)
            yield DatasetPart(plan.kind, one.record, one.cached)
            return
        step = step or rows_per_part(plan)
        pieces = (inputs.piece(at, at + step) for at in range(0, len(inputs.rows), step))

        async def find(some: Inputs) -> list[Found]:
            rows, skip = some.good()[0], request.on_error == "skip"
            return await self.records.for_rows(plan, rows, fresh, some.first_instance, skip)

        if not request.record:
            for some in pieces:
                large = _is_large(plan, len(some.rows))
                yield await _call(large, assemble_rows, plan, request, some, await find(some))
            return
        async with limit or nullcontext():
            computed = [(some, await find(some)) for some in pieces]
        if plan.version not in self._marked and self.store_is_up:
            with suppress(StoreDown):  # a later record tries again
                await asyncio.to_thread(self.registry.mark_recorded, plan.version)
                self._marked.add(plan.version)
        explained = partial(_explained_rows, plan, request, computed)
        stamps = await record(self.log, plan, request, origin, explained)
        for some, found in computed:
            large = _is_large(plan, len(some.rows))
            yield await _call(large, _stamped, plan, request, some, found, stamps)

    async def explain(self, request: ExplainRequest, *, fresh: bool = False) -> dict[str, Any]:
        answer = await self.answer(request, fresh=fresh)
        return orjson.loads(answer if isinstance(answer, bytes) else b"".join(answer.json()))

    async def answer(
        self, request: ExplainRequest, *, fresh: bool = False, origin: Origin = _ANYONE
    ) -> bytes | SpooledResult:
        """The serialised result, within the limits of one reply."""
        try:
            return await self._answer(request, fresh, origin)
        except RecordedBefore as first_try:
            request.model_version = first_try.version
            return await self._answer(request, fresh, origin)

    async def _answer(
        self, request: ExplainRequest, fresh: bool, origin: Origin
    ) -> bytes | SpooledResult:
        start = time.perf_counter()
        await self.fetch(request)
        plan = self.plan(request)
        settle_record(plan, request, self.records_by_default)
        row_count = len(request.instances or ())
        summary_only = plan.is_dataset or request.group_by is not None
        check_size(plan, row_count, summary_only=summary_only)
        large = not row_count or _is_large(plan, row_count)
        inputs = await _call(large, parse_inputs, plan, request, request.instances)
        head = await _call(large, head_for, plan, request, inputs)
        limit = time_limit(request.timeout_s)
        parts = self.run(plan, request, inputs, fresh=fresh, origin=origin, limit=limit)
        answer: bytes | SpooledResult
        async with nullcontext() if request.record else limit:
            if summary_only or len(inputs.rows) <= rows_per_part(plan):
                answer = orjson.dumps(whole([part async for part in parts]).result(head))
            else:
                if not (request.record and origin.key):  # which may have to begin again
                    request.instances = []  # parsed, they take a tenth of the memory
                answer = await _spooled(head, parts)
        metrics.labelled(metrics.LATENCY, plan.work.method).observe(time.perf_counter() - start)
        return answer


def _explained_rows(
    plan: Plan, request: ExplainRequest, computed: list[tuple[Inputs, list[Found]]]
) -> Iterator[ExplainedRow]:
    for some, found in computed:
        rows: dict[int, dict[str, Any]] = {}
        assemble_rows(plan, request, some, found, rows.__setitem__, counted_in_metrics=False)
        for at, row in rows.items():
            yield some.first_instance + at, some.ids[at] if some.ids else None, row


def _stamped(
    plan: Plan, request: ExplainRequest, some: Inputs, found: list[Found], stamps: Stamps
) -> RowsPart:
    first = some.first_instance
    good = [at for at in range(len(some.rows)) if at not in some.skipped]
    if erased := {at for at in good if stamps.get(first + at, True) is None}:
        blank = Found(b"", False, "It was erased.")
        found = [blank if at in erased else one for at, one in zip(good, found, strict=True)]
        ids = some.ids and [None if at in erased else id for at, id in enumerate(some.ids)]
        some = replace(some, ids=ids)

    def stamp(at: int, row: dict[str, Any]) -> None:
        for entry in row["explanations"]:
            entry.update(zip(Stamp._fields, stamps[first + at] or (), strict=True))

    return assemble_rows(plan, request, some, found, stamp)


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
