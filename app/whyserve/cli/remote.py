"""What the commands do with a server. Files are uploaded as they are, and read there."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from whyserve.client import Client
from whyserve.client.jobs import Job
from whyserve.client.publishing import publish
from whyserve.core.image_files import image_paths
from whyserve.presentation.progress import OnProgress

Json = dict[str, Any]


class RemoteRegistry:
    def __init__(self, url: str) -> None:
        self._client = client = Client(url)
        self._connection = client._connection
        self.name = self._connection.url
        self.models, self.model, self.verify = client.models, client.model, client.verify
        self.decisions, self.decision = client.decisions, client.decision
        self.erase, self.drift, self.notice = client.erase, client.drift, client.notice

    def settle(self, comparison: Json) -> Json:
        return dict(self._client.compare(**comparison)["request"])

    def register(
        self,
        model_id: str,
        model: str | None,
        data: Path | None,
        spec: Json,
        trust: bool,
        dialect: Json,
    ) -> tuple[int, list[str]]:
        """The version's number, and any warnings. A model file's trust is the server's to give."""
        from whyserve.core.errors import DataWarning

        spec = dict(spec)
        options = {"trust": trust, "dialect": dialect, "if_changed": spec.pop("if_changed", False)}
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            reply = publish(self._connection, model_id, model, data, spec, **options)
        guesses = [str(w.message) for w in caught if w.category is DataWarning]
        return reply["version"], [*guesses, *reply.get("warnings", ())]

    def explain(
        self,
        fields: Json,
        rows: Path | None,
        target: str | None,
        dialect: Json,
        on_progress: OnProgress,
    ) -> Iterator[Json]:
        if rows is None:
            yield self._client.explain(**fields, progress=False)
            return
        if rows.is_dir():
            paths = image_paths(rows)
            named = [{"image": path, "file": path.relative_to(rows).as_posix()} for path in paths]
            yield self._client.explain(**fields, instances=named)
            return
        form = dialect | ({"target": target} if target else {})
        with rows.open("rb") as file:
            job = Job.of_file(self._connection, fields, (rows.name, file), form)
        yield from job.pages(on_progress)
