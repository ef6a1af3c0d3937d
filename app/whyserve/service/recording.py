"""Make a record of each explained row, and have it in the log before its answer leaves."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from whyserve.core.arrays import digest
from whyserve.core.errors import Conflict, InvalidInput
from whyserve.decisions.records import Earlier, Record, moment_of
from whyserve.engine.assemble import result_head
from whyserve.engine.plan import Plan
from whyserve.engine.reading import Inputs
from whyserve.engine.request import ExplainRequest
from whyserve.results.kind import as_record
from whyserve.service.finder import row_tag


@dataclass(frozen=True)
class Origin:
    """Who asks. With a `key`, a repeat finds its own records again, and makes no more."""

    owner: str = ""
    key: str | None = None
    job_id: str | None = None


class RecordedBefore(Exception):
    """A retry's records are of another version, which must then answer it again."""

    def __init__(self, version: int) -> None:
        self.version = version


def settle_record(plan: Plan, request: ExplainRequest, by_default: bool) -> None:
    """Set `request.record`. The default covers only what can be recorded."""
    can = plan.kind.decides and request.instances is not None and request.group_by is None
    if request.record and not can:
        message = (
            "only explanations of rows that you send and get back are decisions; leave this out"
        )
        raise InvalidInput.at(["record"], message)
    if request.record is None and by_default and can:
        request.record = True


class Recorder:
    """The records of one request."""

    def __init__(self, plan: Plan, request: ExplainRequest, origin: Origin) -> None:
        self._plan, self._origin = plan, origin
        # A warning about the whole request may quote other people's rows, so none is kept.
        alone = request.model_copy(update={"summarize": False, "on_error": "fail"})
        self._head = result_head(plan, alone, (), stored=False)
        self._digest = "job" if origin.job_id else ""
        if origin.key:
            asked = request.model_dump(
                exclude_defaults=True, exclude={"timeout_s", "model_version"}
            )
            self._digest = digest(orjson.dumps(asked, option=orjson.OPT_SORT_KEYS)).hex()

    def stamping(
        self, inputs: Inputs, records: list[Record], earlier: dict[str, Earlier]
    ) -> Callable[[int, dict[str, Any]], None]:
        """An `on_row` that marks a row's entries, and adds its record to `records`."""
        now, work, origin = time.time_ns() // 1000, self._plan.work, self._origin

        def on_row(at: int, row: dict[str, Any]) -> None:
            instance = inputs.first_instance + at
            record_id = self._record_id(instance)
            created_at = earlier[record_id].created_at if record_id in earlier else now
            for entry in (entries := row["explanations"]):
                entry["record_id"], entry["created_at"] = record_id, moment_of(created_at)
            subject = inputs.ids[at] if inputs.ids else None
            records.append(
                Record(
                    record_id,
                    created_at,
                    origin.owner,
                    work.model_id,
                    work.version,
                    subject,
                    entries[0].get("decision"),
                    self._digest,
                    row_tag(inputs.rows.values[at]),
                    origin.job_id,
                    instance,
                    self._result(row, subject),
                )
            )

        return on_row

    def check_repeat(self, earlier: dict[str, Earlier]) -> None:
        for each in earlier.values():
            if each.request_digest != self._digest:
                raise Conflict(
                    "This Idempotency-Key was used for a different request. Send a new key.",
                    code="idempotency_key_reused",
                )
            if each.version != self._plan.work.version:
                raise RecordedBefore(each.version)

    def _record_id(self, instance: int) -> str:
        owner, key, job_id = vars(self._origin).values()
        if not (key or job_id):
            return os.urandom(16).hex()
        return digest(orjson.dumps([owner, key, job_id, instance])).hex()[:32]

    def _result(self, row: dict[str, Any], subject: Any) -> bytes:
        head = self._head
        replay = head["request"] | {"instances": [row["instance"]]}
        return as_record(
            head
            | {
                "explanations": [entry | {"instance": 0} for entry in row["explanations"]],
                "details": row["details"],
                "warnings": [*head["warnings"], *row["warnings"]],
                "request": replay | ({} if subject is None else {"ids": [subject]}),
            }
        )
