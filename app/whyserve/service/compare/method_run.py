"""One method of a comparison, run through the path of /explain with a clock on it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from whyserve.cache.memory import MemoryCache
from whyserve.core.arrays import Floats
from whyserve.engine.assemble import result_head
from whyserve.engine.execute import Computed, computing
from whyserve.engine.plan import Plan, Work
from whyserve.engine.reading import Inputs
from whyserve.engine.request import ExplainRequest
from whyserve.methods import methods_for
from whyserve.results.explanations import keep_top
from whyserve.results.parts import Part, as_data, whole
from whyserve.service.service import Pipeline
from whyserve.workers.pool import Workers

T = TypeVar("T")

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

    async def run(self, pipeline: Pipeline, inputs: Inputs) -> Run:
        meter = _Meter(pipeline.workers)
        uncached = Pipeline(pipeline.registry, MemoryCache(0, 1), meter)
        every_feature = self.request.model_copy(update={"top_k": None})
        parts = uncached.run(self.plan, every_feature, inputs, fresh=True)
        found = whole([part async for part in parts])
        return await asyncio.to_thread(self._assemble, found, len(inputs.rows), meter)

    def _assemble(self, found: Part, row_count: int, meter: _Meter) -> Run:
        result = as_data(found.result(result_head(self.plan, self.request, (), stored=True)))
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


class _Meter:
    """Workers that add up what their calls of `execute` cost, without the wait for a turn."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self.size = workers.size
        self.seconds, self.evaluations, self.one_off = 0.0, 0, 0

    def has_room(self, max_waiting: float) -> bool:
        return self._workers.has_room(max_waiting)

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        computed: Any
        computed, seconds, one_off = await self._workers.run(_timed, function, *arguments)
        self.seconds += seconds
        self.one_off = one_off
        self.evaluations += computed.evaluations
        return computed


def _timed(
    execute: Callable[..., Computed], work: Work, *inputs: Any
) -> tuple[Computed, float, int]:
    """Loading and preparing are paid once for a model, so they are off the clock."""
    with computing(work) as context:
        method = methods_for(context.profile)[work.method]
        options = method.options.model_validate(work.options)
        one_off = method.one_off(context, options)
    start = time.perf_counter()
    return execute(work, *inputs), time.perf_counter() - start, one_off
