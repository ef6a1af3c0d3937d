"""Accept the CloudEvents of a model server's logger, then explain and record their rows."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from whyserve.core.arrays import digest
from whyserve.core.errors import InvalidInput, TooLarge, WhyserveError
from whyserve.core.ids import RowId, checked_id, id_in_cell, query_key
from whyserve.core.periods import moment_of, now, parse_time
from whyserve.decisions.sql import events
from whyserve.engine.inputs import MAX_ROWS
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.monitoring import kserve_logs
from whyserve.registry.version import ModelVersion
from whyserve.results.served import SERVED_DIFFERS, served_differs
from whyserve.service.recording import Origin
from whyserve.service.service import Service

log = logging.getLogger(__name__)

_SECONDS_AT_ONCE = 5  # of work, which must fit well within a lease


@dataclass(frozen=True)
class Event:
    id: str
    type: str
    time: int
    component: str | None  # which part of an InferenceService logged it
    data: Any


def read_event(headers: Mapping[str, str], body: bytes) -> Event:
    """In binary mode, as KServe and Knative's brokers send it, or in structured mode."""
    from cloudevents.core.bindings.http import HTTPMessage, from_http_event
    from cloudevents.core.exceptions import BaseCloudEventException

    try:
        event = from_http_event(HTTPMessage(dict(headers), body))
    except (BaseCloudEventException, ValueError, TypeError, AttributeError, RecursionError):
        message = "expected one CloudEvent, with its id, source, specversion and type"
        raise InvalidInput.at(["body"], message) from None
    time, component = event.get_time(), event.get_attributes().get("component")
    return Event(
        event.get_id(),
        event.get_type(),
        parse_time(time) if time else now(),
        component,
        event.get_data(),
    )


def rows_of(event: Event, version: ModelVersion, owner: str) -> list[dict[str, Any]]:
    """What the log keeps of an event until its rows are recorded.

    A request and its response have the same id, so their rows meet under one record id.
    """
    is_request, schema = event.type == kserve_logs.REQUEST, version.profile.schema
    try:
        body = event.data if isinstance(event.data, dict) else orjson.loads(event.data or "")
        items = (
            kserve_logs.instances_of(body, schema) if is_request else kserve_logs.served_in(body)
        )
        if len(items) > MAX_ROWS:
            raise TooLarge(f"An event is limited to {MAX_ROWS:,} rows.")
        subjects = [_subject(event, version, items, at) for at in range(len(items))]
        pairs = zip(subjects, items, strict=True)
        texts = [orjson.dumps(pair if is_request else pair[1]).decode() for pair in pairs]
    except (ValueError, TypeError, KeyError, AttributeError, IndexError):
        message = "expected the JSON of a predict call, in KServe's V1 or V2 protocol"
        raise InvalidInput.at(["data"], message) from None
    shared = {"owner": owner, "model_id": version.model_id, "version": version.version}
    return [
        shared
        | {
            "record_id": digest(orjson.dumps([owner, version.model_id, event.id, at])).hex()[:32],
            "subject": str(subject),
            "query": _query(version, items[at]) if is_request else None,
            "decided_at": event.time,
            "instance" if is_request else "served": text,
        }
        for at, (subject, text) in enumerate(zip(subjects, texts, strict=True))
    ]


def _subject(event: Event, version: ModelVersion, items: list[Any], at: int) -> RowId:
    """The row's id column if it has one; else the event's id, with its place among several."""
    if isinstance(items[at], dict):
        with suppress(ValueError):
            return id_in_cell(items[at].get(version.manifest.spec.id_column))
    return checked_id(event.id if len(items) == 1 else f"{event.id}/{at}")


def _query(version: ModelVersion, row: Any) -> int | None:
    """So that its erasure finds a row that isn't recorded yet."""
    if isinstance(row, list):
        row = dict(zip(version.profile.schema.names, row, strict=False))
    return query_key(row.get(version.profile.query_column)) if isinstance(row, dict) else None


async def record_due(service: Service) -> bool:
    """Work on some rows that are due. False if there were none."""
    if not await asyncio.to_thread(service.log.read, events.has_work):
        return False
    groups = defaultdict(list)
    for row in await asyncio.to_thread(service.log.write, events.claim):
        groups[row.model_id, row.version, row.owner].append(row)
    for (model_id, number, _), rows in groups.items():
        try:
            await _record(service, rows)
        except WhyserveError as error:  # they are due again when their lease ends
            log.warning("Events of %s, version %s, must wait: %s", model_id, number, error.code)
    return True


async def _record(service: Service, rows: Sequence[Any]) -> None:
    registry, first = service.registry, rows[0]
    version = await registry.storage.call(registry.get, first.model_id, first.version)
    profile = version.profile
    body = {"model_id": first.model_id, "model_version": first.version, "instances": []}
    body |= {"record": True, "on_error": "skip", "reasons": {} if profile.decision else None}
    size = service.plan(parse_body(ExplainRequest, body)).rows_within(_SECONDS_AT_ONCE, 100_000)

    async def explain(some: list[Any]) -> dict[str, str]:
        """Gives the error of each row that can't be explained, by its record id."""
        ids, instances = zip(*(orjson.loads(row.instance) for row in some), strict=True)
        own = {
            "instances": [*instances],
            "ids": [*ids],
        }
        own["times"] = [moment_of(row.decided_at) for row in some]
        origin = Origin(first.owner, record_ids=[row.record_id for row in some])
        try:
            reply = await service.answer(parse_body(ExplainRequest, body | own), origin=origin)
        except InvalidInput as error:
            if len(some) == 1:
                return {some[0].record_id: error.detail}
            return await explain(some[: len(some) // 2]) | await explain(some[len(some) // 2 :])
        skipped = (row for part in reply.parts for row in part.inputs.skipped)
        return {some[row["instance"]].record_id: row["message"] for row in skipped}

    def with_served(result: str, served: str) -> tuple[str, bool | None]:
        record, score = orjson.loads(result), orjson.loads(served)
        entries, units = record["explanations"], record["units"]
        differs = served_differs(score, entries, units, profile.outputs, profile.task)
        for holder in (record, *entries):
            others = [text for text in holder.get("warnings", ()) if text != SERVED_DIFFERS]
            if differs or "warnings" in holder:
                holder["warnings"] = others + [SERVED_DIFFERS] * bool(differs)
        record["explanations"] = [entry | {"served_score": score} for entry in entries]
        return orjson.dumps(record).decode(), differs

    for start in range(0, len(rows), size):
        some = rows[start : start + size]
        requested = [row for row in some if row.instance]
        errors = await explain(requested) if requested else {}
        ids = [row.record_id for row in some]
        await asyncio.to_thread(service.log.write, events.settle, ids, errors, with_served)
