"""Check a job's request and rows, and write its folder."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass
from pathlib import Path

import orjson

from whyserve.core.arrays import digest
from whyserve.engine.files import DataFile
from whyserve.engine.inputs import check_fields_suit_method, parse_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader
from whyserve.engine.request import ExplainRequest
from whyserve.engine.views import header_for
from whyserve.jobs.chunk_runner import most_dataset_rows
from whyserve.jobs.folder import RECORD
from whyserve.jobs.idempotency import stable_fields
from whyserve.jobs.inputs import Stored, store, store_file
from whyserve.jobs.record import JobRecord
from whyserve.registry.version import hash_file
from whyserve.service.finder import CHUNK_VALUES
from whyserve.service.recording import background_ids
from whyserve.storage.files import write_whole
from whyserve.telemetry import tracing
from whyserve.workers.isolated import run_in_subprocess

_CHUNK_SECONDS = 0.5
_CHUNK_BYTES = 2**21  # of inputs, which matters for long texts and for images
_MAX_CHUNKS = 20_000  # each is a file


@dataclass(frozen=True)
class JobSubmission:
    """A job as it was posted."""

    request: ExplainRequest
    table: DataFile | None
    owner: str
    idempotency_key: str | None
    fresh: bool
    former_owners: tuple[str, ...] = ()  # what `owner` was before its keys were named

    def digest(self) -> str:
        parts = [orjson.dumps(self.request, stable_fields, orjson.OPT_SORT_KEYS)]
        if table := self.table:
            reading = [hash_file(table.path), table.dialect, table.target]
            parts.append(orjson.dumps(reading, stable_fields))
        return digest(*parts).hex()


async def write_job(
    folder: Path, plan: Plan, submission: JobSubmission, submission_digest: str, log_id: str | None
) -> None:
    request = submission.request
    if submission.table is None:
        stored = await asyncio.to_thread(_store_instances, folder, plan, request)
    else:
        check_fields_suit_method(plan, request)
        reader = InputReader(plan, request)
        stored = await run_in_subprocess(store_file, folder, reader, submission.table)
    header = header_for(plan, request, has_ids=stored.has_ids)
    header["warnings"] += stored.warnings
    if plan.is_dataset:
        chunk_rows, at_once = stored.rows, min(stored.rows, most_dataset_rows(plan))
        if at_once < stored.rows:
            drawn = f"Measured on {at_once:,} of the {stored.rows:,} rows, drawn at random."
            header["warnings"].append(drawn)
    else:
        short = plan.rows_within(_CHUNK_SECONDS, CHUNK_VALUES)
        short = min(short, math.ceil(_CHUNK_BYTES / stored.bytes_per_row))
        chunk_rows = at_once = min(stored.rows, max(short, math.ceil(stored.rows / _MAX_CHUNKS)))
    job = JobRecord(
        owner=submission.owner,
        digest=submission_digest,
        created_at=time.time(),
        header=header,
        terms=plan.version.terms,
        background_ids=background_ids(plan, request),
        has_ids=stored.has_ids,
        has_labels=stored.has_labels,
        is_dataset=plan.is_dataset,
        fresh=submission.fresh,
        timeout_s=request.timeout_s,
        rows=stored.rows,
        values_per_row=plan.values_per_row,
        blocks=stored.blocks,
        chunk_rows=chunk_rows,
        chunk_seconds=at_once * plan.seconds_per_row,
        log_id=log_id,
        trace=tracing.current(),
    )
    await asyncio.to_thread(lambda: write_whole(folder / RECORD, job.model_dump_json().encode()))


def _store_instances(folder: Path, plan: Plan, request: ExplainRequest) -> Stored:
    inputs, warnings = parse_inputs(plan, request, request.instances)
    stored = store(folder, [inputs])
    stored.warnings = warnings
    return stored
