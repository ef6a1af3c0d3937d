"""The service with no server: in the caller's own process, and with no cache."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from whyserve.backends.cache import MemoryCache
from whyserve.backends.pool import InlineWorkers
from whyserve.core.method import DatasetMethod
from whyserve.pipeline.assemble import Assembly, dataset_result
from whyserve.pipeline.finder import rows_per_chunk
from whyserve.pipeline.inputs import parse_inputs
from whyserve.pipeline.pipeline import Pipeline
from whyserve.pipeline.request import ExplainRequest, parse_body
from whyserve.registry import Registry
from whyserve.registry.catalog import describe_model, list_models


class Local:
    def __init__(self, registry: Registry) -> None:
        self.pipeline = Pipeline(registry, MemoryCache(0, 1), InlineWorkers())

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
        return orjson.loads(
            orjson.dumps(asyncio.run(self._explain(request, instances, on_progress)))
        )

    async def _explain(
        self, request: ExplainRequest, instances: Any, on_progress: Callable[[int, int], None]
    ) -> dict[str, Any]:
        plan, records = self.pipeline.plan(request), self.pipeline.records
        inputs = parse_inputs(plan, request, instances)
        rows = inputs.rows
        if isinstance(plan.method, DatasetMethod):
            found = await records.for_dataset(plan, rows, inputs.labels)
            return dataset_result(plan, request, inputs, found)
        assembly, size = Assembly(plan, request), rows_per_chunk(plan)
        for start in range(0, len(rows), size):
            part = rows.take(slice(start, start + size))
            assembly.add(await records.for_rows(plan, part, first_instance=start), start)
            on_progress(start + len(part), len(rows))
        return assembly.result(rows.warnings, stored=inputs.stored)
