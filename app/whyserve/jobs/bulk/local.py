"""A run with no server, on this machine's cores."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count, groupby
from operator import itemgetter
from typing import TypeVar

from whyserve.core.errors import RemoteModelError, TimedOut, Unavailable, WhyserveError
from whyserve.core.inputs import Inputs
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.jobs.bulk.parts import finish, write_part
from whyserve.jobs.bulk.run import Run
from whyserve.jobs.bulk.source import Source
from whyserve.jobs.schedule import MAX_FAILURES
from whyserve.presentation.progress import OnProgress
from whyserve.results.view import Json
from whyserve.service.work import perform, work_of
from whyserve.storage import STORE_DOWN
from whyserve.workers.pool import ProcessPool

log = logging.getLogger(__name__)

T = TypeVar("T")

_STORE_PATIENCE_SECONDS = 300


def run_here(
    plan: Plan,
    request: ExplainRequest,
    bulk: Run,
    header: Json,
    rows: Source | Iterable[Inputs],
    workers: int,
    on_progress: OnProgress,
) -> Json:
    """Write the parts that are missing, and give what `_SUCCESS` holds."""
    folder = bulk.folder()
    written = folder.claim()
    done = sum(len(bulk.span(number)) for number in written)
    on_progress(done, bulk.rows)
    missing = (each for each in _parts(bulk, rows) if each[0] not in written)

    async def work_through(pool: ProcessPool) -> None:
        nonlocal done
        for number, own in missing:
            call = perform, work_of(plan), write_part, request, bulk, number, own
            await _with_retries(partial(pool.run, *call))
            on_progress(done := done + len(bulk.span(number)), bulk.rows)

    async def write_all() -> Json:
        pool = ProcessPool(min(workers, bulk.parts - len(written)))
        try:
            async with asyncio.TaskGroup() as lanes:
                for _ in range(pool.size):
                    lanes.create_task(work_through(pool))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await pool.close()
        return await _with_retries(partial(asyncio.to_thread, finish, bulk, header))

    try:
        return asyncio.run(write_all())
    except BaseException:
        with suppress(WhyserveError):
            folder.release()
        raise


def _parts(
    bulk: Run, rows: Source | Iterable[Inputs]
) -> Iterator[tuple[int, Source | list[Inputs]]]:
    """Workers read Parquet themselves. Any other file is read here, and sent to them."""
    if isinstance(rows, Source):
        return ((number, rows.within(bulk.span(number))) for number in range(bulk.parts))
    groups = groupby(_cut(rows, bulk.part_rows), itemgetter(0))
    return ((number, [piece for _, piece in own]) for number, own in groups)


def _cut(pieces: Iterable[Inputs], size: int) -> Iterator[tuple[int, Inputs]]:
    start = 0
    for piece in pieces:
        for number in range(start // size, max(0, start + piece.count - 1) // size + 1):
            yield number, piece.between(number * size, (number + 1) * size)
        start += piece.count


async def _with_retries(call: Callable[[], Awaitable[T]]) -> T:
    """As a job does: wait for a store that is down, and try a few times after a crash."""
    failures, down_since = count(1), None
    while True:
        try:
            return await call()
        except (Unavailable, RemoteModelError, TimedOut) as error:
            if error.code == STORE_DOWN:
                if down_since is None:
                    log.warning("%s Waiting for it.", error.detail)
                down_since = down_since or time.monotonic()
                gives_up = time.monotonic() - down_since > _STORE_PATIENCE_SECONDS
            else:
                gives_up = next(failures) == MAX_FAILURES
            if gives_up:
                error.add_note("The finished parts stay. Run the same command again to go on.")
                raise
        await asyncio.sleep(1)
