"""Check a job's request and rows, and write its folder."""

from __future__ import annotations

import asyncio
import math
import time
from dataclasses import dataclass
from pathlib import Path

import orjson

from whyserve.core.arrays import digest
from whyserve.core.errors import InvalidInput
from whyserve.engine.assemble import result_head
from whyserve.engine.inputs import check_fields_suit_method, check_id_count, parse_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import Reading
from whyserve.engine.request import ExplainRequest
from whyserve.jobs import inputs
from whyserve.jobs.chunk_runner import most_dataset_rows
from whyserve.jobs.folder import INPUTS, RECORD, JobRecord
from whyserve.jobs.idempotency import RELEASED_FIELDS, stable_fields
from whyserve.jobs.inputs import DataFile, Stored
from whyserve.registry.version import hash_file
from whyserve.results.parts import Head
from whyserve.results.reasons import ReasonsRequest
from whyserve.service.finder import rows_per_chunk, seconds_per_row
from whyserve.storage.files import write_whole
from whyserve.telemetry import tracing
from whyserve.workers.isolated import run_in_subprocess

_CHUNK_SECONDS = 0.5
_MAX_CHUNKS = 20_000  # each is a file
_RELEASED_METHODS = {
    *("linear_shap", "tree_shap", "exact_shap", "kernel_shap", "deep_shap", "deeplift", "lime"),
    *("integrated_gradients", "senet_gates", "permutation", "single_feature_auc"),
    *("tree_importance", "feature_selection"),
}


@dataclass(frozen=True)
class JobSubmission:
    """A job as it was posted."""

    request: ExplainRequest
    table: DataFile | None
    owner: str
    idempotency_key: str | None
    fresh: bool
    former_owners: tuple[str, ...] = ()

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
        stored = await asyncio.to_thread(_store_instances, folder / INPUTS, plan, request)
    else:
        check_fields_suit_method(plan, request)
        reading = plan.version.profile, Reading.of(plan, request), submission.table
        stored = await run_in_subprocess(inputs.store_table, folder / INPUTS, *reading)
        check_id_count(request, stored.rows)
    warnings, at_once = stored.warnings, stored.rows
    if plan.is_dataset:
        chunk_rows = stored.rows
        if stored.rows > (most := most_dataset_rows(plan)):
            at_once = most
            warnings.append(f"Measured on {most:,} of the {stored.rows:,} rows, drawn at random.")
    else:
        short = rows_per_chunk(plan, _CHUNK_SECONDS)
        chunk_rows = at_once = min(stored.rows, max(short, math.ceil(stored.rows / _MAX_CHUNKS)))
    head = result_head(
        plan, request, warnings, stored=request.instances is None, has_ids=stored.has_ids
    )
    job = JobRecord(
        format_version=_oldest_format(head),
        log_id=log_id,
        trace=tracing.current(),
        owner=submission.owner,
        digest=submission_digest,
        created_at=time.time(),
        head=head,
        is_dataset=plan.is_dataset,
        fresh=submission.fresh,
        timeout_s=request.timeout_s,
        rows=stored.rows,
        values_per_row=plan.values_per_row,
        chunk_rows=chunk_rows,
        chunk_seconds=at_once * seconds_per_row(plan),
        revision=plan.method.revision,
    )
    await asyncio.to_thread(write_whole, folder / RECORD, orjson.dumps(vars(job)))


def request_for_table(request: ExplainRequest, table: DataFile) -> ExplainRequest:
    """The request as planning must see it: with rows, and with labels if the file has them."""
    for field in ("instances", "labels"):
        if getattr(request, field):
            raise InvalidInput.at([field], "with a file, these come from its columns; see target")
    return request.model_copy(update={"instances": [], "labels": [] if table.target else None})


def _store_instances(folder: Path, plan: Plan, request: ExplainRequest) -> Stored:
    return inputs.store(
        folder, plan.scope.profile.schema, [parse_inputs(plan, request, request.instances)]
    )


def _oldest_format(head: Head) -> int:
    """1 if a worker of release 0.1 can run the job, so that a fleet can upgrade in turns."""
    request = head["request"]
    is_new = (
        request.keys() - {"model_id", *RELEASED_FIELDS[ExplainRequest]}
        or (request["reasons"] or {}).keys() - RELEASED_FIELDS[ReasonsRequest].keys()
        or request["units"] == "uncalibrated"
        or request["method"] not in _RELEASED_METHODS
        or "decision" in head
        or "absent" in request["options"]
    )
    return 2 if is_new else 1
