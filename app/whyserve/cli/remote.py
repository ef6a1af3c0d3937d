"""What the commands do with a server. Files are uploaded as they are, and read there."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from whyserve.cli.rows import Rows
from whyserve.client import Client
from whyserve.client.jobs import Job
from whyserve.client.publishing import publish
from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import image_paths
from whyserve.core.python_values import plain
from whyserve.presentation.progress import OnProgress
from whyserve.presentation.saving import format_of, replacing

Json = dict[str, Any]


class RemoteRegistry:
    def __init__(self, url: str) -> None:
        self.client = client = Client(url)
        self._connection = client._connection
        self.name = self._connection.url
        self.models, self.model, self.verify = client.models, client.model, client.verify
        self.decisions, self.decision = client.decisions, client.decision
        self.erase, self.drift, self.notice = client.erase, client.drift, client.notice
        self.performance, self.fairness = client.performance, client.fairness
        self.review, self.outcomes = client.review, client.outcomes

    def settle(self, comparison: Json) -> Json:
        return dict(self.client.compare(**comparison)["request"])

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

    def explain(self, fields: Json, rows: Rows | None, on_progress: OnProgress) -> Iterator[Json]:
        if rows is None:
            yield self.client.explain(**fields, progress=False)
        else:
            yield from self._job(fields, rows).pages(on_progress)

    def write_file(
        self, fields: Json, rows: Rows, out: Path, layout: str, on_progress: OnProgress
    ) -> Json:
        job = self._job(fields | {"keep": rows.keep}, rows)
        with replacing(out) as file:
            return job.download(file, format_of(out), layout, on_progress)

    def write_folder(
        self, fields: Json, rows: Rows, out: str, workers: int | None, on_progress: OnProgress
    ) -> Json:
        """The server reads and writes, so both are named as it sees them."""
        if workers:
            raise InvalidInput("--workers is for this machine's cores. A server uses its own.")
        source, destination = (
            each if "://" in each else os.path.abspath(each) for each in (rows.location, out)
        )
        fields = fields | {"keep": rows.keep, "source": source, "destination": destination}
        return Job.of_file(self._connection, fields, None, rows.dialect).summary(on_progress)

    def _job(self, fields: Json, rows: Rows) -> Job:
        if rows.is_in_bucket:
            raise InvalidInput("A server writes a bucket's rows to a folder: give -o FOLDER/.")
        form = rows.dialect | ({"target": rows.target} if rows.target else {})
        if not rows.path.is_dir():
            with rows.path.open("rb") as file:
                return Job.of_file(self._connection, fields, (rows.path.name, file), form)
        columns = self.model(fields["model_id"], fields["model_version"])["schema"]["columns"]
        if columns[0]["kind"] == "image":
            top, paths = rows.path, image_paths(rows.path)
            named = [{"image": path, "file": path.relative_to(top).as_posix()} for path in paths]
            return Job.of_body(self._connection, fields | {"instances": plain(named)}, fresh=False)
        from whyserve.readers.joining import join_files

        with tempfile.TemporaryFile() as file:
            join_files(rows.path, file)
            file.flush()
            return Job.of_file(self._connection, fields, ("rows.parquet", file), form)
