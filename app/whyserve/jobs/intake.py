"""Check a job's request and rows, and write its folder."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass
from pathlib import Path

import orjson

from whyserve.config.settings import Settings
from whyserve.core.arrays import digest
from whyserve.core.errors import InvalidInput
from whyserve.engine.files import DataFile
from whyserve.engine.inputs import check_fields_suit_method, parse_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader
from whyserve.engine.views import header_for, view_for
from whyserve.jobs.bulk.run import Run, check_request
from whyserve.jobs.bulk.source import Source
from whyserve.jobs.chunk_runner import most_dataset_rows
from whyserve.jobs.folder import INPUTS, RECORD, SOURCE
from whyserve.jobs.idempotency import stable_fields
from whyserve.jobs.inputs import Stored, store, store_file, store_read
from whyserve.jobs.record import JobRecord
from whyserve.jobs.request import JobRequest
from whyserve.presentation.reports.tables import check_wide
from whyserve.readers import Dialect
from whyserve.registry.version import hash_file
from whyserve.service.finder import CHUNK_VALUES
from whyserve.service.recording import background_ids
from whyserve.storage.data import open_data
from whyserve.storage.files import write_whole
from whyserve.telemetry import tracing
from whyserve.workers.isolated import run_in_subprocess

_CHUNK_SECONDS = 0.5
_CHUNK_BYTES = 2**21  # of inputs, which matters for long texts and for images
_MAX_CHUNKS = 20_000  # each is a file
# A larger job would push everything else out of the row cache, so it goes past it.
_CACHED_ROWS, _CACHED_VALUES = 10_000, 1_000_000
_UNCACHED_CHUNK_VALUES = 300_000
_NOT_RECORDED = "These rows are not in the decision log. The destination is their only record."


@dataclass(frozen=True)
class JobSubmission:
    """A job as it was posted."""

    request: JobRequest
    table: DataFile | None
    owner: str
    idempotency_key: str | None
    fresh: bool
    former_owners: tuple[str, ...] = ()  # what `owner` was before its keys were named
    dialect: Dialect | None = None  # of a source

    def digest(self) -> str:
        parts = [orjson.dumps(self.request, stable_fields, orjson.OPT_SORT_KEYS)]
        if table := self.table:
            reading = [hash_file(table.path), table.dialect, table.target]
            parts.append(orjson.dumps(reading, stable_fields))
        if self.dialect:
            parts.append(orjson.dumps(self.dialect, stable_fields))
        return digest(*parts).hex()

    def check(self, settings: Settings) -> None:
        """Check a source and a destination. Planning then sees a request with rows."""
        request = self.request
        if request.source is None and request.destination is None:
            return
        if request.source is None or request.destination is None or self.table:
            raise InvalidInput.at(["source"], "give source and destination together, and no rows")
        open_data(request.source, settings.data_roots)
        open_data(request.destination, settings.data_roots)
        check_request(request, settings.registry, request.destination)
        request.instances = []


async def write_job(
    folder: Path,
    plan: Plan,
    submission: JobSubmission,
    submission_digest: str,
    log_id: str | None,
    settings: Settings,
) -> JobRecord:
    request, bulk = submission.request, None
    check_fields_suit_method(plan, request)
    has_table = not (plan.is_dataset or request.group_by)
    reader = InputReader(plan, request, request.keep if has_table or request.source else None)
    if request.source:
        stored, bulk = await _plan_run(folder, plan, submission, reader, settings)
    elif submission.table:
        stored = await run_in_subprocess(store_file, folder, reader, submission.table)
    else:
        stored = await asyncio.to_thread(_store_instances, folder, plan, request, reader)
    if request.keep and not bulk:
        await asyncio.to_thread(check_wide, view_for(plan, request, has_ids=False), stored.carried)
    header = header_for(plan, request, has_ids=stored.has_ids)
    header["warnings"] += stored.warnings
    uses_cache = stored.rows <= min(_CACHED_ROWS, _CACHED_VALUES // plan.values_per_row)
    if bulk:
        chunk_rows = at_once = bulk.part_rows
    elif plan.is_dataset:
        chunk_rows, at_once = stored.rows, min(stored.rows, most_dataset_rows(plan))
        if at_once < stored.rows:
            some = "whole queries with up to " * stored.has_queries + f"{at_once:,}"
            drawn = f"Measured on {some} of the {stored.rows:,} rows, drawn at random."
            header["warnings"].append(drawn)
    else:
        # Recording makes JSON of a chunk's rows, as the cache makes an entry of each.
        values = CHUNK_VALUES if uses_cache or log_id else _UNCACHED_CHUNK_VALUES
        short = plan.rows_within(_CHUNK_SECONDS, values)
        short = min(short, math.ceil(_CHUNK_BYTES / stored.bytes_per_row), stored.rows)
        chunk_rows = at_once = max(1, short, math.ceil(stored.rows / _MAX_CHUNKS))
    job = JobRecord(
        owner=submission.owner,
        digest=submission_digest,
        created_at=time.time(),
        header=header,
        terms=plan.version.terms,
        background_ids=background_ids(plan, request),
        has_ids=stored.has_ids,
        has_labels=stored.has_labels,
        has_queries=stored.has_queries,
        carried=stored.carried,
        bulk=bulk,
        is_dataset=plan.is_dataset,
        fresh=submission.fresh,
        uses_cache=uses_cache or plan.is_dataset,
        timeout_s=request.timeout_s,
        rows=stored.rows,
        values_per_row=plan.values_per_row,
        blocks=stored.blocks,
        chunk_rows=chunk_rows,
        chunk_seconds=bulk.part_seconds if bulk else at_once * plan.seconds_per_row,
        log_id=log_id,
        trace=tracing.current(),
    )
    await asyncio.to_thread(lambda: write_whole(folder / RECORD, job.model_dump_json().encode()))
    return job


def _store_instances(folder: Path, plan: Plan, request: JobRequest, reader: InputReader) -> Stored:
    if request.instances is not None:
        inputs = reader.read(request.instances, request.labels)
        reader.check_id_count(inputs.count)
    else:
        inputs, warnings = parse_inputs(plan, request, None)
        reader.warn(warnings)
        if request.keep:
            raise InvalidInput.at(["keep"], "give the rows whose columns these are")
    return store_read(folder, reader, [inputs])


async def _plan_run(
    folder: Path, plan: Plan, submission: JobSubmission, reader: InputReader, settings: Settings
) -> tuple[Stored, Run]:
    request, dialect = submission.request, submission.dialect or Dialect()
    source, reader = await run_in_subprocess(
        _survey, request.source, settings.data_roots, dialect, reader
    )

    def plan_run() -> tuple[Stored, Run]:
        bulk = Run.plan(plan, request, reader, source, str(request.destination))
        stored = store(folder, [], plan.version.profile.schema)
        write_whole(folder / INPUTS / SOURCE, source.model_dump_json().encode())
        stored.rows = bulk.rows
        stored.warnings = [_NOT_RECORDED] * (settings.record and request.record is None)
        return stored, bulk

    return await asyncio.to_thread(plan_run)


def _survey(
    location: str, roots: list[str], dialect: Dialect, reader: InputReader
) -> tuple[Source, InputReader]:
    return Source.survey(location, roots, dialect, reader), reader
