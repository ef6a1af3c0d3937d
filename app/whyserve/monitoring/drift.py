"""Drift over the rows in the decision log."""

import asyncio
from dataclasses import replace
from typing import Any

import orjson

from whyserve.core.errors import NotFound
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Selection, moment_of
from whyserve.engine.request import ExplainRequest
from whyserve.methods.drift import MOST_REFERENCE_ROWS, REGISTERED, affordable_rows
from whyserve.service.service import Service

MOST_ROWS = 10_000
_FEWEST_REFERENCE_ROWS = 100


async def drift_over_log(
    service: Service, selection: Selection, reference: str | None = None
) -> dict[str, Any]:
    """Against a named background, or the registered reference, the log's first period, or the
    stored sample: the first of these that there is.
    """
    request = ExplainRequest(
        model_id=str(selection.model_id),
        model_version=selection.version,
        method="drift",
        options={"reference": reference},
        instances=[],
    )
    scope, log = service.plan(request).scope, service.log
    most, notes = min(MOST_ROWS, affordable_rows(scope)), []
    rows, count = await asyncio.to_thread(_recorded, log, selection, most)
    if count < 2:
        raise NotFound(
            f"Drift needs at least two recorded rows of version {selection.version} in this "
            f"period, and this key has {count}.",
            code="no_decisions",
        )
    if len(rows) < count:
        notes.append(f"Measured on {len(rows):,} of the {count:,} recorded rows, drawn at random.")
    if reference is None and REGISTERED not in scope.backgrounds:
        most = min(most, MOST_REFERENCE_ROWS)
        if first := await asyncio.to_thread(_first_period, log, selection, most):
            earlier, until = first
            rows, request.options = earlier + rows, {"reference": len(earlier)}
            notes.append(f"Compared with the log's first period, until {moment_of(until)}.")
    request.instances = rows
    result = await service.explain(request)
    result["warnings"] += notes
    return result


def _first_period(
    log: DecisionLog, selection: Selection, most: int
) -> tuple[list[Any], int] | None:
    """Rows of the version's first period of the same length, and its end; None if there are few.

    A first period with few rows is extended to the start of the selection.
    """
    since, before = selection.since, replace(selection, since=None, until=selection.since)
    if since is None or (start := log.earliest(before)) is None:
        return None
    end = since if selection.until is None else min(since, start + selection.until - since)
    for until in dict.fromkeys([end, since]):
        rows, count = _recorded(log, replace(before, until=until), most)
        if count >= _FEWEST_REFERENCE_ROWS:
            return rows, until
    return None


def _recorded(log: DecisionLog, selection: Selection, most: int) -> tuple[list[Any], int]:
    """The explained rows. A plan's row would count twice, and plans are mostly for declines."""
    results, count = log.sample(selection, most)
    records = map(orjson.loads, results)
    rows = [record["request"]["instances"][0] for record in records if record["explanations"]]
    return rows, count * len(rows) // max(len(results), 1)
