"""What the commands do with a server. Files are uploaded as they are, and read there."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from whyserve.client import Client
from whyserve.client.client import model_path
from whyserve.client.connection import dumps
from whyserve.client.encoding import as_instances
from whyserve.client.jobs import Job
from whyserve.client.progress import OnProgress
from whyserve.core.errors import InvalidInput

Json = dict[str, Any]


class RemoteRegistry:
    def __init__(self, url: str) -> None:
        self._client = client = Client(url)
        self._connection = client._connection
        self.name = self._connection.url
        self.models, self.model, self.verify = client.models, client.model, client.verify

    def register(
        self,
        model_id: str,
        model: str | None,
        data: Path | None,
        spec: Json,
        trust: bool,
        dialect: Json,
    ) -> tuple[int, list[str]]:
        """The new version's number, and any warnings. Trust is the server's to give."""
        paths = {"data": data} if data else {}
        if model is not None:
            paths["model"] = Path(model)
            if ":/" in model[2:] or paths["model"].is_dir():
                raise InvalidInput(
                    "An MLflow model can't be uploaded. Register it with --registry, "
                    "in the folder that the server reads."
                )
        if data is None:
            raise InvalidInput("Give some typical inputs of the model with --data.")
        warnings: list[str] = []
        form = dialect | {"spec": dumps(_with_rows(spec, dialect, warnings)).decode()}
        with ExitStack() as stack:
            files = {key: (p.name, stack.enter_context(p.open("rb"))) for key, p in paths.items()}
            route = f"{model_path(model_id)}/versions"
            reply = self._connection.call(
                "POST", route, files=files, data=form, seconds=None, repeatable=False
            )
        return reply["version"], [*warnings, *reply.get("warnings", ())]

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
        form = dialect | ({"target": target} if target else {})
        with rows.open("rb") as file:
            job = Job.of_file(self._connection, fields, (rows.name, file), form)
        yield from job.pages(on_progress)


def _with_rows(spec: Json, dialect: Json, warnings: list[str]) -> Json:
    """A server can't open the files that a spec names, so their rows are sent."""

    def rows(background: Any) -> Any:
        if not isinstance(background, Path):
            return background
        from whyserve.pipeline.request import parse_body
        from whyserve.tables import Dialect, read_table

        table = read_table(background, dialect=parse_body(Dialect, dialect))
        warnings.extend(getattr(table, "attrs", {}).get("warnings", ()))
        return as_instances(table, "background")

    named = {name: rows(given) for name, given in spec.get("backgrounds", {}).items()}
    return spec | {"background": rows(spec.get("background")), "backgrounds": named}
