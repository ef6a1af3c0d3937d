"""Take in what happened to each subject, from JSON or a file."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.core.ids import id_in_cell, query_key
from whyserve.core.python_values import plain
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.sql import outcomes
from whyserve.model.labels import parse_labels, shown_labels
from whyserve.model.profile import Profile
from whyserve.readers import Dialect, read_table
from whyserve.registry.data import target_names
from whyserve.registry.version import ModelVersion

Key = tuple[str, int]  # as the log has it

MAX_OUTCOMES = 1_000_000
_PER_TRANSACTION = 2_000  # so that recording gets its turn


def read_outcomes(
    path: Path, version: ModelVersion, id_column: str | None, target: str | None, dialect: Dialect
) -> tuple[list[Any], list[Any], list[Any] | None]:
    """A file's ids, its labels, and its queries if it has a ranker's column of those.

    Without names, the first two are the registered ones, or `id` and `label`. A file of only those
    two needs one of the names.
    """
    spec, query_column = version.manifest.spec, version.profile.query_column
    id_names = [id_column] if id_column else [*filter(None, [spec.id_column]), "id", "ids"]
    choices = [[target]] if target else [target_names(spec), ["label"], ["labels"], ["outcome"]]
    wanted = [name for names in choices for name in names]
    as_written = [*id_names, *filter(None, [query_column])]
    table = read_table(path, columns=wanted, as_written=as_written, dialect=dialect)
    held = [name for name in getattr(table, "columns", ()) if name != query_column]
    ids = next((name for name in id_names if name in held), None)
    labels = next((names for names in choices if names and set(names) <= set(held)), None)
    if len(held) == 2 and ids and not (labels or target):
        labels = [name for name in held if name != ids]
    for field, found in ("id_column", ids), ("target", labels):
        if not found:
            names = ", ".join(map(str, held[:20]))
            raise InvalidInput.at([field], f"name this column; the file has {names or 'none'}")
    table = table.dropna(subset=labels, how="all")  # those outcomes aren't known yet
    cells = table[labels].astype(object).where(table[labels].notna(), None).to_numpy().tolist()
    queries = plain(table[query_column].tolist()) if query_column in table else None
    return table[ids].tolist(), plain([row if len(row) > 1 else row[0] for row in cells]), queries


def checked(
    profile: Profile, ids: Sequence[Any], labels: Sequence[Any], queries: Sequence[Any] | None
) -> dict[Key, str]:
    """By subject and query, its label as JSON, with a class under its output's name."""
    if len(ids) > MAX_OUTCOMES:
        raise TooLarge(f"One upload is limited to {MAX_OUTCOMES:,} outcomes. Split it.")
    for name, given in ("labels", labels), ("queries", queries):
        if given is not None and len(given) != len(ids):
            raise InvalidInput.at([name], f"there are {len(given):,} {name} for {len(ids):,} ids")
    if queries is not None and not profile.query_column:
        raise InvalidInput.at(["queries"], "this version has no `query_column`; leave them out")
    parsed = shown_labels(profile, parse_labels(profile, labels, len(ids))) if ids else []
    found: dict[Key, str] = {}
    for at, (cell, label) in enumerate(zip(ids, parsed, strict=True)):
        try:
            subject = str(id_in_cell(cell))
        except ValueError as error:
            raise InvalidInput.at(["ids", at], str(error)) from None
        query = query_key(queries[at]) if queries else outcomes.ANY_QUERY
        if query is None:
            raise InvalidInput.at(["queries", at], "a query can't be missing")
        if found.setdefault((subject, query), text := orjson.dumps(label).decode()) != text:
            advice = "; give each one's query too" * bool(profile.query_column and not queries)
            raise InvalidInput.at(
                ["ids", at], f"this id comes twice, with different labels{advice}"
            )
    return found


def store(
    log: DecisionLog, model_id: str, owners: Collection[str] | None, labels: dict[Key, str]
) -> dict[str, int]:
    """An outcome with no record is kept too, since its record may still come."""
    matched, pairs = 0, iter(labels.items())
    while some := dict(islice(pairs, _PER_TRANSACTION)):
        matched += len(log.write(outcomes.add, model_id, owners, some))
    return {"matched": matched, "unmatched": len(labels) - matched}
