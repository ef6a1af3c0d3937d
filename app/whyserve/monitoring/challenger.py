"""Compare two versions on the rows that were recorded, and their outcomes."""

import asyncio
from collections.abc import Iterator
from typing import Any

import orjson

from whyserve.core.errors import NotFound
from whyserve.core.ids import query_key
from whyserve.decisions.records import Selection
from whyserve.decisions.sql import scanning
from whyserve.engine.inputs import MAX_ATTRIBUTIONS
from whyserve.engine.request import ExplainRequest
from whyserve.methods.usual import affordable_rows
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.compare.scoring import shared_ranking
from whyserve.service.compare.versions import compare_versions
from whyserve.service.service import Service

MOST_ROWS = 10_000
_SECONDS = 600


async def compare_recorded(
    service: Service, request: CompareRequest, selection: Selection
) -> Iterator[dict[str, Any]]:
    """The pages of POST /compare. A row's attributes may be columns of the other version."""
    most, columns, profiles = MOST_ROWS, set[str](), []
    for name in request.versions or ():
        await service.fetch(own := ExplainRequest(model_id=request.model_id, model_version=name))
        scope = service.plan(own).scope
        values = len(scope.players) * len(scope.profile.outputs)
        most = min(most, affordable_rows(scope), max(1, MAX_ATTRIBUTIONS // values))
        columns.update(scope.profile.schema.names)
        profiles.append(scope.profile)
    ranking = shared_ranking(*profiles) if profiles else None
    query_column = ranking.query_column if ranking else None
    columns.update(filter(None, [query_column]))

    def recorded() -> tuple[dict[str, Any], int]:
        log = service.log
        found, count = log.read(scanning.sample, selection, most) if log.is_in_use else ([], 0)
        rows, ids = [], []
        for record in (orjson.loads(text) for text, _ in found):
            more = {k: v for k, v in record.get("attributes", {}).items() if k in columns}
            rows.append(record["request"]["instances"][0] | more)
            ids += record["request"].get("ids", [])
        labels = [label and orjson.loads(label) for _, label in found]
        if ranking:  # a row in no query can't be judged, but its change is still shown
            pairs = zip(rows, labels, strict=True)
            labels = [label if query_key(row.get(query_column)) else None for row, label in pairs]
        return {
            "instances": rows,
            "ids": ids if len(ids) == len(rows) else None,
            "labels": labels if any(label is not None for label in labels) else None,
        }, count

    fields, count = await asyncio.to_thread(recorded)
    if not count:
        raise NotFound("This key has no record of the model in this period.", code="no_decisions")
    drawn = len(fields["instances"])
    note = (
        f"Compared on {drawn:,} of the {count:,} records, drawn at random, and first from those "
        "with an outcome."
    )
    request = request.model_copy(update=fields | {"timeout_s": request.timeout_s or _SECONDS})
    return await compare_versions(service, request, [note] * (drawn < count))
