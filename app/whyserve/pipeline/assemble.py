"""Assemble a result from records. Nothing here changes a number, so none of it is in a key."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson

from whyserve.pipeline.finder import Found
from whyserve.pipeline.inputs import Inputs
from whyserve.pipeline.plan import Plan
from whyserve.pipeline.request import ExplainRequest
from whyserve.results.reasons import reasons_for
from whyserve.results.totals import Totals
from whyserve.telemetry import metrics

_UNCERTAIN_REASONS = (
    "The order of some reasons is within sampling error (see uncertain). "
    "Lower the tolerance, or use an exact method."
)


class PresentedRow(NamedTuple):
    """One instance's part of a result, serialised."""

    explanations: bytes  # separated by commas
    instance: bytes


class Assembly:
    """Takes records row by row, and keeps only their serialised explanations."""

    def __init__(self, plan: Plan, request: ExplainRequest) -> None:
        self._plan = plan
        self._request = request
        self.rows: list[PresentedRow] = []
        self.tally = Totals()

    def add(self, found: Iterable[Found], first_instance: int = 0) -> Assembly:
        for instance, (stored, cached) in enumerate(found, first_instance):
            record = orjson.loads(stored)
            for explanation in record["explanations"]:
                explanation["instance"], explanation["cached"] = instance, cached
                if not cached:
                    metrics.observe_residual(self._plan.work.method, explanation)
                self._present(explanation, record["warnings"])
            explanations = orjson.dumps(record["explanations"])[1:-1]
            self.rows.append(PresentedRow(explanations, orjson.dumps(record["instance"])))
            self.tally.add_row(instance, record)
        return self

    def result(self, warnings: Sequence[str], *, stored: bool) -> dict[str, Any]:
        head = result_head(self._plan, self._request, warnings, stored=stored)
        return row_result(head, self.rows, self.tally)

    def _present(self, explanation: dict[str, Any], warnings: list[str]) -> None:
        request = self._request
        if request.summarize:
            self.tally.add_values(explanation, self._plan.method)  # type: ignore[arg-type]
        if request.reasons:
            wording = self._plan.version.manifest.spec.reasons
            explanation["reasons"] = reasons = reasons_for(explanation, request.reasons, wording)
            if (
                any(reason["uncertain"] for reason in reasons)
                and _UNCERTAIN_REASONS not in warnings
            ):
                warnings.append(_UNCERTAIN_REASONS)
        if request.top_k:
            entries = explanation["attributions"]
            explanation["attributions"] = entries[: request.top_k]
            explanation["rest"] = math.fsum(e["attribution"] for e in entries[request.top_k :])


def result_head(
    plan: Plan, request: ExplainRequest, warnings: Sequence[str], *, stored: bool
) -> dict[str, Any]:
    """A result with nothing computed yet. A job stores it, to outlive the model's version."""
    return plan.header | {
        "explanations": [],
        "importances": [],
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


def row_result(head: dict[str, Any], rows: Sequence[PresentedRow], tally: Totals) -> dict[str, Any]:
    """`tally` may cover more than these rows, when they are one page of a job."""
    replay = head["request"]
    if replay["instances"] is not None:
        replay = replay | {"instances": [orjson.Fragment(row.instance) for row in rows]}
    summary = {"summary": tally.summary()} if replay["summarize"] else {}
    return head | {
        "explanations": [orjson.Fragment(row.explanations) for row in rows],
        "importances": tally.importances(),
        "details": tally.details | summary,
        "warnings": [*head["warnings"], *tally.warnings()],
        "request": replay,
    }


def dataset_result(
    plan: Plan, request: ExplainRequest, inputs: Inputs, found: Found
) -> dict[str, Any]:
    head = result_head(plan, request, inputs.rows.warnings, stored=inputs.stored)
    if not inputs.stored:
        head["request"] |= {"instances": plan.show(inputs.rows), "labels": request.labels}
    return with_importances(head, found)


def with_importances(head: dict[str, Any], found: Found) -> dict[str, Any]:
    record = orjson.loads(found.record)
    importances, ranks = [], dict[str | None, int]()
    for entry in record["importances"]:
        ranks[entry["output"]] = rank = ranks.get(entry["output"], 0) + 1
        if rank <= (head["request"]["top_k"] or rank):
            importances.append(entry)
    return head | {
        "importances": importances,
        "details": record["details"],
        "warnings": [*head["warnings"], *record["warnings"]],
        "cached": found.cached,
    }
