"""Rewrite an unfinished job of format 1 or 2 in the current format. It then starts again."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.inputs import Inputs
from whyserve.jobs.folder import ERASURES, INPUTS, RECORD, SUBJECTS, JobFolder
from whyserve.jobs.inputs import store
from whyserve.jobs.older_formats import OLDER_CHUNKS, read_record
from whyserve.jobs.record import FORMAT_VERSION
from whyserve.methods.revisions import revisions_of
from whyserve.modalities.vocabulary import without_quoted_values
from whyserve.registry import Registry
from whyserve.registry.version import ModelVersion

_ROWS, _LABELS, _TEXTS = "rows.f64", "labels.f64", "texts.sqlite"
_ROWS_AT_ONCE = 1_000
_OF_BACKGROUND = "Background: "


def upgrade(folder: JobFolder, registry: Registry) -> None:
    """Any number of servers may do this at once. No file that one wrote is replaced by another."""
    job, storage = folder.job, folder.storage
    version = registry.get(job.header["model"]["id"], job.header["model"]["version"])
    with registry.staging() as staging, folder.reading():
        for name in {_ROWS, _LABELS, _TEXTS}.intersection(storage.list(folder.key(INPUTS))):
            storage.download(folder.key(INPUTS, name), staging / name)
        pieces = _pieces(staging, version, job.rows)
        stored = store(built := staging / "job", pieces, version.profile.schema)
        for name in [*(f"{INPUTS}/{start}" for start in stored.blocks), SUBJECTS, ERASURES]:
            storage.put_if_absent(folder.key(name), (built / name).read_bytes())
    changes = {
        "format_version": FORMAT_VERSION,
        "terms": version.terms,
        "blocks": stored.blocks,
    }
    changes |= {"has_ids": stored.has_ids, "has_labels": stored.has_labels}

    def upgraded(content: bytes) -> bytes:
        record = read_record(content).model_copy(update=changes)
        # All its numbers will now be this release's.
        record.header["revision"] = revisions_of(record.header["method"], version.profile.schema)
        # Those about the rows' values are now derived from the rows.
        warnings = record.header["warnings"]
        kept = without_quoted_values(warnings)
        kept += [text for text in warnings if text.startswith(_OF_BACKGROUND)]
        record.header["warnings"] = [text for text in warnings if text in kept]
        return record.model_dump_json().encode()

    storage.update(folder.key(RECORD), upgraded)
    remove_older_files(folder)


def remove_older_files(folder: JobFolder) -> None:
    """What an upgrade leaves of a job's older files."""
    for key in [*(f"{INPUTS}/{name}" for name in (_ROWS, _LABELS, _TEXTS)), OLDER_CHUNKS]:
        folder.storage.delete(folder.key(key))


def _pieces(files: Path, version: ModelVersion, count: int) -> Iterator[Inputs]:
    profile, labels = version.profile, None
    values = np.memmap(files / _ROWS, "<f8", "r", shape=(count, profile.schema.width))
    if (files / _LABELS).exists():
        labels = np.fromfile(files / _LABELS, "<f8").reshape(count, -1)
        labels = labels[:, 0] if profile.task == "classification" else labels
    notes = _notes(files / _TEXTS)
    for start in range(0, count, _ROWS_AT_ONCE):
        places = range(start, min(start + _ROWS_AT_ONCE, count))
        yield Inputs(
            Batch(np.asarray(values), notes["texts"]).take(np.array(places)),
            np.array(places),
            [notes["ids"][at] for at in places] if notes["ids"] else None,
            [json.loads(notes["cohorts"][at]) for at in places] if notes["cohorts"] else None,
            None if labels is None else labels[places],
        ).skipping({at - start: notes["faults"][at] for at in places if at in notes["faults"]})


def _notes(path: Path) -> dict[str, dict[int, Any]]:
    """`texts` by their code, and `ids`, `cohorts` and `faults` by their row."""
    notes: dict[str, dict[int, Any]] = defaultdict(dict)
    with closing(sqlite3.connect(path)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master").fetchall():
            notes[table] = dict(database.execute(f"SELECT code, text FROM {table}"))
    return notes
