"""Find each row's answer: in the cache, in a request under way, or by computing it in a worker."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import orjson

from whyserve.cache.memory import Cache, MemoryCache
from whyserve.cache.sealing import Seal
from whyserve.core.arrays import digest
from whyserve.core.errors import InvalidInput, Unavailable
from whyserve.core.inputs import Inputs
from whyserve.engine.execute import current_scores, execute
from whyserve.engine.plan import Plan
from whyserve.engine.run import without_refused
from whyserve.results.answers import NO_ANSWERS, Answers
from whyserve.results.part import Part
from whyserve.service.counting import count_look_ups
from whyserve.service.loop import after_reply, off_loop
from whyserve.service.work import perform, work_of
from whyserve.telemetry import metrics
from whyserve.workers.calls import QUICK_SECONDS
from whyserve.workers.pool import Workers
from whyserve.workers.tickets import current_ticket, expected_seconds, expecting

T = TypeVar("T")

# Short chunks keep finished rows cached past a timeout, and spread a batch over the workers.
CHUNK_SECONDS = 0.25
CHUNK_VALUES = 50_000
_WORTH_SPLITTING_SECONDS = 0.004
_LONGER_TO_JOIN = 4
_QUICK_ROWS = 200  # past this, the work for each row leaves the event loop

# By a cache entry's name: the answers that hold its row, and the row's position there.
Found = dict[bytes, tuple[Answers, int]]


class _Flight(NamedTuple):
    """Rows that some request is computing."""

    found: asyncio.Future[Found]
    seconds: float


@dataclass
class _Search:
    """One call's progress. A dataset method has one seal for all the rows."""

    plan: Plan
    inputs: Inputs
    skip: bool
    seals: Sequence[Seal]
    reused: Found = field(default_factory=dict)
    computed: Found = field(default_factory=dict)
    refused: dict[bytes, InvalidInput] = field(default_factory=dict)

    def has(self, name: bytes) -> bool:
        return name in self.computed or name in self.reused or name in self.refused


class AnswerFinder:
    def __init__(self, cache: Cache, workers: Workers, max_queue: float = math.inf) -> None:
        self._cache = cache
        self._workers = workers
        self._max_queue = max_queue
        self._in_flight: dict[bytes, _Flight] = {}

    async def find(
        self, plan: Plan, inputs: Inputs, *, fresh: bool, skip: bool, admitted: bool
    ) -> Part:
        """`fresh` computes even what is cached. A full queue doesn't refuse `admitted` work."""
        if not len(inputs):
            return Part(inputs, NO_ANSWERS, [])
        large, scores = len(inputs) > _QUICK_ROWS, None
        if plan.version.profile.remote:
            with expecting(len(inputs) * plan.version.profile.seconds_per_row):
                admitted = admitted or self.admit()
                scores = await self.compute(plan, current_scores, inputs.batch)
        seals = await off_loop(large, _seals, plan, inputs, scores)
        search = _Search(plan, inputs, skip, seals)
        first_at = {seals[at].name: at for at in reversed(range(len(seals)))}
        if not fresh and any(stored := await self._cache.get(list(first_at))):
            search.reused = await off_loop(large, _opened, seals, first_at, stored)
        seconds_each = plan.seconds_per_row * len(inputs) / len(seals)
        while missing := [name for name in first_at if not search.has(name)]:
            theirs = {} if fresh else self._worth_joining(missing, len(missing) * seconds_each)
            if mine := sorted(first_at[name] for name in missing if name not in theirs):
                with expecting(len(mine) * seconds_each):
                    admitted = admitted or self.admit()
                    await self._compute_rows(search, mine)
            for flight in set(theirs.values()):
                # It lacks what its request gave up on; the loop then takes those rows over.
                search.reused |= await asyncio.shield(flight.found)
        part = await off_loop(large, _gathered, search)
        after_reply(count_look_ups, len(first_at) - len(search.refused), len(search.computed))
        return part

    async def compute(self, plan: Plan, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function(loaded, plan, *arguments)` in a worker."""
        return await self._workers.run(perform, work_of(plan), function, *arguments)

    def admit(self) -> bool:
        """Refuse new work while the queue is full. Work that was admitted is never dropped."""
        if not self._workers.has_room(self._max_queue):
            raise Unavailable("The queue is full. Try again shortly.", code="overloaded")
        return True

    def _worth_joining(self, names: list[bytes], seconds_alone: float) -> dict[bytes, _Flight]:
        """A few rows don't wait for the end of a large batch that happens to hold them."""
        longest = max(QUICK_SECONDS, _LONGER_TO_JOIN * seconds_alone)
        flights = zip(names, map(self._in_flight.get, names), strict=True)
        return {name: flight for name, flight in flights if flight and flight.seconds <= longest}

    async def _compute_rows(self, search: _Search, missing: list[int]) -> None:
        flight = _Flight(asyncio.get_running_loop().create_future(), expected_seconds())
        names = (search.seals[at].name for at in missing)
        claimed = [name for name in names if name not in self._in_flight]
        self._in_flight.update(dict.fromkeys(claimed, flight))
        size = search.plan.rows_within(CHUNK_SECONDS, CHUNK_VALUES)
        if len(missing) * search.plan.seconds_per_row > _WORTH_SPLITTING_SECONDS:
            size = min(size, math.ceil(len(missing) / self._workers.size))
        chunks = (missing[start : start + size] for start in range(0, len(missing), size))

        async def work_through() -> None:
            for chunk in chunks:
                await self._compute_chunk(search, chunk)

        try:
            if len(missing) <= size:
                await self._compute_chunk(search, missing)
            else:
                async with asyncio.TaskGroup() as lanes:
                    for _ in range(self._workers.size):
                        lanes.create_task(work_through())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            for name in claimed:
                del self._in_flight[name]
            flight.found.set_result(search.computed)

    async def _compute_chunk(self, search: _Search, chunk: list[int]) -> None:
        plan, inputs = search.plan, search.inputs
        batch = inputs.batch if len(chunk) == len(search.seals) else inputs.batch.take(chunk)
        labels, metadata = (inputs.labels, inputs.metadata) if plan.is_dataset else (None, None)
        answers, refused, evaluations = await self.compute(
            plan, execute, batch, labels, search.skip, metadata
        )
        if refused and not search.skip:
            without_refused(inputs, {chunk[at]: error for at, error in refused.items()}, skip=False)
        search.refused |= {search.seals[chunk[at]].name: error for at, error in refused.items()}
        seals = [search.seals[position] for at, position in enumerate(chunk) if at not in refused]
        search.computed |= {seal.name: (answers, at) for at, seal in enumerate(seals)}
        metrics.labelled(metrics.MODEL_CALLS, plan.resolved.method).inc(evaluations)
        if isinstance(cache := self._cache, MemoryCache) and len(seals) == 1:
            after_reply(lambda: cache.keep(_sealed(seals, answers)))
        else:
            await cache.put(await off_loop(len(seals) > _QUICK_ROWS, _sealed, seals, answers))


def _seals(plan: Plan, inputs: Inputs, scores: Any) -> list[Seal]:
    """A key's cache is its own, unless caches are shared. Work under way goes by the same names."""
    ticket, digests = current_ticket(), inputs.batch.digests
    key = plan.key + ticket.owner.encode() * ticket.private_cache
    if plan.version.profile.remote:
        # Its model may change at any time, so an answer is reused only for the same prediction.
        now = [os.urandom(8)] * len(digests) if scores is None else scores.astype(np.float32)
        digests = [digest(row, bytes(own)) for row, own in zip(digests, now, strict=True)]
    if plan.is_dataset:
        labels = b"" if inputs.labels is None else inputs.labels.tobytes()
        digests = [digest(b"".join(digests), labels, orjson.dumps(inputs.metadata))]
    return [Seal(key, row) for row in digests]


def _opened(seals: Sequence[Seal], first_at: dict[bytes, int], stored: list[Any]) -> Found:
    entries = zip(first_at.items(), stored, strict=True)
    rows = {name: seals[at].open(entry) for (name, at), entry in entries}
    return {name: (Answers.of_row(row), 0) for name, row in rows.items() if row}


def _sealed(seals: list[Seal], answers: Answers) -> dict[bytes, bytes]:
    return {seal.name: seal.close(row) for seal, row in zip(seals, answers.by_row(), strict=True)}


def _gathered(search: _Search) -> Part:
    """The rows' answers in the order of the request."""
    if len(search.seals) == 1 and not search.refused:
        answers, at = (search.computed or search.reused)[search.seals[0].name]
        alone = answers if len(answers) == 1 else answers.take(np.array([at]))
        return Part(search.inputs, alone, [not search.computed])
    names, found = [seal.name for seal in search.seals], search.reused | search.computed
    refused = {at: search.refused[name] for at, name in enumerate(names) if name not in found}
    starts, total, positions = dict[Answers, int](), 0, []
    for answers, at in (found[name] for name in names if name in found):
        if answers not in starts:
            starts[answers], total = total, total + len(answers)
        positions.append(starts[answers] + at)
    answers = Answers.concat(list(starts))
    if positions != list(range(total)):
        answers = answers.take(np.array(positions, dtype=np.intp))
    cached = [name not in search.computed for name in names if name in found]
    return Part(without_refused(search.inputs, refused, search.skip), answers, cached)
