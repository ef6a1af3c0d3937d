"""Assemble a result from records. Nothing here changes a number, so none of it is in a key."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from whyserve.service import metrics
from whyserve.service.inputs import Inputs
from whyserve.service.plan import Plan
from whyserve.service.reasons import reasons_for
from whyserve.service.request import ExplainRequest
from whyserve.service.rows import Found
from whyserve.service.tally import Tally

_UNCERTAIN_REASONS = (
    "The order of some reasons is within sampling error (see uncertain). "
    "Lower the tolerance, or use an exact method."
)


class Assembly:
    """Takes records row by row, and keeps only their serialised explanations."""

    def __init__(self, plan: Plan, request: ExplainRequest) -> None:
        self._plan = plan
        self._request = request
        self._explanations: list[orjson.Fragment] = []
        self._instances: list[orjson.Fragment] = []
        self.tally = Tally()

    def add(self, found: Iterable[Found], first_instance: int = 0) -> Assembly:
        for instance, (stored, cached) in enumerate(found, first_instance):
            record = orjson.loads(stored)
            for explanation in record["explanations"]:
                explanation["instance"], explanation["cached"] = instance, cached
                if not cached:
                    metrics.observe_residual(self._plan.work.method, explanation)
                self._present(explanation, record["warnings"])
                self._explanations.append(_serialised(explanation))
            self._instances.append(_serialised(record["instance"]))
            self.tally.add_row(instance, record)
        return self

    def result(
        self, warnings: Sequence[str], *, stored: bool, tally: Tally | None = None
    ) -> dict[str, Any]:
        """`tally` stands in for this assembly's own when it holds one page of a job."""
        tally = tally or self.tally
        summary = {"summary": tally.summary()} if self._request.summarize else {}
        return self._plan.header | {
            "explanations": self._explanations,
            "importances": tally.importances(),
            "details": tally.details | summary,
            "warnings": [*self._plan.warnings, *warnings, *tally.warnings()],
            "request": _replay(self._plan, self._request, None if stored else self._instances),
        }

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


def dataset_result(
    plan: Plan, request: ExplainRequest, inputs: Inputs, found: Found, *, echo_rows: bool = True
) -> dict[str, Any]:
    record = orjson.loads(found.record)
    importances, ranks = [], dict[str | None, int]()
    for entry in record["importances"]:
        ranks[entry["output"]] = rank = ranks.get(entry["output"], 0) + 1
        if rank <= (request.top_k or rank):
            importances.append(entry)
    replay = _replay(plan, request, None if inputs.stored else [])  # null means the stored sample
    if echo_rows and not inputs.stored:
        replay |= {"instances": plan.show(inputs.rows), "labels": request.labels}
    return plan.header | {
        "explanations": [],
        "importances": importances,
        "details": record["details"],
        "warnings": [*plan.warnings, *inputs.rows.warnings, *record["warnings"]],
        "cached": found.cached,
        "request": replay,
    }


def _replay(plan: Plan, request: ExplainRequest, instances: Any) -> dict[str, Any]:
    return plan.replay | {
        "top_k": request.top_k,
        "summarize": request.summarize,
        "reasons": request.reasons and request.reasons.model_dump(),
        "instances": instances,
    }


def _serialised(value: Any) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(value))
