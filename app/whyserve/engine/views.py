"""The header of a result: what was resolved, and the request that replays it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.results.reasons import Reasoner
from whyserve.results.view import Json, Reply, View

_KEPT_VIEWS = 16


def reply_for(
    plan: Plan, request: ExplainRequest, warnings: Sequence[str], *, has_ids: bool
) -> Reply:
    """An empty reply, to which the parts are added. `warnings` are about the request's shape."""
    view = view_for(plan, request, has_ids=has_ids)
    header: Json = (
        view.header | {"warnings": [*plan.warnings, *warnings]} if warnings else view.header
    )
    if plan.is_dataset and request.instances is not None:
        header = header | {"request": header["request"] | {"labels": request.labels}}
    column = None if request.ids else request.id_column or plan.version.manifest.spec.id_column
    return Reply(view, header, column or "id")


def view_for(plan: Plan, request: ExplainRequest, *, has_ids: bool) -> View:
    """Most traffic repeats a few of these, so a plan keeps them."""
    asked = request.top_k, request.summarize, request.group_by, request.on_error, request.record
    reasons = request.reasons and request.reasons.model_dump_json(exclude_unset=True)
    key = (*asked, reasons, has_ids, request.instances is None, _time_column(plan, request))
    if (view := plan.views.get(key)) is None:
        view = View(header_for(plan, request, has_ids=has_ids), plan.version.terms, plan.method)
        if len(plan.views) < _KEPT_VIEWS:
            plan.views[key] = view
    return view


def header_for(plan: Plan, request: ExplainRequest, *, has_ids: bool = False) -> Json:
    """A result with no rows in it yet."""
    version, resolved = plan.version, plan.resolved
    name = resolved.background if isinstance(resolved.background, str) else None
    background: Json = {"name": name, "rows": len(plan.scope.background)}
    if reference := plan.method.reference(plan.scope, plan.options):
        background["reference"] = reference
    if plan.scope.has_rivals:
        background["reference"] = "each row's own rival"
    header: Json = {
        "model": {
            "id": version.model_id,
            "version": version.version,
            "fingerprint": version.fingerprint,
        },
        "method": resolved.method,
        "revision": plan.revisions,
        "options": resolved.options,
        "units": resolved.units,
        "seed": resolved.seed,
        "background": background,
        "explanations": [],
        "importances": [],
        plan.kind.section: [],
    }
    if version.profile.schema.axes:
        header["axes"] = version.profile.schema.axes
    if version.profile.decision and plan.kind.decides:
        header["decision"] = version.profile.decision.model_dump()
    if request.on_error == "skip":
        header["skipped"] = []
    if request.record:
        header["recorded"] = True
    replay = _replay(plan, request, has_ids)
    return header | {"details": {}, "warnings": list(plan.warnings), "request": replay}


def _time_column(plan: Plan, request: ExplainRequest) -> str | None:
    """Where a dataset method's result shows each row's time, which its replay needs."""
    return (
        (request.time_column or (request.times and "decided_at") or None)
        if plan.is_dataset
        else None
    )


def _replay(plan: Plan, request: ExplainRequest, has_ids: bool) -> dict[str, Any]:
    replay: Json = plan.replay | {
        "top_k": request.top_k,
        "summarize": request.summarize,
        "reasons": request.reasons and Reasoner(request.reasons, plan.version.terms).resolved(),
        "instances": None if request.instances is None else [],  # null means the stored sample
    }
    if request.group_by is not None:
        replay["group_by"] = request.group_by
    elif has_ids and not plan.is_dataset:
        replay["ids"] = []
    if time_column := _time_column(plan, request):
        replay["time_column"] = time_column
    if request.on_error == "skip":
        replay["on_error"] = "skip"
    if request.record:
        replay["record"] = False  # a replay is no new decision
    return replay
