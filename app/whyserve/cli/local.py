"""What the commands do with a registry folder and no server."""

import asyncio
import json
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from whyserve.client.progress import OnProgress
from whyserve.core.errors import DataWarning, InvalidInput
from whyserve.decisions.records import Selection, microseconds_of
from whyserve.engine.assemble import result_head
from whyserve.engine.inputs import check_fields_suit_method
from whyserve.engine.plan import Plan
from whyserve.engine.reading import Reading
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.monitoring.drift import drift_over_log
from whyserve.readers import Dialect, read_chunks, read_table
from whyserve.registry import Registry
from whyserve.results.pages import joined
from whyserve.results.parts import RowsPart, as_data
from whyserve.results.totals import Totals
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.compare.versions import settle
from whyserve.service.local import Local
from whyserve.service.recording import settle_record
from whyserve.service.verify import Verdict, verify

Json = dict[str, Any]

_MAX_WARNINGS = 50


class LocalRegistry:
    def __init__(self, folder: str) -> None:
        self.name = str(folder)
        self._registry = Registry(folder)
        self._local = Local(self._registry, os.environ.get("WHYSERVE_DATABASE_URL") or None)

    def models(self) -> list[Json]:
        return self._local.models()["models"]

    def model(self, model_id: str, version: int | str | None) -> Json:
        return self._local.model(model_id, version)

    def verify(self, result: Json) -> Verdict:
        return verify(result, self._local.explain)

    def decisions(
        self,
        model_id: str | None,
        *,
        id: str | None,
        decision: str | None,
        since: str | None,
        until: str | None,
        limit: int,
    ) -> list[Json]:
        period = microseconds_of(since, "since"), microseconds_of(until, "until")
        selection = Selection(None, model_id, None, id, decision, *period)
        return self._local.pipeline.log.page(selection, None, limit)[0]

    def settle(self, comparison: Json) -> Json:
        return settle(self._local.pipeline, parse_body(CompareRequest, comparison))

    def decision(self, record_id: str) -> Json:
        return dict(json.loads(self._local.pipeline.log.result(record_id, None)))

    def erase(self, id: str) -> int:
        raise InvalidInput("Erase through a server, with --url, so that its jobs are erased too.")

    def drift(
        self, model_id: str, version: str | None, *, since: str | None, until: str | None
    ) -> Json:
        period = microseconds_of(since, "since"), microseconds_of(until, "until")
        number = self._registry.get(model_id, version).version
        selection = Selection(None, model_id, number, None, None, *period)
        return asyncio.run(drift_over_log(self._local.pipeline, selection))

    def register(
        self,
        model_id: str,
        model: str | None,
        data: Path | None,
        spec: Json,
        trust: bool,
        dialect: Json,
    ) -> tuple[int, list[str]]:
        """The new version's number, and any warnings."""
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            version = self._registry.register(
                model_id, model, data, trust=trust, dialect=parse_body(Dialect, dialect), **spec
            )
        return version.version, [str(w.message) for w in caught if w.category is DataWarning]

    def explain(
        self,
        fields: Json,
        rows: Path | None,
        target: str | None,
        dialect: Json,
        on_progress: OnProgress,
    ) -> Iterator[Json]:
        """The result in pages, of which the last has the importances and all the warnings."""
        if rows is None:
            yield self._local.explain(fields, on_progress=on_progress)
            return
        given: Json = {"instances": [], "labels": [] if target else None}
        request = parse_body(ExplainRequest, fields | given)
        plan = self._local.pipeline.plan(request)
        settle_record(plan, request, by_default=False)
        check_fields_suit_method(plan, request)
        reading: Json = Reading.of(plan, request).of_file | {
            "columns": [target] if target else [],
            "dialect": parse_body(Dialect, dialect),
        }
        if not plan.is_dataset:
            chunks = (_split(chunk, target)[0] for chunk in read_chunks(rows, **reading))
            pages = self._pages(plan, request, chunks, on_progress)
            yield from [joined(pages)] if request.group_by else pages
            return
        table, labels = _split(read_table(rows, **reading), target)
        result = self._local.explain(fields | {"labels": labels}, table)
        yield result | {"warnings": [*_notes(table, "warnings", ()), *result["warnings"]]}

    def _pages(
        self, plan: Plan, request: ExplainRequest, chunks: Iterable[Any], on_progress: OnProgress
    ) -> Iterator[Json]:
        totals, warned, reading = Totals(), dict[str, None](), Reading.of(plan, request)
        for chunk in chunks:
            inputs = reading.parse(chunk, totals.rows)
            if len(warned) < _MAX_WARNINGS:
                warned |= dict.fromkeys(
                    [*_notes(chunk, "warnings", ()), *inputs.all_warnings(reading.schema)]
                )
            head = result_head(plan, request, list(warned), stored=False, has_ids=bool(inputs.ids))
            for part in self._local.run(plan, request, inputs):
                assert isinstance(part, RowsPart)
                totals.merge(part.totals)
                on_progress(totals.rows, _notes(chunk, "total_rows", None))
                yield as_data(RowsPart(part.rows, totals).result(head))


def _split(table: Any, target: str | None) -> tuple[Any, list[Any] | None]:
    """The inputs, and the labels."""
    if target is None:
        return table, None
    if target not in getattr(table, "columns", ()):
        raise InvalidInput(f"--target names the column {target!r}, but the file doesn't have it.")
    labels = table[target].astype(object)
    return table.drop(columns=target), labels.where(labels.notna(), None).tolist()


def _notes(table: Any, name: str, default: Any) -> Any:
    """What the reader noted on a DataFrame. An array has no notes."""
    return getattr(table, "attrs", {}).get(name, default)
