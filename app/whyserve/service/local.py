"""The service with no server: in the caller's own process, and with no cache."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from whyserve.cache.memory import MemoryCache
from whyserve.decisions.log import DecisionLog
from whyserve.engine.assemble import head_for
from whyserve.engine.inputs import parse_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import Inputs
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.registry import Registry
from whyserve.registry.catalog import describe_model, list_models
from whyserve.results.parts import Part, RowsPart, as_data, whole
from whyserve.service.finder import rows_per_chunk
from whyserve.service.recording import settle_record
from whyserve.service.service import Pipeline
from whyserve.workers.pool import InlineWorkers


class Local:
    def __init__(self, registry: Registry, database_url: str | None = None) -> None:
        log = DecisionLog(database_url, registry.shared_folder)
        self.pipeline = Pipeline(registry, MemoryCache(0, 1), InlineWorkers(), log=log)

    def models(self) -> dict[str, Any]:
        return list_models(self.pipeline.registry)

    def model(self, model_id: str, version: int | str | None = None) -> dict[str, Any]:
        return describe_model(self.pipeline.registry, model_id, version)

    def explain(
        self,
        fields: Mapping[str, Any],
        table: Any = None,
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> dict[str, Any]:
        """The result of a request body, with no limit on its size or time.

        `table` is a DataFrame or an array that stands in for the body's instances.
        """
        if table is not None:
            fields = {**fields, "instances": []}
        request = parse_body(ExplainRequest, fields)
        instances = request.instances if table is None else table
        plan = self.pipeline.plan(request)
        settle_record(plan, request, by_default=False)
        inputs = parse_inputs(plan, request, instances)
        parts, done = [], 0
        for part in self.run(plan, request, inputs):
            parts.append(part)
            if isinstance(part, RowsPart):
                on_progress(done := done + part.totals.rows, len(inputs.rows))
        return as_data(whole(parts).result(head_for(plan, request, inputs)))

    def run(self, plan: Plan, request: ExplainRequest, inputs: Inputs) -> Iterator[Part]:
        """`Pipeline.run` for a caller that waits, in steps short enough to show progress."""
        parts = self.pipeline.run(plan, request, inputs, step=rows_per_chunk(plan))

        async def following() -> Part | None:
            return await anext(parts, None)

        with asyncio.Runner() as runner:
            while part := runner.run(following()):
                yield part
