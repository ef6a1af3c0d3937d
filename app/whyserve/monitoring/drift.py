"""What the recorded rows' drift is measured from."""

import asyncio
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from whyserve.core.batch import Batch
from whyserve.core.errors import WhyserveError
from whyserve.core.inputs import Inputs
from whyserve.core.periods import short_moment
from whyserve.core.wording import Json
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Selection
from whyserve.decisions.sql import scanning
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.methods.drift import (
    MOST_REFERENCE_ROWS,
    REGISTERED,
    may_be_training_rows,
    registered_queries,
    registered_rows,
)
from whyserve.methods.usual import affordable_rows
from whyserve.monitoring.sums import Explained
from whyserve.results.answers import PREDICTION
from whyserve.service.service import Service
from whyserve.service.verify import replay_request

_MOST_ROWS_BY_MODEL = 10_000
_FEWEST_REFERENCE_ROWS = 100
_FIRST_PERIOD = "Compared with the log's first period, until {}."


async def drift_reference(
    service: Service, selection: Selection, plan: Plan, options: Json, example: Json
) -> tuple[Selection | Explained, list[str]]:
    """A named background, the registered reference, the log's first period, or the stored sample:
    the first of these that there is. Also any note on that choice.

    Only registered rows need the model. Where that is gone, the earliest records serve.
    """
    if first := await _first_period(service, selection, plan, options):
        return first, [_FIRST_PERIOD.format(short_moment(first.until or 0))]
    try:
        return await _explained(service, plan, example), []
    except WhyserveError as error:
        if options.get("reference") or error.code == "overloaded":
            raise
        cause = error.code
    everything = replace(selection, since=None)
    times = await asyncio.to_thread(_first_times, service.log, everything, 2 * MOST_REFERENCE_ROWS)
    until = times[len(times) // 2 - 1] + 1
    note = (
        f"The model can't explain its registered rows now ({cause}), so this is compared with the "
        f"earliest records, until {short_moment(until)}. Any of those in this period count twice."
    )
    return replace(everything, until=until), [note]


async def drift_by_model(
    service: Service, selection: Selection, plan: Plan, options: Json
) -> dict[str, Any]:
    """For records whose attributions can't be averaged, as when each is of its own class.

    The model explains a sample of them again.
    """
    most, notes = min(_MOST_ROWS_BY_MODEL, affordable_rows(plan.scope)), []
    rows, count = await asyncio.to_thread(_instances, service.log, selection, most)
    if len(rows) < count:
        notes.append(f"Measured on {len(rows):,} of the {count:,} recorded rows, drawn at random.")
    if first := await _first_period(service, selection, plan, options):
        most = min(most, MOST_REFERENCE_ROWS)
        earlier, _ = await asyncio.to_thread(_instances, service.log, first, most)
        rows, options = earlier + rows, {"reference": len(earlier)}
        notes.append(_FIRST_PERIOD.format(short_moment(first.until or 0)))
    body = plan.replay | {"instances": rows, "options": options}
    result = await service.explain(parse_body(ExplainRequest, body))
    return result | {
        "warnings": [*result["warnings"], *notes],
        "request": result["request"] | {"instances": []},
    }


async def _first_period(
    service: Service, selection: Selection, plan: Plan, options: Json
) -> Selection | None:
    """It is as long as the selection, or longer if it has few rows, and ends before that starts."""
    since, until = selection.since, selection.until
    if since is None or options.get("reference") or REGISTERED in plan.scope.backgrounds:
        return None
    before = replace(selection, since=None, until=since)
    times = await asyncio.to_thread(_first_times, service.log, before, _FEWEST_REFERENCE_ROWS)
    if len(times) < _FEWEST_REFERENCE_ROWS:
        return None
    # Periods of the selection's length, counted back from its start.
    end = (
        since
        if until is None
        else since - (since - times[-1] - 1) // (until - since) * (until - since)
    )
    return replace(before, until=end)


async def _explained(service: Service, drift: Plan, example: Json) -> Explained:
    """The registered rows, explained as the records were. The cache keeps them."""
    body = replay_request(example) | {"reasons": None, "ids": None, "top_k": None}
    plan = service.plan(request := parse_body(ExplainRequest, body))
    sample = plan.version.rows.sample
    rows = registered_rows(drift.scope, sample, drift.options)  # type: ignore[arg-type]
    inputs = Inputs(Batch(rows, plan.version.manifest.unseen), np.arange(len(rows)))
    answers = (await service.find(plan, request, inputs, False, admitted=True)).answers
    explained = np.concatenate([answers.values, answers.table[..., PREDICTION, None]], axis=2)
    queries = registered_queries(plan.version.rows.queries, drift.options)  # type: ignore[arg-type]
    return Explained(rows, explained, may_be_training_rows(sample, rows), queries)


def _first_times(log: DecisionLog, selection: Selection, most: int) -> list[int]:
    return list(log.read(scanning.first_times, selection, most))


def _instances(log: DecisionLog, selection: Selection, most: int) -> tuple[list[Any], int]:
    found, count = log.read(scanning.sample, selection, most)
    return [orjson.loads(result)["request"]["instances"][0] for result, _ in found], count
