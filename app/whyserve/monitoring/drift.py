"""Drift over the rows in the decision log."""

import asyncio
from typing import Any

import orjson

from whyserve.core.errors import NotFound
from whyserve.decisions.records import Selection
from whyserve.engine.request import ExplainRequest
from whyserve.methods.drift import affordable_rows
from whyserve.service.service import Service

MOST_ROWS = 10_000


async def drift_over_log(service: Service, selection: Selection) -> dict[str, Any]:
    request = ExplainRequest(
        model_id=str(selection.model_id), model_version=selection.version, method="drift"
    )
    request.instances = []
    most = min(MOST_ROWS, affordable_rows(service.plan(request).scope))

    def recorded() -> tuple[list[Any], int]:
        results, count = service.log.sample(selection, most)
        return [orjson.loads(result)["request"]["instances"][0] for result in results], count

    request.instances, count = await asyncio.to_thread(recorded)
    if count < 2:
        raise NotFound(
            f"Drift needs at least two recorded rows of version {selection.version} in this "
            f"period, and this key has {count}.",
            code="no_decisions",
        )
    drawn = len(request.instances)
    result = await service.explain(request)
    if drawn < count:
        result["warnings"].append(
            f"Measured on {drawn:,} of the {count:,} recorded rows, drawn at random."
        )
    return result
