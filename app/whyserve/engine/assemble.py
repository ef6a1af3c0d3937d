"""Assemble a result from records. Nothing here changes a number, so none of it is in a key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import orjson

from whyserve.core.wording import counted
from whyserve.engine.plan import Plan
from whyserve.engine.reading import Inputs
from whyserve.engine.request import ExplainRequest
from whyserve.results.kind import Presentation, RowKind, as_record
from whyserve.results.parts import Head, PresentedRows, RowsPart
from whyserve.results.reasons import Reasoner
from whyserve.results.totals import Totals
from whyserve.service.finder import Found
from whyserve.telemetry import metrics

OnRow = Callable[[int, dict[str, Any]], None]


def assemble_rows(
    plan: Plan,
    request: ExplainRequest,
    inputs: Inputs,
    found: Iterable[Found],
    on_row: OnRow | None = None,
    counted_in_metrics: bool = True,
) -> RowsPart:
    """Takes the records of the rows that aren't skipped, and keeps only their serialised entries.

    `on_row` gets each row's position and presented record, and may add to its entries.
    """
    kind, part, records = plan.kind, RowsPart([], Totals()), iter(found)
    assert isinstance(kind, RowKind)
    asked = Presentation(plan.method, request.top_k, request.summarize, _reasoner(plan, request))
    for at in range(len(inputs.rows)):
        instance = inputs.first_instance + at
        stored, cached, fault = (
            (b"", False, inputs.skipped[at]) if at in inputs.skipped else next(records)
        )
        if fault is not None:
            part.rows.append(PresentedRows.skipping(inputs.skip_entry(at, fault), bool(inputs.ids)))
            part.totals.add_skipped(instance)
            continue
        record = orjson.loads(stored)
        if inputs.cohorts:
            part.totals.add_to_cohort(inputs.cohorts[at], record[kind.section], plan.method)
        for entry in record[kind.section]:
            entry["instance"], entry["cached"] = instance, cached
            if inputs.ids:
                entry["id"] = inputs.ids[at]
            if counted_in_metrics and not cached:
                metrics.observe_residual(plan.work.method, entry)
            kind.present(entry, record["warnings"], asked, part.totals)
        part.totals.add_row(instance, record)
        if inputs.cohorts:
            continue
        if on_row:
            on_row(at, record)
        if counted_in_metrics and kind.decides:
            metrics.count_row(plan.work.model_id, record[kind.section][0])
        entries = orjson.dumps(record[kind.section])[1:-1]
        row_id = as_record(inputs.ids[at]) if inputs.ids else b""
        part.rows.append(PresentedRows(entries, as_record(record["instance"]), row_id))
    return part


def head_for(plan: Plan, request: ExplainRequest, inputs: Inputs) -> Head:
    """A result that is only a summary has its rows in its head, for a replay."""
    has_ids = bool(inputs.ids)
    warnings = inputs.all_warnings(plan.scope.profile.schema)
    head = result_head(plan, request, warnings, stored=inputs.stored, has_ids=has_ids)
    if (plan.is_dataset or inputs.cohorts) and not inputs.stored:
        shown = iter(plan.show(inputs.good()[0]))
        instances = [
            None if at in inputs.skipped else next(shown) for at in range(len(inputs.rows))
        ]
        head["request"]["instances"] = instances
        for instance, cohort in zip(instances, inputs.cohorts or (), strict=False):
            if instance:
                instance[str(request.group_by)] = cohort
    if plan.is_dataset and not inputs.stored:
        head["request"]["labels"] = request.labels
        head |= dataset_skips(head, [inputs.skip_entry(*s) for s in sorted(inputs.skipped.items())])
    return head


def dataset_skips(head: Head, skipped: list[dict[str, Any]]) -> Head:
    """The fields of a dataset method's head that tell of its skipped rows."""
    warning = f"{counted(len(skipped), 'row')} left out; `skipped` says why."
    return {"skipped": skipped, "warnings": [*head["warnings"], warning]} if skipped else {}


def result_head(
    plan: Plan,
    request: ExplainRequest,
    warnings: Sequence[str],
    *,
    stored: bool,
    has_ids: bool = False,
) -> Head:
    """A result with nothing computed yet. A job stores it, to outlive the model's version.

    A field that release 0.1 lacks is there only if it is used, so that its workers can run the job.
    """
    reasoner, decision = _reasoner(plan, request), plan.version.profile.decision
    replay: dict[str, Any] = plan.replay | {
        "top_k": request.top_k,
        "summarize": request.summarize,
        "reasons": reasoner.resolved() if reasoner else None,
        "instances": None if stored else [],  # null means the stored sample
    }
    head: Head = plan.header | {"explanations": [], "importances": [], plan.kind.section: []}
    if decision and plan.kind.decides:
        head["decision"] = decision.model_dump()
    if request.group_by is not None:
        replay["group_by"] = request.group_by
    elif has_ids and not plan.is_dataset:
        replay["ids"] = []
    if request.on_error == "skip":
        replay["on_error"], head["skipped"] = "skip", []
    if request.record:
        replay["record"], head["recorded"] = False, True  # a replay is no new decision
    return head | {"details": {}, "warnings": [*plan.warnings, *warnings], "request": replay}


def _reasoner(plan: Plan, request: ExplainRequest) -> Reasoner | None:
    if request.reasons is None:
        return None
    return Reasoner(request.reasons, plan.version.profile, plan.version.manifest.spec.reasons)
