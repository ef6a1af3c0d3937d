"""Find each row's record: in the cache, in a request under way, or by computing it."""

from __future__ import annotations

import asyncio
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from whyserve.cache.memory import TAG_BYTES, Cache
from whyserve.core.arrays import Floats, digest
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, Unavailable
from whyserve.engine.execute import check_unchanged, execute
from whyserve.engine.plan import Plan
from whyserve.modalities.faults import renumbered
from whyserve.telemetry import metrics
from whyserve.workers.calls import QUICK_SECONDS
from whyserve.workers.pool import Workers
from whyserve.workers.tickets import current_ticket, expected_seconds, expecting

# Short chunks keep finished rows cached past a timeout, and spread a batch over the workers.
CHUNK_SECONDS = 0.25
_CHUNK_VALUES = 50_000
_SECONDS_PER_VALUE = 1.5e-6  # to turn one attribution into JSON
_WORTH_SPLITTING_SECONDS = 0.004
_LONGER_TO_JOIN = 4

Entries = dict[bytes, bytes]


class Found(NamedTuple):
    record: bytes
    cached: bool
    fault: str | None = None  # in place of the record, if the model refused the row


class _Flight(NamedTuple):
    """Rows that some request is computing."""

    entries: asyncio.Future[Entries]
    seconds: float


def seconds_per_row(plan: Plan) -> float:
    model_seconds = plan.cost * plan.version.profile.seconds_per_row
    return model_seconds + plan.values_per_row * _SECONDS_PER_VALUE


def rows_per_chunk(plan: Plan, seconds: float = CHUNK_SECONDS) -> int:
    return max(1, min(int(seconds / seconds_per_row(plan)), _CHUNK_VALUES // plan.values_per_row))


def row_tag(row: Floats) -> bytes:
    """Each cache key of a row starts with this, so that they can all be found and erased."""
    return hashlib.sha256(row.tobytes()).digest()[:TAG_BYTES]


def _cache_prefix(plan: Plan) -> bytes:
    """Work under way is found by the same keys, so a private cache keeps that apart too."""
    ticket = current_ticket()
    return digest(plan.key, ticket.owner.encode()) if ticket.private_cache else plan.key


class RecordFinder:
    def __init__(self, cache: Cache, workers: Workers, max_queue: float = math.inf) -> None:
        self._cache = cache
        self._workers = workers
        self._max_queue = max_queue
        self._in_flight: dict[bytes, _Flight] = {}

    async def for_rows(
        self,
        plan: Plan,
        rows: Batch,
        fresh: bool = False,
        first_instance: int = 0,
        skip: bool = False,
    ) -> list[Found]:
        """`first_instance` is the number by which an error names the first of these rows.

        Past 0 they continue a request that was let in, so a full queue doesn't refuse them.
        """
        prefix = _cache_prefix(plan)
        keys = [
            row_tag(row) + hashlib.sha256(prefix + row.tobytes()).digest() for row in rows.values
        ]

        def chunks(missing: list[int]) -> Iterator[tuple[list[int], Batch, None]]:
            size = rows_per_chunk(plan)
            if len(missing) * seconds_per_row(plan) > _WORTH_SPLITTING_SECONDS:
                size = min(size, math.ceil(len(missing) / self._workers.size))
            for start in range(0, len(missing), size):
                part = missing[start : start + size]
                yield part, rows if len(part) == len(rows) else rows.take(part), None

        try:
            return await self._find(
                plan, keys, chunks, fresh, seconds_per_row(plan), first_instance > 0, skip
            )
        except InvalidInput as error:
            raise renumbered(error, first_instance) from None

    async def for_dataset(
        self, plan: Plan, rows: Batch, labels: Floats | None, fresh: bool = False
    ) -> Found:
        given = rows.values.tobytes(), b"" if labels is None else labels.tobytes()
        key, seconds = digest(_cache_prefix(plan), *given), len(rows) * seconds_per_row(plan)
        found = await self._find(plan, [key], lambda _: iter([([0], rows, labels)]), fresh, seconds)
        return found[0]

    def admit(self) -> None:
        """Refuse new work while the queue is full. Work that was admitted is never dropped."""
        if not self._workers.has_room(self._max_queue):
            raise Unavailable("The queue is full. Try again shortly.", code="overloaded")

    async def _find(
        self,
        plan: Plan,
        keys: list[bytes],
        chunks: _Chunks,
        fresh: bool,
        seconds_each: float,
        admitted: bool = False,
        skip: bool = False,
    ) -> list[Found]:
        first_at = {key: at for at, key in reversed(list(enumerate(keys)))}
        reused: Entries = {}
        computed: Entries = {}
        refused: dict[bytes, str] = {}
        if not fresh:
            stored = await self._cache.get(list(first_at))
            reused = {key: value for key, value in zip(first_at, stored, strict=True) if value}
        while missing := [
            k for k in first_at if not (k in reused or k in computed or k in refused)
        ]:
            theirs = {} if fresh else self._worth_joining(missing, len(missing) * seconds_each)
            if mine := [key for key in missing if key not in theirs]:
                places = sorted(map(first_at.__getitem__, mine))
                with expecting(len(mine) * seconds_each):
                    if not admitted:
                        self.admit()
                    admitted = True
                    computed |= await self._compute(
                        plan, keys, places, chunks, refused if skip else None
                    )
            for flight in set(theirs.values()):
                # It lacks what its request gave up on; the loop then takes those rows over.
                reused |= await asyncio.shield(flight.entries)
        if plan.version.profile.remote and not computed:
            with expecting(plan.version.profile.seconds_per_row):
                if not admitted:
                    self.admit()
                await self._workers.run(check_unchanged, plan.work)
        metrics.CACHE_MISSES.inc(len(computed))
        metrics.CACHE_HITS.inc(len(reused.keys() & first_at.keys() - computed.keys()))
        return [
            Found(computed[k], False)
            if k in computed
            else Found(reused.get(k, b""), True, refused.get(k))
            for k in keys
        ]

    def _worth_joining(self, keys: list[bytes], seconds_alone: float) -> dict[bytes, _Flight]:
        """A few rows don't wait for the end of a large batch that happens to hold them."""
        longest = max(QUICK_SECONDS, _LONGER_TO_JOIN * seconds_alone)
        flights = zip(keys, map(self._in_flight.get, keys), strict=True)
        return {key: flight for key, flight in flights if flight and flight.seconds <= longest}

    async def _compute(
        self,
        plan: Plan,
        keys: Sequence[bytes],
        missing: list[int],
        chunks: _Chunks,
        refused: dict[bytes, str] | None,
    ) -> Entries:
        """A row that the model refuses goes to `refused`, or else fails them all."""
        flight = _Flight(asyncio.get_running_loop().create_future(), expected_seconds())
        claimed = [keys[at] for at in missing if keys[at] not in self._in_flight]
        self._in_flight.update(dict.fromkeys(claimed, flight))
        computed: Entries = {}
        pending = chunks(missing)

        async def work_through() -> None:
            for part, rows, labels in pending:
                records = await self._execute(plan, part, rows, labels, refused is not None)
                entries = {}
                for at, record in zip(part, records, strict=True):
                    if isinstance(record, bytes):
                        entries[keys[at]] = record
                    elif refused is not None:
                        refused[keys[at]] = record
                computed.update(entries)
                await self._cache.put(entries)

        try:
            if len(missing) == 1:
                await work_through()
            else:
                async with asyncio.TaskGroup() as lanes:
                    for _ in range(min(self._workers.size, len(missing))):
                        lanes.create_task(work_through())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            for key in claimed:
                del self._in_flight[key]
            flight.entries.set_result(computed)
        return computed

    async def _execute(
        self, plan: Plan, part: list[int], rows: Batch, labels: Floats | None, skip: bool
    ) -> list[bytes | str]:
        """Each row's record or, with `skip`, the reason that it has none."""
        try:
            computed = await self._workers.run(execute, plan.work, rows, labels)
        except InvalidInput as error:
            if error.code not in _FAULTS_OF_A_ROW or len(part) != len(rows):
                raise
            if len(part) == 1 and skip:
                return [error.detail]
            if len(part) == 1:
                raise InvalidInput.at(["instances", part[0]], error.detail, error.code) from error
            # Halve the chunk until the row at fault is found.
            half = len(part) // 2
            first = await self._execute(plan, part[:half], rows.take(slice(half)), None, skip)
            return first + await self._execute(
                plan, part[half:], rows.take(slice(half, None)), None, skip
            )
        metrics.labelled(metrics.MODEL_CALLS, plan.work.method).inc(computed.evaluations)
        return [*computed.records]


_Chunks = Callable[[list[int]], Iterator[tuple[list[int], Batch, Floats | None]]]
_FAULTS_OF_A_ROW = ("model_refused_input", "non_finite_prediction", "non_finite_attribution")
