"""Read one version's records as blocks of arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.pacing import checkpoint
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Selection
from whyserve.decisions.sql import scanning
from whyserve.methods.evaluation.observed import Observed, block_rows
from whyserve.modalities.players import has_fixed_players
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Profile
from whyserve.model.target import Target
from whyserve.service.figures import figures_of_older

_OLDER_AT_ONCE = 500


@dataclass(frozen=True)
class Basis:
    """Which records' attributions are added up: those that were explained as most were."""

    number: int
    outputs: int
    players: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Recorded(Observed):
    served_differs: Sequence[bool | None]
    reasons: Sequence[str | None]  # as `Figures` has them


def blocks(
    log: DecisionLog, profile: Profile, selection: Selection, basis: Basis | None
) -> Iterator[Recorded]:
    width = profile.schema.width * has_fixed_players(profile.schema)
    size, after = block_rows(max(width, 1)), None
    while columns := log.read(scanning.block, selection, after, size):
        after = columns[0][-1], columns[1][-1]
        if None in columns[-1]:
            columns = _with_older(log, profile, columns)
        if columns:
            yield _as_block(profile, width, basis, *columns)
        checkpoint()


def _as_block(profile: Profile, width: int, basis: Basis | None, *columns: Any) -> Recorded:
    times, _, queries, labels, bases, scores, answers, differs, attributes, reasons, numbers = (
        columns
    )
    shape = (basis.outputs, basis.players + 1) if basis else (0, 0)
    size, wanted = width + shape[0] * shape[1], basis and basis.number
    if basis is None or set(bases) != {wanted}:
        unknown = np.full(size - width, np.nan).tobytes()
        each = zip(bases, numbers, strict=True)
        numbers = [
            own if basis and of == wanted else own[: 8 * width] + unknown for of, own in each
        ]
    table = np.frombuffer(b"".join(numbers)).reshape(len(times), size)
    distinct = list(set(attributes) - {None})
    objects = orjson.loads(f"[{','.join(distinct)}]")
    parsed: dict[str | None, Any] = {None: {}, **dict(zip(distinct, objects, strict=True))}
    return Recorded(
        table[:, :width],
        np.array(scores, dtype=np.float64),
        np.array(answers, dtype=np.float64),
        _truths(profile, labels),
        [*map(parsed.__getitem__, attributes)],
        np.array(times),
        table[:, width:].reshape(-1, *shape) if basis else None,
        queries=np.array(queries, dtype=np.float64) if profile.ranking else None,
        served_differs=differs,
        reasons=reasons,
    )


def _truths(profile: Profile, labels: Sequence[str | None]) -> Floats:
    distinct, known = list(set(labels) - {None}), {}
    with suppress(InvalidInput):  # they are for a version with other classes
        if distinct:
            given = orjson.loads(f"[{','.join(map(str, distinct))}]")
            truths = Target.of(profile).truths(parse_labels(profile, given, len(given)))
            known = dict(zip(distinct, truths.tolist(), strict=True))
    return np.array([*map(known.get, labels)], dtype=np.float64)


def _with_older(log: DecisionLog, profile: Profile, columns: list[Any]) -> list[Any]:
    """Fill in the figures of records that have none. One that was erased meanwhile is left out."""
    rows = {row[1]: row for row in zip(*columns, strict=True)}
    older = [record_id for record_id, row in rows.items() if row[-1] is None]
    for start in range(0, len(older), _OLDER_AT_ONCE):
        checkpoint()
        results = log.read(scanning.results, older[start : start + _OLDER_AT_ONCE])
        found = figures_of_older(profile, [*map(orjson.loads, results.values())]) if results else ()
        rows |= {at: (*rows[at][:4], *own) for at, own in zip(results, found, strict=True)}
    return list(zip(*(row for row in rows.values() if row[-1] is not None), strict=True))
