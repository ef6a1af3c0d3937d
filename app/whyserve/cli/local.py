"""What the commands do with a registry folder and no server."""

import asyncio
import json
import os
import warnings
from collections.abc import Iterator
from functools import partialmethod
from pathlib import Path
from typing import Any

import orjson

from whyserve.cli.rows import Rows
from whyserve.cli.tables import Batch
from whyserve.core.errors import DataWarning, InvalidInput
from whyserve.core.heavy import joblib
from whyserve.decisions.records import Selection, microseconds_of
from whyserve.engine.files import DataFile
from whyserve.engine.request import parse_body
from whyserve.monitoring import outcomes
from whyserve.monitoring.measures import measure_one
from whyserve.monitoring.review import review
from whyserve.presentation.progress import OnProgress
from whyserve.presentation.reports import render_review
from whyserve.presentation.saving import save
from whyserve.readers import Dialect
from whyserve.registry import Registry
from whyserve.service.compare.schema import CompareRequest
from whyserve.service.compare.versions import settle
from whyserve.service.local import Local
from whyserve.service.notices import notice_of, reasons_request
from whyserve.service.verify import Verdict, verify

Json = dict[str, Any]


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
        return self._local.service.log.page(selection, None, limit)[0]

    def settle(self, comparison: Json) -> Json:
        return settle(self._local.service, parse_body(CompareRequest, comparison))

    def decision(self, record_id: str) -> Json:
        return dict(json.loads(self._local.service.log.result(record_id, None)))

    def notice(self, record_id: str) -> str:
        body = reasons_request(record := self.decision(record_id))
        return notice_of(record, self._local.explain(body) if body else None)

    def erase(self, id: str) -> int:
        raise InvalidInput("Erase through a server, with --url, so that its jobs are erased too.")

    def _measure(self, method: str, model_id: str, version: str | None, **asked: Any) -> Json:
        selection = self._selection(model_id, version, asked)
        return asyncio.run(measure_one(self._local.service, selection, method, asked))

    drift = partialmethod(_measure, "drift")
    performance = partialmethod(_measure, "performance")
    fairness = partialmethod(_measure, "fairness")

    def review(self, model_id: str, version: str | None, **asked: Any) -> Any:
        selection = self._selection(model_id, version, asked)
        found = asyncio.run(review(self._local.service, selection, asked["challenger"]))
        return render_review(orjson.dumps(found)).decode() if asked["format"] == "html" else found

    def outcomes(
        self, model_id: str, file: Path, id_column: str | None, target: str | None, **dialect: Any
    ) -> dict[str, int]:
        version = self._registry.get(model_id)
        given = outcomes.read_outcomes(
            file, version, id_column, target, parse_body(Dialect, dialect)
        )
        labels = outcomes.checked(version.profile, *given)
        return outcomes.store(self._local.service.log, model_id, None, labels)

    def _selection(self, model_id: str, version: str | None, asked: Json) -> Selection:
        """It takes the period out of `asked`."""
        since, until = (microseconds_of(asked.pop(name), name) for name in ("since", "until"))
        number = self._registry.get(model_id, version).version
        return Selection(model_id=model_id, version=number, since=since, until=until)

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

    def explain(self, fields: Json, rows: Rows | None, on_progress: OnProgress) -> Iterator[Json]:
        """The result in pages, of which the last has the importances and all the warnings."""
        if rows is None:
            yield self._local.explain(fields, on_progress=on_progress)
            return
        file = DataFile(rows.path, parse_body(Dialect, rows.dialect), rows.target)
        yield from self._local.pages(fields, file, on_progress)

    def write_file(
        self, fields: Json, rows: Rows, out: Path, layout: str, on_progress: OnProgress
    ) -> Json:
        """Write a CSV or Parquet file. Gives a page of the result, with all the warnings."""
        batch = Batch(self._local, fields, rows)
        if layout == "wide" or not (batch.plan.is_dataset or fields["group_by"]):
            return batch.write_file(out, layout, on_progress)
        (summary,) = self.explain(fields, rows, on_progress)
        save([summary], out)
        return summary

    def write_folder(
        self, fields: Json, rows: Rows, out: str, workers: int | None, on_progress: OnProgress
    ) -> Json:
        batch = Batch(self._local, fields, rows)
        return batch.write_folder(out, workers or joblib.cpu_count(), on_progress)
