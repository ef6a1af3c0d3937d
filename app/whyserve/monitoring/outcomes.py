"""Take in what happened to each subject, from JSON or a file."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.core.ids import id_in_cell
from whyserve.core.python_values import plain
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.sql import outcomes
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Profile
from whyserve.readers import Dialect, read_table
from whyserve.registry.data import target_names
from whyserve.registry.version import ModelVersion

MAX_OUTCOMES = 1_000_000
_PER_TRANSACTION = 2_000  # so that recording gets its turn


def read_outcomes(
    path: Path, version: ModelVersion, id_column: str | None, target: str | None, dialect: Dialect
) -> tuple[list[Any], list[Any]]:
    """A file's ids and labels. Without names, they are the registered ones, or `id` and `label`.

    A file of two columns needs only one of the names.
    """
    spec = version.manifest.spec
    id_names = [id_column] if id_column else [*filter(None, [spec.id_column]), "id", "ids"]
    choices = [[target]] if target else [target_names(spec), ["label"], ["labels"], ["outcome"]]
    wanted = [name for names in choices for name in names]
    table = read_table(path, columns=wanted, as_written=id_names, dialect=dialect)
    held = [*getattr(table, "columns", ())]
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
    return table[ids].tolist(), plain([row if len(row) > 1 else row[0] for row in cells])


def checked(profile: Profile, ids: Sequence[Any], labels: Sequence[Any]) -> dict[str, str]:
    """By subject, its label as JSON, with a class under its output's name."""
    if len(ids) > MAX_OUTCOMES:
        raise TooLarge(f"One upload is limited to {MAX_OUTCOMES:,} outcomes. Split it.")
    if len(ids) != len(labels):
        raise InvalidInput.at(["labels"], f"there are {len(labels):,} labels for {len(ids):,} ids")
    parsed = parse_labels(profile, labels, len(ids)).tolist() if ids else []
    found: dict[str, str] = {}
    for at, (cell, label) in enumerate(zip(ids, parsed, strict=True)):
        try:
            subject = str(id_in_cell(cell))
        except ValueError as error:
            raise InvalidInput.at(["ids", at], str(error)) from None
        text = orjson.dumps(label if isinstance(label, list) else profile.outputs[int(label)])
        if found.setdefault(subject, text.decode()) != text.decode():
            raise InvalidInput.at(["ids", at], "this id comes twice, with different labels")
    return found


def store(
    log: DecisionLog, model_id: str, owners: Collection[str] | None, labels: dict[str, str]
) -> dict[str, int]:
    """An outcome with no record is kept too, since its record may still come."""
    matched, pairs = 0, iter(labels.items())
    while some := dict(islice(pairs, _PER_TRANSACTION)):
        matched += len(log.write(outcomes.add, model_id, owners, some))
    return {"matched": matched, "unmatched": len(labels) - matched}
