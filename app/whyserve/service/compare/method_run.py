"""One method of a comparison, run through the path of /explain with a clock on it."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.inputs import Inputs
from whyserve.engine.execute import Computed, computing, execute
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.engine.run import without_refused
from whyserve.engine.views import reply_for
from whyserve.registry.loading import LoadedModel
from whyserve.results.explanations.entries import keep_top
from whyserve.results.part import Part
from whyserve.results.view import Reply
from whyserve.service.finder import CHUNK_SECONDS, CHUNK_VALUES
from whyserve.service.service import Service

_UNSIGNED = (
    "These values are not contributions to the prediction, so their deletion curve masks "
    "features by size alone. That puts it at a disadvantage."
)
_PARTIAL = (
    "This method gives no value to some features. Its deletion curve masks them last, and its "
    "agreement leaves them out."
)


@dataclass(frozen=True, eq=False)
class Run:
    fields: dict[str, Any]  # of a `ComparedMethod`, but for its deletion
    values: Floats  # (rows, outputs, players)
    signed: bool
    attributions: list[Any]  # of each explanation, before `top_k`


@dataclass(frozen=True, eq=False)
class MethodRun:
    label: str
    request: ExplainRequest
    plan: Plan

    async def run(self, service: Service, inputs: Inputs) -> Run:
        plan, meter = self.plan, _Meter()
        every_feature = self.request.model_copy(update={"top_k": None, "instances": None})
        reply = reply_for(plan, every_feature, (), has_ids=False)
        for piece in inputs.split(plan.rows_within(CHUNK_SECONDS, CHUNK_VALUES)):
            computed, seconds, meter.one_off = await service.finder.compute(
                plan, _timed, piece.batch
            )
            meter.seconds += seconds
            meter.evaluations += computed.evaluations
            without_refused(piece, computed.refused, skip=False)
            reply.add(Part(piece, computed.answers, [False] * len(piece)))
        return await asyncio.to_thread(self._assemble, reply, len(inputs), meter)

    def _assemble(self, reply: Reply, row_count: int, meter: _Meter) -> Run:
        result = reply.result()
        explanations = result["explanations"]
        values = np.array([self._values(each["attributions"]) for each in explanations])
        values = values.reshape(row_count, -1, values.shape[1])
        whole = [each["attributions"] for each in explanations]
        if top_k := self.request.top_k:
            for explanation in explanations:
                keep_top(explanation, top_k)
        signed = explanations[0]["base_value"] is not None
        warnings = [text for text in result["warnings"] if text not in self.plan.warnings]
        warnings += [_UNSIGNED] * (not signed) + [_PARTIAL] * bool(np.isnan(values).any())
        fields = {name: result[name] for name in ("method", "options", "details", "background")} | {
            "one_off_evaluations": meter.one_off,
            "seconds": meter.seconds,
            "evaluations": meter.evaluations,
            "explanations": explanations,
            "warnings": warnings,
        }
        return Run({"label": self.label} | fields, values, signed, whole)

    def _values(self, attributions: list[dict[str, Any]]) -> Floats:
        if "elements" in attributions[0]:
            return np.ravel(attributions[0]["elements"])
        by_name = {entry["feature"]: entry["attribution"] for entry in attributions}
        return np.array([by_name.get(name, np.nan) for name in self.plan.scope.players.names])


@dataclass
class _Meter:
    """What a method's calls cost, without the wait for a worker."""

    seconds: float = 0.0
    evaluations: int = 0
    one_off: int = 0


def _timed(loaded: LoadedModel, plan: Plan, batch: Batch) -> tuple[Computed, float, int]:
    """Loading and preparing are paid once for a model, so they are off the clock."""
    with computing(loaded, plan) as context:
        one_off = plan.method.one_off(context, plan.options)
    start = time.perf_counter()
    return execute(loaded, plan, batch), time.perf_counter() - start, one_off
