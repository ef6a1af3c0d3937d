"""Drift, performance and fairness over the decision log, as results like those of /explain."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, NotFound, WhyserveError
from whyserve.core.inputs import Inputs
from whyserve.core.periods import moment_of
from whyserve.core.wording import Json, counted
from whyserve.decisions.records import Selection
from whyserve.decisions.sql import scanning
from whyserve.engine.plan import Plan, make_plan
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.engine.views import reply_for
from whyserve.methods.evaluation import fairness_target
from whyserve.modalities import modality_of
from whyserve.modalities.players import players_of
from whyserve.model.target import Target
from whyserve.monitoring.drift import drift_by_model, drift_reference
from whyserve.monitoring.recorded import Basis
from whyserve.monitoring.sums import Question, Traffic, add_up
from whyserve.registry.version import ModelVersion
from whyserve.results.kind import DatasetKind
from whyserve.results.part import Part
from whyserve.service.figures import basis_of
from whyserve.service.loop import time_limit
from whyserve.service.service import Service
from whyserve.service.work import Address

LONGEST_SECONDS = 600


@dataclass(frozen=True)
class Measures:
    traffic: Traffic
    example: Json | None  # a record that was explained as most were, if those can be added up
    results: dict[str, dict[str, Any]]  # by method
    errors: dict[str, WhyserveError]  # for each other method that was asked for


async def measure_one(
    service: Service, selection: Selection, method: str, options: Json
) -> dict[str, Any]:
    async with time_limit(LONGEST_SECONDS):
        found = await measure(service, selection, {method: options})
    if method in found.errors:
        raise found.errors[method]
    return found.results[method]


async def measure(
    service: Service,
    selection: Selection,
    asked: dict[str, Json],
    *,
    by_version: bool = True,
    counts_reasons: bool = False,
) -> Measures:
    """`asked` has each method's options. All are measured in one pass over the records."""
    version = await version_of(service, selection)
    count, example = await asyncio.to_thread(_commonest, service, version, selection)
    errors: dict[str, WhyserveError] = {}
    results, plans, notes = {}, {}, {name: list[str]() for name in asked}
    reference = None
    for name, options in asked.items():
        try:
            plan, request = _plan(version, name, options, example)
            if count < 1 + (name == "drift"):
                raise _too_few(name, version, count)
            if name == "drift" and not example:
                results[name] = await drift_by_model(service, selection, plan, options)
                continue
            if name == "drift":
                assert example
                found = await drift_reference(service, selection, plan, options, example)
                reference, notes[name] = found
            plans[name] = plan, request
        except (InvalidInput, NotFound) as error:
            errors[name] = error
    if not count:
        return Measures(Traffic(), None, results, errors)
    others = (
        await _other_versions(service, selection) if by_version and "performance" in plans else ()
    )
    question = Question(
        service.log.address,
        Address.of(version),
        selection,
        *_basis(version, example),
        {name: plan.resolved for name, (plan, _) in plans.items()},
        reference,
        counts_reasons,
        others,
    )
    traffic, measured = await service.workers.run(add_up, question)
    for name, outcome in measured.items():
        if isinstance(outcome, WhyserveError):
            errors[name] = outcome
            continue
        warnings = notes[name] + _coverage(name, traffic)
        if name == "drift" and isinstance(reference, Selection):
            outcome.details["reference_until"] = moment_of(reference.until or 0)
        results[name] = _result(*plans[name], outcome, warnings, traffic, example)
    return Measures(traffic, example, results, errors)


async def _other_versions(service: Service, selection: Selection) -> tuple[Address, ...]:
    numbers = await asyncio.to_thread(service.log.read, scanning.versions, selection)
    others = sorted(set(numbers) - {selection.version})
    return tuple([Address.of(await version_of(service, selection.of_version(at))) for at in others])


async def version_of(service: Service, selection: Selection) -> ModelVersion:
    assert selection.model_id
    registry = service.registry
    return await registry.storage.call(registry.get, selection.model_id, selection.version)


def _commonest(
    service: Service, version: ModelVersion, selection: Selection
) -> tuple[int, Json | None]:
    """How many records there are, and one of those that were explained in the commonest way."""
    bases = service.log.read(scanning.bases, selection) if service.log.is_in_use else []
    for basis in bases:
        try:
            record = orjson.loads(service.log.result(basis.example, None))
        except NotFound:  # it was erased just now
            return _commonest(service, version, selection)
        adds_up = record["explanations"][0]["base_value"] is not None
        is_whole = basis.basis or not record["request"]["top_k"]
        if adds_up and is_whole and (number := basis.basis or basis_of(version.profile, record)):
            return sum(each.rows for each in bases), record | {"basis": number}
    return sum(each.rows for each in bases), None


def _basis(version: ModelVersion, example: Json | None) -> tuple[Basis | None, tuple[int, ...]]:
    if not example:
        return None, ()
    profile, request = version.profile, example["request"]
    players = players_of(profile.schema, request["groups"], request.get("by"))
    outputs = tuple(map(profile.outputs.index, request["outputs"]))
    return Basis(example["basis"], len(outputs), len(players)), outputs


def _plan(
    version: ModelVersion, method: str, options: Json, example: Json | None
) -> tuple[Plan, ExplainRequest]:
    asked = example["request"] if example else {}
    alike = {name: asked.get(name) for name in ("units", "groups", "by")}
    given = {name: value for name, value in options.items() if value is not None}
    body = {"model_id": version.model_id, "method": method, "instances": [], "labels": []}
    request = parse_body(ExplainRequest, body | alike | {"options": given})
    plan, profile = make_plan(version, request), version.profile
    if method == "fairness":
        fairness_target(Target.of(profile))
    held = [*profile.attributes]
    held += profile.schema.read_names if modality_of(profile.schema).has_scalar_features else ()
    if absent := set(plan.method.attributes(profile, plan.options)).difference(held):
        message = (
            f"records hold the model's columns and its `attributes`, and no {min(absent)[:100]!r}"
        )
        raise InvalidInput.at(["by"], message)
    return plan, request.model_copy(update={"labels": None})


def _too_few(method: str, version: ModelVersion, count: int) -> NotFound:
    return NotFound(
        f"{method.capitalize()} needs {'at least two ' * (method == 'drift')}recorded rows of "
        f"version {version.version} in this period, and this key has {count}.",
        code="no_decisions",
    )


def _coverage(method: str, traffic: Traffic) -> list[str]:
    notes = []
    if traffic.served_differs:
        notes.append(
            f"For {traffic.served_differs:,} of the {counted(traffic.served, 'row')} with a served "
            "score, this version gives another. The figures are of this version's scores."
        )
    if method != "performance" and 0 < traffic.with_attributions < traffic.rows:
        notes.append(
            f"The attributions are those of {traffic.with_attributions:,} of the {traffic.rows:,} "
            "records. The others were explained with another method, background, units or features."
        )
    return notes


def _result(
    plan: Plan,
    request: ExplainRequest,
    found: Any,
    warnings: list[str],
    traffic: Traffic,
    example: Json | None,
) -> dict[str, Any]:
    assert isinstance(plan.kind, DatasetKind)
    details = {"records": traffic.rows, "first": moment_of(traffic.first)}
    details |= {"last": moment_of(traffic.last), "rows_with_outcomes": traffic.with_outcomes}
    if traffic.served:
        details["score_mismatches"] = traffic.served_differs
    if example and "explained_by" in found.details:
        details["explained_by"] = example["method"]
    found = replace(found, details=found.details | details, warnings=[*found.warnings, *warnings])
    none = Inputs(Batch(np.empty((0, plan.version.profile.schema.width))), np.arange(0))
    reply = reply_for(plan, request, [], has_ids=False)
    reply.add(Part(none, plan.kind.answers(plan.scope, none.batch, found), [False]))  # type: ignore[arg-type]
    return reply.result() | ({"background": example["background"]} if example else {})
