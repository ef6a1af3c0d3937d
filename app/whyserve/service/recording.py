"""Make a record of each explained row, and have them all in the log before the answer leaves."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import orjson

from whyserve.core.arrays import digest
from whyserve.core.errors import Conflict, InvalidInput
from whyserve.core.ids import RowId, hashed_ids, instance_digest
from whyserve.core.periods import moment_of, now
from whyserve.decisions.log import DecisionLog
from whyserve.decisions.records import Append, Background, Record, Stamps
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.engine.views import header_for
from whyserve.model.target import Target
from whyserve.results.part import Part
from whyserve.results.view import View
from whyserve.service.figures import basis_of, figures_of, numbers_of

_QUICK_ROWS = 100


@dataclass(frozen=True)
class Origin:
    """Who asks. With a `key` or a `job_id`, a repeat finds its own records, and makes no more."""

    owner: str = ""
    key: str | None = None  # the request's Idempotency-Key
    job_id: str | None = None
    job_digest: str = ""  # of what was posted, since a deleted job's key may be used again
    job_background_ids: Sequence[str | None] = ()  # a job's stored request has lost them
    former_owners: tuple[str, ...] = ()  # what `owner` was before its keys were named
    record_ids: Sequence[str] = ()  # of the rows of events, by instance

    def record_id(self, instance: int) -> str:
        return self._derived_ids(self.key, self.job_id, instance)[0]

    def ids_of(self, instance: int, decided: Sequence[RowId] | None) -> list[str]:
        """A record's id, and then any others under which it may have been written or barred.

        `decided` is what tells a row with its own time from all others.
        """
        if self.record_ids:
            return [self.record_ids[instance]]
        by_place = (
            self._derived_ids(self.key, self.job_id, instance) if self.key or self.job_id else []
        )
        if decided:  # an erasure bars a job's rows by their places
            return self._derived_ids(*decided) + by_place[: bool(self.job_id)]
        return by_place or [os.urandom(16).hex()]

    def _derived_ids(self, *parts: RowId | None) -> list[str]:
        owners = (self.owner, *self.former_owners)
        return [digest(orjson.dumps([owner, *parts])).hex()[:32] for owner in owners]


class RecordedBefore(Exception):
    """A retry's records are of another version, which must then answer it again."""

    def __init__(self, version: int) -> None:
        self.version = version


def settle_record(plan: Plan, request: ExplainRequest, by_default: bool) -> None:
    """Set `request.record`. The default covers explanations, and no question such as a plan."""
    can = not plan.is_dataset and request.instances is not None and request.group_by is None
    if request.record and not can:
        message = "only an answer for each row that you send can be recorded; leave this out"
        raise InvalidInput.at(["record"], message)
    if request.record is None and by_default and can and plan.kind.ranks_features:
        request.record = True


async def record_parts(
    log: DecisionLog,
    plan: Plan,
    request: ExplainRequest,
    origin: Origin,
    view: View,
    parts: list[Part],
) -> list[Part]:
    """Commit a record of every row, or of none, and give the parts with their rows' stamps.

    With an Idempotency-Key, `request` must still hold its instances.

    A job's row that has been erased is taken out of its part. A request with such a row is refused
    with `record_erased`. `RecordedBefore` says that an earlier version must answer this retry.
    """
    given = plan, request, origin, view, parts
    is_large = origin.key and len(request.instances or ()) > _QUICK_ROWS
    if is_large or isinstance(request.background, list):
        stamps = await log.append(await asyncio.to_thread(_append_of, *given))
    else:
        stamps = await log.append(_append_of(*given))
    return [_stamped(part, stamps) for part in parts]


def background_ids(plan: Plan, request: ExplainRequest) -> list[str | None]:
    """A hash of each id that the rows of the request's own background carry."""
    rows = request.background if isinstance(request.background, list) else []
    return hashed_ids(rows, request.id_column or plan.version.manifest.spec.id_column)


def _stamped(part: Part, stamps: Stamps) -> Part:
    own = {at: stamps[at] for at in part.inputs.instances.tolist()}
    part = replace(part, stamps=[stamp and (*stamp,) for stamp in own.values()])
    erased = {at for at, stamp in own.items() if stamp is None}
    return part.erasing(erased) if erased else part


def _append_of(
    plan: Plan, request: ExplainRequest, origin: Origin, view: View, parts: list[Part]
) -> Append:
    alone = request.model_copy(update={"summarize": False, "on_error": "fail"})
    head, background, version = header_for(plan, alone), None, plan.version
    basis, target = basis_of(version.profile, head), Target.of(version.profile)
    if isinstance(request.background, list):
        subjects = origin.job_background_ids or background_ids(plan, request)
        background = Background(head["request"]["background"], subjects)
        head["request"]["background"] = None
    # A warning about the background lists other people's values after its second colon.
    warnings = [": ".join(text.split(": ")[:2]).removesuffix(".") + "." for text in plan.warnings]
    created_at, own_digest = now(), _request_digest(request, origin)

    def records() -> Iterator[Record]:  # in the log's thread, and perhaps more than once
        moment, section = moment_of(created_at), plan.kind.section
        rows, has_figures = (
            chain.from_iterable(map(view.single_rows, parts)),
            plan.kind.ranks_features,
        )
        arrays = (
            numbers_of(version.profile, part) if has_figures else repeat(b"") for part in parts
        )
        for (instance, subject, row), numbers in zip(
            rows, chain.from_iterable(arrays), strict=False
        ):
            time, attributes, query = map(row["metadata"].get, ("time", "attributes", "query"))
            is_dated = time is not None and subject is not None
            decided = [version.model_id, section, str(subject), time] if is_dated else None
            decided = [*decided, query] if decided and query else decided
            record_id, *aliases = origin.ids_of(instance, decided)
            stamp = {"instance": 0, "record_id": record_id, "created_at": moment}
            ids = {} if subject is None else {"ids": [subject]}
            result = head | {
                section: [entry | stamp for entry in row[section]],
                **({"attributes": attributes} if attributes else {}),
                "details": row["details"],
                "warnings": [*warnings, *row["warnings"]],
                "request": head["request"] | {"instances": [row["instance"]]} | ids,
            }
            yield Record(
                record_id,
                instance,
                subject,
                _outcome(head, row[section]),
                orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY).decode(),
                time,
                f"{instance_digest(row['instance']).hex()}@{version.version}" if is_dated else "",
                figures_of(target, result, basis, numbers) if has_figures else None,
                aliases,
                Background(row["against"], [row["metadata"].get("rival")])
                if row["against"]
                else None,
                query,
            )

    def check_retry(version: int, first_digest: str) -> None:
        body, _, asked = own_digest.partition("@")
        first_body, says_version, first_asked = first_digest.partition("@")
        is_same = first_body in (body, "job")  # a released job's records have no digest
        if is_same and version == plan.version.version:
            return
        # An alias, or the newest version, may have moved since the first try.
        asks_the_same = not asked or (asked == first_asked if says_version else not asked.isdigit())
        if is_same and asks_the_same and origin.key:
            raise RecordedBefore(version)
        raise Conflict(
            "This Idempotency-Key was used for a different request. Send a new key.",
            code="idempotency_key_reused",
        )

    return Append(
        records,
        created_at,
        origin.owner,
        plan.version.model_id,
        plan.version.version,
        own_digest,
        origin.job_id,
        background,
        check_retry,
    )


def _request_digest(request: ExplainRequest, origin: Origin) -> str:
    """A hash of the body, then @ and the version as it was named. Stored ones must still match."""
    if not origin.key:
        return f"job{origin.job_digest}" if origin.job_id else ""
    asked = request.model_dump(exclude_defaults=True, exclude={"timeout_s", "model_version"})
    body = digest(orjson.dumps(asked, option=orjson.OPT_SORT_KEYS)).hex()
    return f"{body}@{request.model_version or ''}"


def _outcome(head: dict[str, Any], entries: list[dict[str, Any]]) -> str | None:
    """A row's decision. Where each label has its own, it is `above` if any of them is."""
    if not (rule := head.get("decision")):
        return None
    is_above = any(entry.get("decision") == rule["above"] for entry in entries)
    return str(rule["above" if is_above else "below"])
