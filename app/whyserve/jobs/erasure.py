"""Take rows out of jobs. Each step is safe to repeat, and to run beside workers and other erasures.

An erasure is first noted in the job's `erasures.json`, and then each file that holds the rows is
rewritten atomically. A worker reads that note again after it has written a chunk. So whichever of
the two comes second sees the other's write, and scrubs the chunk.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Set
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.errors import Unavailable
from whyserve.core.ids import SUBJECT_BYTES, instance_digest, query_in, subject_hash
from whyserve.jobs.chunks import packed_block, read_block
from whyserve.jobs.folder import (
    DAMAGE,
    ENDING,
    INPUTS,
    QUERIES,
    RECORD,
    RIVALS,
    SUBJECTS,
    JobFolder,
)
from whyserve.jobs.inputs import subject_hashes
from whyserve.jobs.older_formats import OLDER_CHUNKS, LineChunk, read_record
from whyserve.jobs.record import Ending, Erasures, JobRecord
from whyserve.jobs.upgrading import remove_older_files
from whyserve.modalities.vocabulary import without_quoted_values
from whyserve.results import KINDS
from whyserve.service.erasure import JobRows

BACKGROUND_ERASED = "A row of the request's background was erased, so this can't be replayed."
_LOST = 255  # fills the hash of a rival that was erased


def rows_of(folder: JobFolder, subject: str) -> JobRows:
    job = folder.job
    if not job.is_current:
        _index_subjects(folder)
    index = b""
    with suppress(FileNotFoundError):  # its rows are all gone
        index = folder.storage.get(folder.key(SUBJECTS))
    hashes = np.frombuffer(index, f"V{SUBJECT_BYTES}")
    places = np.flatnonzero(hashes == np.void(subject_hash(subject))).tolist()
    if query := query_in(subject):
        places = np.flatnonzero(folder.queries() == query).tolist()
    return JobRows(folder.id, job.owner, places, job.log_id is not None, _digests(folder, places))


def erase_rows(folder: JobFolder, places: Set[int]) -> None:
    job, storage = folder.job, folder.storage

    def note(erasures: Erasures) -> None:
        erasures.rows = sorted({*erasures.rows, *places})
        # A dataset method's result can't be derived again without some of its rows.
        shows_them = KINDS[job.section].shows_values or len(erasures.rows) == job.rows
        erasures.deleted |= job.is_dataset and shows_them

    folder.note_erasure(note)
    for block in {bisect_right(job.blocks, place) - 1 for place in places} if job.blocks else ():
        storage.update(folder.key(INPUTS, job.blocks[block]), partial(_scrubbed_block, places))
    _scrub(folder, {place // job.chunk_rows for place in places})
    # The index goes last, since it is how an interrupted erasure finds the rows again.
    for index in SUBJECTS, QUERIES:
        storage.update(folder.key(index), partial(_filled, places, 0))


def _digests(folder: JobFolder, places: list[int]) -> set[bytes]:
    """Of these rows' values, by which a background's row with no id is recognised."""
    job, rows = folder.job, list[Any]()
    for place in places:
        with suppress(Unavailable):  # the job has just ended, or it has no result
            if folder.ended_at():
                chunk = folder.chunk(place // job.chunk_rows, Erasures())
                rows += chunk.listed(place, place + 1).instances
            else:
                (inputs,) = folder.inputs(range(place, place + 1))
                rows += job.view.presentation.modality.show(inputs.batch)
    return {instance_digest(row) for row in rows if row}


def erase_background(folder: JobFolder, subject: str, digests: Set[bytes]) -> bool:
    """Erase the background rows that have this id, or have none and equal one of these rows.

    True if the background has lost a row, now or earlier.
    """

    def erased(job: JobRecord) -> list[int]:
        rows = job.header["request"]["background"]
        rows = rows if isinstance(rows, list) else []
        return [
            at
            for at, (row, own) in enumerate(
                zip(rows, job.background_ids or [None] * len(rows), strict=True)
            )
            if row
            and (own == subject_hash(subject).hex() if own else instance_digest(row) in digests)
        ]

    def scrubbed(content: bytes) -> bytes | None:
        job = read_record(content)
        if not (places := erased(job)):
            return None
        for at in places:
            job.header["request"]["background"][at] = None
        job.background_ids = [
            None if at in places else x for at, x in enumerate(job.background_ids)
        ]
        warnings = [*without_quoted_values(job.header["warnings"]), BACKGROUND_ERASED]
        job.header["warnings"] = list(dict.fromkeys(warnings))
        return job.model_dump_json().encode()

    if erased(folder.job):
        folder.storage.update(folder.key(RECORD), scrubbed)
        return True
    return BACKGROUND_ERASED in folder.job.header["warnings"]


def erase_rivals(folder: JobFolder, subject: str, digests: Set[bytes]) -> bool:
    """Erase the rows whose rival has this id, or has none and equals one of these rows.

    True if the job has lost such a row, now or earlier.
    """
    if "against" not in folder.job.header["request"]:
        return False
    index = b""
    with suppress(FileNotFoundError):  # its rows are all gone
        index = folder.storage.get(folder.key(RIVALS))
    theirs = b"".join([subject_hash(subject), *(each[:SUBJECT_BYTES] for each in digests)])
    hashes = np.frombuffer(index, np.uint64)
    if places := set(np.flatnonzero(np.isin(hashes, np.frombuffer(theirs, np.uint64))).tolist()):
        erase_rows(folder, places)
        folder.storage.update(folder.key(RIVALS), partial(_filled, places, _LOST))
    return bool(places) or bytes([_LOST] * SUBJECT_BYTES) in index


def drop_unattributed_quotes(folder: JobFolder) -> None:
    """Formats 1 and 2 kept no ids for a summary or a failure, whose warnings may quote anyone.

    Nor does a job with a source, whose error may.
    """
    job = folder.job
    if job.bulk:
        folder.withhold_error()
    if job.is_current or without_quoted_values(job.header["warnings"]) == job.header["warnings"]:
        return
    if job.is_dataset:
        key = folder.key(OLDER_CHUNKS, 0)
        folder.storage.update(
            key, lambda content: LineChunk(content, job, 0).erasing(set()).content
        )
    if job.is_summary or len(folder.finished_chunks()) < job.chunks:
        folder.storage.update(folder.key(RECORD), _without_quotes)


def expire(folder: JobFolder, before: float) -> None:
    """Erase the rows that were explained before a time, if they could name a person."""
    job = folder.job
    if job.created_at >= before or not job.expires:
        return
    ending = folder.ending()  # not the file's time, which an erasure may have changed
    is_over = ending is not None and ending.at < before
    if is_over and not folder.storage.modified(folder.key(SUBJECTS)) and folder.erasures().before:
        return  # an earlier pass has finished with it

    def note(erasures: Erasures) -> None:
        erasures.before = max(erasures.before, before)
        erasures.deleted |= job.is_dataset and is_over

    folder.note_erasure(note)
    _scrub(folder, set(folder.finished_chunks()))
    if is_over:
        _forget_rows(folder)


def delete_result(folder: JobFolder) -> None:
    """Of a job that has ended. Its record stays, so that a retry doesn't bring the rows back."""
    folder.note_erasure(lambda erasures: setattr(erasures, "deleted", True))
    _scrub(folder, {0})
    _forget_rows(folder)


def _scrub(folder: JobFolder, chunks: Set[int]) -> None:
    erasures = folder.erasures()
    for number in chunks:
        folder.scrub(number, erasures)
    folder.withhold_error()
    if folder.job.is_current:
        remove_older_files(folder)
    else:
        folder.storage.update(folder.key(RECORD), _without_quotes)
        folder.storage.update(folder.key(ENDING), _without_totals)


def _forget_rows(folder: JobFolder) -> None:
    """What is left of the rows once no chunk holds one."""

    def without_background(content: bytes) -> bytes:
        job = read_record(_without_quotes(content))
        if isinstance(rows := job.header["request"]["background"], list):
            job.header["request"]["background"], job.background_ids = [None] * len(rows), []
        return job.model_dump_json().encode()

    folder.storage.update(folder.key(RECORD), without_background)
    folder.storage.delete(folder.key(INPUTS))
    folder.storage.delete(folder.key(RIVALS))
    folder.storage.delete(folder.key(QUERIES))
    folder.storage.delete(folder.key(SUBJECTS))


def _scrubbed_block(places: Set[int], content: bytes) -> bytes:
    with suppress(*DAMAGE):
        return packed_block(read_block(content).erasing(places))
    return b""  # no worker can open it, but its bytes may still hold the rows


def _filled(places: Set[int], byte: int, content: bytes) -> bytes:
    hashes = np.frombuffer(content, np.uint8).reshape(-1, SUBJECT_BYTES).copy()
    hashes[list(places) if content else []] = byte  # a job with no ids has an empty index
    return hashes.tobytes()


def _without_quotes(content: bytes) -> bytes:
    job = read_record(content)
    job.header["warnings"] = without_quoted_values(job.header["warnings"])
    return job.model_dump_json().encode()


def _without_totals(content: bytes) -> bytes:
    return Ending.model_validate_json(content).model_dump_json().encode()


def _index_subjects(folder: JobFolder) -> None:
    """Formats 1 and 2 have the ids only in their results."""
    if folder.storage.modified(folder.key(SUBJECTS)) is None:
        ids, erasures = dict[int, Any](), folder.erasures()
        for number in folder.finished_chunks():
            chunk = folder.chunk(number, erasures)
            assert isinstance(chunk, LineChunk)
            ids |= chunk.ids()
        hashes = subject_hashes(ids, range(folder.job.rows if ids else 0))
        folder.storage.put_if_absent(folder.key(SUBJECTS), hashes)
