"""Call a whyserve server."""

from __future__ import annotations

import os
import uuid
import warnings
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl, quote, urlsplit

from whyserve.client.connection import Connection, query_of
from whyserve.client.jobs import Job, cache_headers
from whyserve.client.monitoring import Monitoring
from whyserve.client.publishing import model_path, publish
from whyserve.core.errors import TimedOut, TooLarge
from whyserve.core.python_values import as_instances, flat_rows, plain, request_fields
from whyserve.presentation.progress import progress_bar
from whyserve.presentation.result import Result
from whyserve.service.verify import Verdict, verify

if TYPE_CHECKING:
    from whyserve.registry.version import ModelVersion

_MOST_ROWS_IN_ONE_CALL = 1_000
_PAGE = 1_000
_SERVER_SECONDS = 60  # the default of timeout_s
_GRACE_SECONDS = 30  # so that the server's own timeout, which says more, comes first


class Client(Monitoring):
    """A connection to a server, which threads may share.

    `api_key` defaults to the variable WHYSERVE_API_KEY. A call is tried again `retries` times
    after a 429, a 503 or a lost connection. Every failure is a `WhyserveError`.
    """

    def __init__(
        self, url: str = "http://localhost:8000", api_key: str | None = None, *, retries: int = 3
    ) -> None:
        self._connection = Connection(url, api_key or os.environ.get("WHYSERVE_API_KEY"), retries)

    def __repr__(self) -> str:
        return f"Client({self._connection.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def models(self) -> list[dict[str, Any]]:
        """Each model's id, versions and aliases."""
        return self._connection.call("GET", "/models")["models"]

    def model(self, model_id: str, version: int | str | None = None) -> dict[str, Any]:
        """A version's schema, outputs, units and usable methods."""
        query = {} if version is None else {"version": version}
        return self._connection.call("GET", model_path(model_id), params=query)

    def register(
        self,
        model_id: str,
        model: Any,
        data: Any = None,
        *,
        labels: Any = None,
        trust: bool = False,
        dialect: Any = None,
        if_changed: bool = False,
        **spec: Any,
    ) -> ModelVersion:
        """Do on the server what `Registry.register` does in a folder. It needs an admin key."""
        from whyserve.core.errors import DataWarning
        from whyserve.registry.listings import check_model_id
        from whyserve.registry.version import Lineage, Manifest, ModelVersion

        check_model_id(model_id)
        if hasattr(dialect, "model_dump"):
            dialect = dialect.model_dump(exclude_unset=True)
        options = {"labels": labels, "trust": trust, "if_changed": if_changed}
        reply = publish(
            self._connection, model_id, model, data, spec, dialect=dialect or {}, **options
        )
        for warning in reply["warnings"]:
            warnings.warn(warning, DataWarning, stacklevel=2)
        # Its files stay on the server, so it has only a version's public members.
        public = {"fingerprint": reply["fingerprint"], "tags": reply.get("tags", {})}
        public["lineage"] = Lineage(None, [], reply.get("inherited", []))
        return ModelVersion(model_id, reply["version"], Path(), Manifest.model_construct(**public))

    def set_alias(self, model_id: str, alias: str, version: int) -> None:
        """Point an alias to a version's number. It needs an admin key.

        Requests that name no version get the alias "default", if there is one.

        Example:
            >>> client.set_alias("credit", "default", 3)
        """
        body = plain({"version": version})
        self._connection.call("PUT", _alias_path(model_id, alias), body=body)

    def delete_alias(self, model_id: str, alias: str) -> None:
        """Delete an alias. Its version stays. It needs an admin key."""
        self._connection.call("DELETE", _alias_path(model_id, alias), repeatable=False)

    def retire(self, model_id: str, version: int) -> None:
        """Delete a version that no alias, job or record needs. It needs an admin key."""
        path = f"{model_path(model_id)}/versions/{quote(str(version), safe='')}"
        self._connection.call("DELETE", path, repeatable=False)

    def explain(
        self,
        model_id: str,
        instances: Any = None,
        *,
        job: bool | None = None,
        fresh: bool = False,
        progress: bool = True,
        **fields: Any,
    ) -> Result:
        """Explain a DataFrame, an array, a list of rows, a dict of columns, or one row.

        `fields` are those of POST /explain, such as `method`, `options` and `reasons`. Large or
        slow work runs as a job, unless `job` says otherwise. `fresh` bypasses the cache.
        """
        body = self._body(model_id, instances, fields)
        count = 1 if instances is None else len(body["instances"])  # /explain takes no empty list
        if job is False or (job is None and 0 < count <= _MOST_ROWS_IN_ONE_CALL):
            seconds = _seconds(body)
            try:
                # With the key, a recorded request whose answer was lost is recorded once.
                headers = cache_headers(fresh) | {"Idempotency-Key": uuid.uuid4().hex}
                call = self._connection.call
                fields = call("POST", "/explain", body=body, headers=headers, seconds=seconds)
                return Result.of_rows(fields, instances)
            except (TooLarge, TimedOut) as error:
                limited = body.get("timeout_s") or body.get("record")  # it may have recorded some
                if job is False or (isinstance(error, TimedOut) and limited):
                    raise
        from whyserve.results.pages import joined

        with progress_bar(progress) as on_progress:
            pages = Job.of_body(self._connection, body, fresh).pages(on_progress)
            result = Result.of_rows(joined(pages), instances)
        if (
            result["request"]["instances"] == [] and body["instances"]
        ):  # a dataset job doesn't send them back
            own = ("instances", "labels", *(("times", "time_column") if body.get("times") else ()))
            own += ("against",) * ("against" in result["request"])
            result["request"] |= {name: body.get(name) for name in own}
        return result

    def transform(
        self,
        model_id: str,
        rows: Any,
        *,
        keep: Sequence[str] = (),
        fresh: bool = False,
        progress: bool = True,
        **fields: Any,
    ) -> Any:
        """The wide table that `Explainer.transform` gives, computed by a job.

        Args:
            rows: As for `explain`. The table is of the same kind: pandas, polars or Arrow.
            keep: Columns of `rows` to carry over unchanged. The server doesn't get them.
            **fields: Those of POST /explain, with a method that gives attributions.

        Example:
            >>> client.transform("credit", accounts, keep=["account"], reasons={"count": 4})
        """
        from whyserve.client.tables import transform

        model = self.model(model_id, fields.get("model_version"))
        fields = request_fields(fields, lambda: model["schema"]["columns"])
        with progress_bar(progress) as on_progress:
            return transform(self._connection, model, rows, keep, fields, fresh, on_progress)

    def transform_folder(
        self,
        model_id: str,
        source: str | os.PathLike[str],
        destination: str | os.PathLike[str],
        *,
        keep: Sequence[str] = (),
        progress: bool = True,
        **fields: Any,
    ) -> dict[str, Any]:
        """Have the server write the wide table of a Parquet folder as Parquet parts.

        Args:
            source: A Parquet file or folder under the server's `--data-roots`.
            destination: A new folder there, or that of this same run if it was stopped.
            keep: Columns of the source to carry over unchanged.
            **fields: As for `transform`.

        Returns:
            The result's header, with `counts` and `warnings`.

        Example:
            >>> client.transform_folder("credit", "s3://lake/accounts", "s3://lake/why/0301")
        """
        places = {"source": os.fspath(source), "destination": os.fspath(destination)}
        body = request_fields({"model_id": model_id, **places, **fields})
        body["keep"] = [keep] if isinstance(keep, str) else list(keep)
        with progress_bar(progress) as on_progress:
            return Job(self._connection, body=body).summary(on_progress)

    def compare(self, model_id: str, instances: Any = None, **fields: Any) -> dict[str, Any]:
        """The same rows by several methods or two `versions`, with the fields of POST /compare.

        With no rows, two versions are compared on the recorded ones, and on their outcomes.
        """
        body = self._body(model_id, instances, fields)
        call = partial(self._connection.call, "POST", "/compare", seconds=_seconds(body))
        if instances is None:
            return Result(call(body=query_of(body), seconds=None))
        if not body.get("versions"):
            return call(body=body)
        rows, ids = body["instances"], body.get("ids")
        if len(rows) <= _MOST_ROWS_IN_ONE_CALL:
            return Result(call(body=body))
        from whyserve.service.compare.changes import replayed_changes

        # One row settles the units and the background. Then each version runs as a job.
        given = {"instances": rows, "ids": ids, "labels": body.get("labels")}
        first = {name: each and each[:1] for name, each in given.items()}
        every_row = (
            call(body=body | first)["request"] | given | {"id_column": body.get("id_column")}
        )
        return Result(replayed_changes(every_row, lambda request: self.explain(**request)))

    def verify(self, result: Mapping[str, Any]) -> Verdict:
        """Compute a saved result again. The verdict is true if it still holds."""
        explain = partial(self.explain, fresh=True)
        return verify(result, lambda request: explain(**request))

    def decisions(
        self,
        model_id: str | None = None,
        *,
        id: str | int | None = None,
        decision: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        limit: int | None = 100,
    ) -> list[dict[str, Any]]:
        """The newest records of the decision log. With `limit=None`, all of them."""
        query = {
            "model_id": model_id,
            "id": id,
            "decision": decision,
            "since": since,
            "until": until,
        }
        return self._listed("decisions", query, limit)

    def decision(self, record_id: str) -> Result:
        """One record, as a result that `verify` accepts."""
        return Result(self._connection.call("GET", f"/decisions/{quote(record_id, safe='')}"))

    def notice(self, record_id: str) -> str:
        """A recorded decision as an HTML page for the person concerned, with its reasons.

        Example:
            >>> Path("notice.html").write_text(client.notice(record_id), encoding="utf-8")
        """
        path, query = f"/decisions/{quote(record_id, safe='')}", {"format": "notice"}
        return str(self._connection.call("GET", path, params=query, seconds=_seconds({})))

    def erase(self, id: str | int | None = None, *, query: str | int | None = None) -> int:
        """Erase one subject's records, and return how many there were. It needs an admin key.

        The subject is a row's `id`, or a ranker's `query` with all its rows.
        """
        subject = query_of({"id": id, "query": query})
        reply = self._connection.call("DELETE", "/decisions", params=subject, seconds=None)
        return int(reply["deleted"])

    def jobs(self, limit: int | None = 50) -> list[dict[str, Any]]:
        """The status of this key's newest jobs."""
        return self._listed("jobs", {}, limit)

    def _body(self, model_id: str, instances: Any, fields: dict[str, Any]) -> dict[str, Any]:
        def columns() -> list[dict[str, Any]]:
            return self.model(model_id, fields.get("model_version"))["schema"]["columns"]

        rows = None if instances is None else as_instances(flat_rows(instances, columns))
        return request_fields({"model_id": model_id, **fields}, columns) | {"instances": rows}

    def _listed(
        self, name: str, filters: dict[str, Any], limit: int | None
    ) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        query = query_of(filters | {"limit": min(limit or _PAGE, _PAGE)})
        while True:
            page = self._connection.call("GET", f"/{name}", params=query)
            found += page[name]
            if not page["page"]["next"] or (limit is not None and len(found) >= limit):
                return found[:limit]
            query = dict(parse_qsl(urlsplit(page["page"]["next"]).query))


def _alias_path(model_id: str, alias: str) -> str:
    # A path with . or .. as a part would be shortened to another route's.
    return f"{model_path(model_id)}/aliases/{quote(alias, safe='').replace('.', '%2E')}"


def _seconds(body: Mapping[str, Any]) -> float:
    asked = body.get("timeout_s")
    is_valid = isinstance(asked, int | float) and asked > 0  # if not, the server will say so
    return (asked if is_valid else _SERVER_SECONDS) + _GRACE_SECONDS  # type: ignore[operator]
