"""Write a job's rows to disk as they are read, a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.errors import TooLarge
from whyserve.core.ids import SUBJECT_BYTES, RowId, instance_digest, subject_hash
from whyserve.core.inputs import Inputs, Metadata
from whyserve.core.kept import Carried
from whyserve.core.schema import Schema
from whyserve.engine.files import DataFile, read_inputs
from whyserve.engine.reading import InputReader
from whyserve.jobs.chunks import packed_block
from whyserve.jobs.folder import ERASURES, INPUTS, QUERIES, RIVALS, SUBJECTS
from whyserve.modalities import modality_of
from whyserve.results.totals import check_cohort_count
from whyserve.storage.files import flush_to_disk, make_folder, storing, write_whole

MAX_JOB_ROWS = 1_000_000

_BLOCK_BYTES = 2**20
_BLOCK_ROWS = 20_000


@dataclass
class Stored:
    rows: int = 0
    blocks: list[int] = field(default_factory=list)  # the first row of each
    bytes_per_row: float = 1  # on average, in the block whose rows are largest
    has_ids: bool = False
    has_labels: bool = False
    has_queries: bool = False
    carried: Carried = field(default_factory=Carried)
    warnings: list[str] = field(default_factory=list)


def store_file(folder: Path, reader: InputReader, file: DataFile) -> Stored:
    return store_read(folder, reader, read_inputs(reader, file, MAX_JOB_ROWS))


def store_read(folder: Path, reader: InputReader, pieces: Iterable[Inputs]) -> Stored:
    stored = store(folder, pieces, reader.profile.schema)
    stored.carried, stored.warnings = reader.carried, list(reader.warnings)
    stored.has_ids |= reader.carried.id_column is not None  # even with no rows
    if any(keys := reader.metadata.query_keys):
        with storing("The job"):
            write_whole(folder / QUERIES, keys.tobytes())
            flush_to_disk(folder)
        stored.has_queries = True
    return stored


def store(folder: Path, pieces: Iterable[Inputs], schema: Schema) -> Stored:
    """Make a job's folder, with every file but its record."""
    stored, cohorts, subjects, rivals = Stored(), set[Any](), bytearray(), bytearray()
    with storing("The job"):
        make_folder(folder / INPUTS)
        for block in (block for piece in pieces if piece.count for block in _blocks(piece)):
            if (rows := stored.rows + block.count) > MAX_JOB_ROWS:
                raise TooLarge(f"A job is limited to {MAX_JOB_ROWS:,} rows. Split the file.")
            check_cohort_count(cohorts := cohorts | set(block.cohorts or ()))
            write_whole(folder / INPUTS / str(stored.rows), packed_block(block))
            stored.blocks.append(stored.rows)
            if block.ids is not None:
                subjects += subject_hashes(block.ids_by_place(), range(stored.rows, rows))
            if block.batch.rivals is not None:
                rivals += _rival_hashes(block, schema, range(stored.rows, rows))
            stored.bytes_per_row = max(stored.bytes_per_row, _size(block) / block.count)
            stored.rows, stored.has_ids = rows, block.ids is not None
            stored.has_labels = block.labels is not None
        write_whole(folder / SUBJECTS, bytes(subjects))
        if rivals:
            write_whole(folder / RIVALS, bytes(rivals))
        write_whole(folder / ERASURES, b"{}")
        flush_to_disk(folder / INPUTS, folder)
    return stored


def subject_hashes(ids: dict[int, RowId], places: range) -> bytes:
    """A row with no id has zeros, as an erased one has."""
    return b"".join(subject_hash(ids[at]) if at in ids else bytes(SUBJECT_BYTES) for at in places)


def _rival_hashes(block: Inputs, schema: Schema, places: range) -> bytes:
    """What an erasure knows each row's rival by: its id, or else its values."""
    shown = modality_of(schema).show(block.batch.rivals) if block.batch.rivals else []
    rows = zip(block.instances.tolist(), shown, block.metadata or repeat(Metadata()), strict=False)
    hashes = {
        at: bytes.fromhex(known.get("rival", "")) or instance_digest(rival)[:SUBJECT_BYTES]
        for at, rival, known in rows
    }
    return b"".join(hashes.get(at, bytes(SUBJECT_BYTES)) for at in places)


def _size(inputs: Inputs) -> int:
    return inputs.batch.nbytes + (inputs.kept.table.nbytes if inputs.kept else 0)


def _blocks(piece: Inputs) -> Iterator[Inputs]:
    count = np.ceil(_size(piece) / _BLOCK_BYTES) or 1
    for block in piece.split(min(_BLOCK_ROWS, int(np.ceil(piece.count / count)))):
        # Texts differ in length, so one block may have got all the long ones.
        is_large = block.count > 1 and _size(block) > 4 * _BLOCK_BYTES
        yield from _blocks(block) if is_large else [block]
