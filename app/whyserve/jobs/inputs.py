"""A job's rows on disk, written and read a piece at a time."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput, TooLarge, Unavailable
from whyserve.core.labels import parse_labels
from whyserve.core.model import Profile
from whyserve.core.rows import Rows
from whyserve.inputs import parse_rows
from whyserve.pipeline.finder import renumbered
from whyserve.storage.files import flush_to_disk, storing
from whyserve.tables import Dialect, read_chunks

MAX_JOB_ROWS = 1_000_000

_MAX_WARNINGS = 20
_ROWS, _LABELS, _TEXTS = "rows.f64", "labels.f64", "texts.sqlite"

Piece = tuple[Rows, Floats | None]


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


def store_table(folder: Path, profile: Profile, table: DataFile) -> Stored:
    return store(folder, _pieces(profile, table))


def store(folder: Path, pieces: Iterable[Piece]) -> Stored:
    count, warnings = 0, dict[str, None]()
    with storing("The job"):
        folder.mkdir(parents=True)
        for rows, labels in pieces:
            if (count := count + len(rows)) > MAX_JOB_ROWS:
                raise TooLarge(f"A job is limited to {MAX_JOB_ROWS:,} rows. Split the file.")
            _append(folder / _ROWS, rows.values)
            if labels is not None:
                _append(folder / _LABELS, labels)
            if rows.unseen:
                _store_texts(folder / _TEXTS, rows)
            if len(warnings) < _MAX_WARNINGS:
                warnings |= dict.fromkeys(rows.warnings)
        flush_to_disk(*folder.iterdir(), folder)
    return Stored(count, list(warnings))


def load(folder: Path, profile: Profile, count: int, which: Ints) -> Piece:
    """Some of the `count` stored rows, with their labels."""
    values = _take(folder / _ROWS, (count, profile.schema.width), which)
    labels = None
    if has_labels(folder):
        width = () if profile.task == "classification" else (len(profile.outputs),)
        labels = _take(folder / _LABELS, (count, *width), which)
    texts = values[:, [at for at, c in enumerate(profile.schema.columns) if c.kind == "text"]]
    return Rows(values, _load_texts(folder / _TEXTS, np.unique(texts[texts < 0]))), labels


def has_labels(folder: Path) -> bool:
    return (folder / _LABELS).exists()


def _pieces(profile: Profile, table: DataFile) -> Iterator[Piece]:
    start, targets = 0, [table.target] if table.target else []
    for part in read_chunks(
        table.path,
        schema=profile.schema,
        columns=targets,
        dialect=table.dialect,
        max_rows=MAX_JOB_ROWS,
    ):
        guesses = getattr(part, "attrs", {}).get("warnings", ())
        if table.target and table.target not in getattr(part, "columns", ()):
            raise InvalidInput.at(["target"], f"the file has no column {table.target[:100]!r}")
        try:
            given = part.pop(table.target) if table.target else None
            rows = parse_rows(profile.schema, part)
            labels = None if given is None else parse_labels(profile, given, len(rows))
        except InvalidInput as error:
            raise renumbered(error, start) from None
        yield Rows(rows.values, rows.unseen, (*guesses, *rows.warnings)), labels
        start += len(rows)
    if not start:
        raise InvalidInput.at(["file"], "the file has no rows")


def _append(path: Path, values: Floats) -> None:
    with path.open("ab") as file:
        file.write(values.astype("<f8", copy=False).tobytes())


def _take(path: Path, shape: tuple[int, ...], which: Ints) -> Floats:
    return np.array(np.memmap(path, "<f8", "r", shape=shape)[which])


def _store_texts(path: Path, rows: Rows) -> None:
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS texts (code INTEGER PRIMARY KEY, text)")
            database.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", rows.unseen.items())
    except sqlite3.Error as error:
        raise Unavailable(f"The job can't be stored: {error}.", code="storage_failed") from error


def _load_texts(path: Path, codes: Floats) -> dict[int, str]:
    if not len(codes):
        return {}
    # Immutable, so that it needs no lock on a shared volume.
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        query = "SELECT code, text FROM texts WHERE code = ?"
        return dict(database.execute(query, [int(code)]).fetchone() for code in codes)
