"""Assemble a result from records. Nothing here changes a number, so none of it is in a key."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import orjson

from whyserve.pipeline.finder import Found
from whyserve.pipeline.inputs import Inputs
from whyserve.pipeline.plan import Plan
from whyserve.pipeline.request import ExplainRequest
from whyserve.results.kind import Presentation, RowKind
from whyserve.results.parts import Head, PresentedRows, RowsPart
from whyserve.results.totals import Totals
from whyserve.telemetry import metrics


def assemble_rows(
    plan: Plan, request: ExplainRequest, found: Iterable[Found], first_instance: int
) -> RowsPart:
    """Takes records row by row, and keeps only their serialised entries."""
    kind, part, spec = plan.kind, RowsPart([], Totals()), plan.version.manifest.spec
    assert isinstance(kind, RowKind)
    asked = Presentation(plan.method, spec, request.top_k, request.summarize, request.reasons)
    for instance, (stored, cached) in enumerate(found, first_instance):
        record = orjson.loads(stored)
        for entry in record[kind.section]:
            entry["instance"], entry["cached"] = instance, cached
            if not cached:
                metrics.observe_residual(plan.work.method, entry)
            kind.present(entry, record["warnings"], asked, part.totals)
        entries = orjson.dumps(record[kind.section])[1:-1]
        part.rows.append(PresentedRows(entries, orjson.dumps(record["instance"])))
        part.totals.add_row(instance, record)
    return part


def head_for(plan: Plan, request: ExplainRequest, inputs: Inputs) -> Head:
    """A dataset method's record doesn't hold its rows, so its head does."""
    head = result_head(plan, request, inputs.rows.warnings, stored=inputs.stored)
    if plan.is_dataset and not inputs.stored:
        head["request"] |= {"instances": plan.show(inputs.rows), "labels": request.labels}
    return head


def result_head(
    plan: Plan, request: ExplainRequest, warnings: Sequence[str], *, stored: bool
) -> Head:
    """A result with nothing computed yet. A job stores it, to outlive the model's version."""
    return plan.header | {
        "explanations": [],
        "importances": [],
        plan.kind.section: [],
        "details": {},
        "warnings": [*plan.warnings, *warnings],
        "request": plan.replay
        | {
            "top_k": request.top_k,
            "summarize": request.summarize,
            "reasons": request.reasons and request.reasons.model_dump(),
            "instances": None if stored else [],  # null means the stored sample
        },
    }
