"""A registry and its decision log with no server: the engine runs in the caller's own process."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson

from whyserve.cache.memory import MemoryCache
from whyserve.core.inputs import Inputs
from whyserve.decisions.log import DecisionLog
from whyserve.engine.files import DataFile, read_inputs
from whyserve.engine.inputs import check_fields_suit_method, parse_inputs
from whyserve.engine.plan import Plan
from whyserve.engine.reading import InputReader
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.engine.run import run
from whyserve.engine.views import reply_for
from whyserve.presentation.progress import OnProgress
from whyserve.registry import Registry
from whyserve.registry.catalog import describe_model, list_models
from whyserve.results.totals import Totals
from whyserve.results.view import Json, Reply
from whyserve.service.recording import Origin, settle_record
from whyserve.service.service import Service
from whyserve.service.work import Address, loaded_model
from whyserve.workers.pool import InlineWorkers

_PAGE_VALUES = 50_000


class Local:
    def __init__(self, registry: Registry, database_url: str | None = None) -> None:
        log = DecisionLog(database_url, registry.shared_folder)
        self.service = Service(registry, MemoryCache(0, 1), InlineWorkers(), log=log)

    def models(self) -> Json:
        return list_models(self.service.registry)

    def model(self, model_id: str, version: int | str | None = None) -> Json:
        return describe_model(self.service.registry, model_id, version)

    def explain(
        self,
        fields: Mapping[str, Any],
        table: Any = None,
        on_progress: OnProgress = lambda done, total: None,
    ) -> Json:
        """The result of a request body, with no limit on its size.

        `table` is a DataFrame or an array that stands in for the body's instances.
        """
        request = parse_body(
            ExplainRequest, fields if table is None else {**fields, "instances": []}
        )
        plan = self.plan(request)
        inputs, warnings = parse_inputs(
            plan, request, request.instances if table is None else table
        )
        return self._reply(plan, request, inputs, warnings, on_progress).result()

    def pages(
        self, fields: Mapping[str, Any], file: DataFile, on_progress: OnProgress
    ) -> Iterator[Json]:
        """A file's result in pages, of which the last has the summary and all the warnings."""
        plan = self.plan(request := file.request(parse_body(ExplainRequest, fields)))
        pieces: Iterable[Inputs] = read_inputs(reader := InputReader(plan, request), file)
        if plan.is_dataset or request.group_by:
            pieces = [Inputs.concat(list(pieces))]
            request.labels = reader.labels or None
        return map(Reply.result, self.replies(plan, request, reader, pieces, on_progress))

    def replies(
        self,
        plan: Plan,
        request: ExplainRequest,
        reader: InputReader,
        pieces: Iterable[Inputs],
        on_progress: OnProgress,
    ) -> Iterator[Reply]:
        """For a few rows at a time. Each has the totals of all the rows so far."""
        totals, size = Totals(), max(1, _PAGE_VALUES // plan.values_per_row)
        if not (plan.is_dataset or request.group_by):
            pieces = (page for piece in pieces for page in piece.split(size))
        for piece in pieces:

            def advance(done: int, _: int | None) -> None:
                on_progress(totals.rows + done, reader.total_rows)

            reply = self._reply(plan, request, piece, list(reader.warnings), advance)
            totals.merge(reply.totals)
            reply.totals = totals
            yield reply

    def plan(self, request: ExplainRequest) -> Plan:
        settle_record(plan := self.service.plan(request), request, by_default=False)
        check_fields_suit_method(plan, request)
        return plan

    def _reply(
        self,
        plan: Plan,
        request: ExplainRequest,
        inputs: Inputs,
        warnings: list[str],
        on_progress: OnProgress,
    ) -> Reply:
        reply, done = reply_for(plan, request, warnings, has_ids=inputs.ids is not None), 0
        reply.header = orjson.loads(orjson.dumps(reply.header))  # the caller may change its copy
        for part in run(loaded_model(Address.of(plan.version)), plan, request, inputs):
            reply.add(part)
            on_progress(done := done + part.inputs.count, inputs.count)
        if request.record:
            recording = self.service.record(plan, request, reply.view, reply.parts, Origin())
            reply.take_recorded(asyncio.run(recording))
        return reply
