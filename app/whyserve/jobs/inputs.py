"""A job's rows on disk, written and read a piece at a time."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, TooLarge, Unavailable
from whyserve.core.schema import Schema
from whyserve.engine.reading import Inputs, Reading
from whyserve.modalities.faults import renumbered
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Profile
from whyserve.readers import Dialect, read_chunks
from whyserve.results.totals import check_cohort_count
from whyserve.storage.files import flush_to_disk, storing

MAX_JOB_ROWS = 1_000_000

_MAX_WARNINGS = 20
_ROWS, _LABELS, _TEXTS = "rows.f64", "labels.f64", "texts.sqlite"


@dataclass(frozen=True)
class DataFile:
    """An uploaded file of rows."""

    path: Path
    dialect: Dialect
    target: str | None  # the column that holds labels


@dataclass(frozen=True)
class Stored:
    rows: int
    warnings: list[str]
    has_ids: bool


def store_table(folder: Path, profile: Profile, reading: Reading, table: DataFile) -> Stored:
    return store(folder, profile.schema, _pieces(profile, reading, table))


def store(folder: Path, schema: Schema, pieces: Iterable[Inputs]) -> Stored:
    count, warnings, has_ids = 0, dict[str, None](), False
    cohorts: set[Any] = set()
    with storing("The job"):
        folder.mkdir(parents=True)
        for piece in pieces:
            rows = piece.rows
            if (count := count + len(rows)) > MAX_JOB_ROWS:
                raise TooLarge(f"A job is limited to {MAX_JOB_ROWS:,} rows. Split the file.")
            _append(folder / _ROWS, rows.values)
            if piece.labels is not None:
                _append(folder / _LABELS, piece.labels)
            for table, pairs in _notes(piece).items():
                _store_pairs(folder / _TEXTS, table, pairs)
            if len(warnings) < _MAX_WARNINGS:
                warnings |= dict.fromkeys(piece.all_warnings(schema))
            check_cohort_count(cohorts := cohorts | set(piece.cohorts or ()))
            has_ids = bool(piece.ids)
        flush_to_disk(*folder.iterdir(), folder)
    return Stored(count, list(warnings), has_ids)


def load(folder: Path, profile: Profile, count: int, which: Ints) -> Inputs:
    """Some of the `count` stored rows, in rising order."""
    values = _take(folder / _ROWS, (count, profile.schema.width), which)
    labels = None
    if has_labels(folder):
        width = () if profile.task == "classification" else (len(profile.outputs),)
        labels = _take(folder / _LABELS, (count, *width), which)
    texts = values[:, [at for at, c in enumerate(profile.schema.columns) if c.is_coded]]
    codes = np.unique(texts[texts < 0]).astype(np.int64).tolist()
    unseen = _load_pairs(folder / _TEXTS, "texts", codes)
    ids, cohorts, faults = (
        _load_pairs(folder / _TEXTS, name, which.tolist()) for name in ("ids", "cohorts", "faults")
    )
    return Inputs(
        Batch(values, {code: unseen[code] for code in codes}),
        labels,
        first_instance=int(which[0]),
        ids=[ids[at] for at in which.tolist()] if ids else None,
        cohorts=[json.loads(cohorts[at]) for at in which.tolist()] if cohorts else None,
        skipped={int(np.searchsorted(which, at)): fault for at, fault in faults.items()},
    )


def has_labels(folder: Path) -> bool:
    return (folder / _LABELS).exists()


def _pieces(profile: Profile, reading: Reading, table: DataFile) -> Iterator[Inputs]:
    start, targets = 0, [table.target] if table.target else []
    for part in read_chunks(
        table.path, columns=targets, dialect=table.dialect, max_rows=MAX_JOB_ROWS, **reading.of_file
    ):
        guesses = getattr(part, "attrs", {}).get("warnings", ())
        if table.target and table.target not in getattr(part, "columns", ()):
            raise InvalidInput.at(["target"], f"the file has no column {table.target[:100]!r}")
        given = part.pop(table.target) if table.target else None
        piece = reading.parse(part, start)
        try:
            labels = None if given is None else parse_labels(profile, given, len(piece.rows))
        except InvalidInput as error:
            raise renumbered(error, start) from None
        yield replace(piece, labels=labels, warnings=(*guesses, *piece.warnings))
        start += len(piece.rows)
    if not start:
        raise InvalidInput.at(["file"], "the file has no rows")


def _notes(piece: Inputs) -> dict[str, list[tuple[int, Any]]]:
    """What isn't floats: texts by their code, and ids and faults by their row."""
    first = piece.first_instance
    notes: dict[str, list[tuple[int, Any]]] = {
        "texts": list(piece.rows.texts.items()),
        "ids": list(enumerate(piece.ids or (), first)),
        "cohorts": list(enumerate(map(json.dumps, piece.cohorts or ()), first)),
        "faults": [(first + at, message) for at, message in piece.skipped.items()],
    }
    return {table: pairs for table, pairs in notes.items() if pairs}


def _append(path: Path, values: Floats) -> None:
    with path.open("ab") as file:
        file.write(values.astype("<f8", copy=False).tobytes())


def _take(path: Path, shape: tuple[int, ...], which: Ints) -> Floats:
    return np.array(np.memmap(path, "<f8", "r", shape=shape)[which])


def _store_pairs(path: Path, table: str, pairs: list[tuple[int, Any]]) -> None:
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (code INTEGER PRIMARY KEY, text)")
            database.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", pairs)
    except sqlite3.Error as error:
        raise Unavailable(f"The job can't be stored: {error}.", code="storage_failed") from error


def _load_pairs(path: Path, table: str, keys: list[int]) -> dict[int, Any]:
    if not keys or not path.exists():
        return {}
    # Immutable, so that it needs no lock on a shared volume.
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
            return {}
        query = f"SELECT code, text FROM {table} WHERE code IN (SELECT value FROM json_each(?))"
        return dict(database.execute(query, [json.dumps(keys)]))
