"""The review: all that is known and measured of one version, for whoever must validate it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any

from whyserve.core.errors import WhyserveError
from whyserve.core.periods import moment_of, now
from whyserve.core.wording import Json
from whyserve.decisions.records import Selection
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.modalities.players import players_of
from whyserve.monitoring.challenger import compare_recorded
from whyserve.monitoring.measures import Measures, measure, version_of
from whyserve.monitoring.monitors import MEASURES
from whyserve.registry.datasheet import datasheet
from whyserve.registry.version import ModelVersion
from whyserve.service.attributes import refuse_stored_attributes
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.service import Service

_EFFECTS_SHOWN = 6
_NEVER_MEASURED = {
    "Causes": "Attributions and effects describe the model, and not cause and effect in the world.",
    "The data's origin": "Nothing here shows how the training data was gathered.",
}


async def review(
    service: Service, selection: Selection, challenger: int | str | None
) -> dict[str, Any]:
    """A section that can't be measured is None, and `not_measured` says why."""
    registry, version = service.registry, await version_of(service, selection)
    is_admin = selection.owners is None
    asked: dict[str, Json] = {name: {} for name in MEASURES}
    asked["performance"] = {"by": [*version.profile.attributes]}
    found = await measure(service, selection, asked, counts_reasons=True)
    missing = {name: error.detail for name, error in found.errors.items()}
    sections: dict[str, Any] = {name: found.results.get(name) for name in MEASURES}

    async def attempt(name: str, work: Awaitable[Any]) -> None:
        try:
            sections[name] = await work
        except WhyserveError as error:
            sections[name], missing[name] = None, error.detail

    async def of_stored_rows(**fields: Any) -> dict[str, Any]:
        body = {"model_id": version.model_id, "model_version": version.version} | fields
        request = parse_body(ExplainRequest, body)
        if not is_admin:
            await refuse_stored_attributes(service, request)
        return await service.explain(request)

    if not found.traffic.rows:  # as before a model is deployed
        if not is_admin:
            asked["performance"] = {}
        for name in ("performance", "fairness"):
            del missing[name]
            await attempt(name, of_stored_rows(method=name, options=asked[name]))
    await attempt("importances", _importances(version, found, of_stored_rows))
    features = _strongest(version, sections["importances"])
    await attempt("effects", of_stored_rows(method="partial_dependence", options=features))
    sections["reasons"] = _reasons(version, found, missing)
    sections["challenger"] = None
    if rival := challenger or await registry.storage.call(_newest_other, service, version):
        await attempt("challenger", _challenger(service, selection, rival))
    else:
        missing["challenger"] = "The model has no other version."
    period = {"since": selection.since, "until": selection.until}
    return {
        "created_at": moment_of(now()),
        **{name: time and moment_of(time) for name, time in period.items()},
        **await registry.storage.call(datasheet, version),
        "traffic": _traffic(version, found),
        **sections,
        "not_measured": [
            {"what": name, "why": why} for name, why in (missing | _NEVER_MEASURED).items()
        ],
    }


def _traffic(version: ModelVersion, found: Measures) -> dict[str, Any]:
    traffic, rule = found.traffic, version.profile.decision
    return {
        "rows": traffic.rows,
        "first": moment_of(traffic.first) if traffic.rows else None,
        "last": moment_of(traffic.last) if traffic.rows else None,
        "rows_with_outcomes": traffic.with_outcomes,
        "decisions": rule and {rule.above: traffic.answers[1], rule.below: traffic.answers[0]},
        "served_scores": traffic.served,
        "score_mismatches": traffic.served_differs,
    }


async def _importances(version: ModelVersion, found: Measures, of_stored_rows: Any) -> Json:
    """The mean absolute attributions of the records, or else of the stored rows."""
    if not (found.example and (rows := found.traffic.with_attributions)):
        result = await of_stored_rows(summarize=True)
        return result | {"explanations": []}
    request = found.example["request"]
    features = players_of(version.profile.schema, request["groups"], request.get("by")).names
    entries = [
        {"feature": feature, "output": output, "importance": size / rows, "stderr": None}
        for output, sizes in zip(request["outputs"], found.traffic.sizes.tolist(), strict=True)
        for feature, size in zip(features, sizes, strict=True)
    ]
    header = ("model", "method", "revision", "options", "units", "seed", "background")
    return {name: found.example.get(name) for name in header} | {
        "explanations": [],
        "importances": sorted(entries, key=lambda entry: -entry["importance"]),
        "details": {"records": rows},
        "warnings": [],
        "request": {"summarize": True, "outputs": request["outputs"], "instances": []},
    }


def _strongest(version: ModelVersion, importances: Json | None) -> Json:
    """The options that ask for the effects of the columns that matter most."""
    schema = version.profile.schema
    ranked = [entry["feature"] for entry in importances["importances"]] if importances else []
    columns = [name for each in ranked for name in schema.groups.get(each, [each])]
    chosen = [
        name for name in dict.fromkeys([*columns, *schema.names]) if name in schema.read_names
    ]
    return {"features": chosen[:_EFFECTS_SHOWN]}


def _reasons(version: ModelVersion, found: Measures, missing: dict[str, str]) -> Json | None:
    """The reasons that records hold, for each outcome that needs them."""
    rule, outcomes = version.profile.decision, []
    for side in [rule.adverse] if rule and rule.adverse else ["above", "below"] if rule else []:
        answer, traffic = float(side == "above"), found.traffic
        entries = [
            {"code": key[1], "feature": key[2], "rows": count, "first": traffic.first_reasons[key]}
            for key, count in traffic.reasons.most_common()
            if key[0] == answer and key[2] is not None
        ]
        rows = traffic.answers[answer]
        counts = {"rows": rows, "without_reasons": rows - traffic.reasons[answer, None, None]}
        outcomes += [{"decision": getattr(rule, side), **counts, "reasons": entries}] * bool(
            entries
        )
    if not outcomes:
        missing["reasons"] = (
            "No record of an adverse decision holds reasons. Ask for `reasons` when recording."
            if rule
            else "This version has no decision to give reasons for."
        )
        return None
    return {"outcomes": outcomes}


def _newest_other(service: Service, version: ModelVersion) -> int | None:
    numbers = service.registry.listings()[version.model_id].versions
    return max(set(numbers) - {version.version}, default=None)


async def _challenger(service: Service, selection: Selection, rival: int | str) -> Json:
    """Only the summary is kept, since each row's change holds its values."""
    body = {"model_id": selection.model_id, "versions": [selection.version, rival], "top_k": 1}
    pages = await compare_recorded(
        service, parse_body(CompareRequest, body | {"recorded": True}), selection
    )

    def last_page() -> Json:
        for page in pages:
            summary = {name: page[name] for name in ("versions", "units", "details", "warnings")}
        return summary

    return await asyncio.to_thread(last_page)
