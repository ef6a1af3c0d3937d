"""Run a request as a job: submit it, wait for it, and fetch its result page by page."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

import httpx

from whyserve.client.connection import Connection, dumps
from whyserve.core.errors import Conflict, WhyserveError
from whyserve.core.problems import error_from
from whyserve.presentation.progress import OnProgress

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.02, 0.5
# Past this, rows go as a file, for which the server has a far higher limit.
_LARGEST_BODY_BYTES = 8 * 2**20


class Job:
    def __init__(self, connection: Connection, fresh: bool = False, **request: Any) -> None:
        # With the key, a submission whose answer was lost is safe to repeat.
        headers = {"Idempotency-Key": uuid.uuid4().hex} | cache_headers(fresh)
        self._connection = connection
        self._state = connection.call("POST", "/jobs", headers=headers, seconds=None, **request)
        self._path = f"/jobs/{self._state['id']}"

    @classmethod
    def of_body(cls, connection: Connection, body: Mapping[str, Any], fresh: bool) -> "Job":
        lines = b"\n".join(map(dumps, body.get("instances") or ()))
        if len(lines) <= _LARGEST_BODY_BYTES:
            return cls(connection, fresh, body=body)
        fields = {name: value for name, value in body.items() if name != "instances"}
        return cls.of_file(connection, fields, ("instances.jsonl", lines), {}, fresh)

    @classmethod
    def of_file(
        cls,
        connection: Connection,
        fields: Mapping[str, Any],
        file: tuple[str, IO[bytes] | bytes] | None,
        form: Mapping[str, Any],
        fresh: bool = False,
    ) -> "Job":
        """`form` says how to read the file, or else the `source` among the fields."""
        parts = {"request": (None, dumps(fields))} | ({"file": file} if file else {})
        return cls(connection, fresh, files=parts, data=form)

    def summary(self, on_progress: OnProgress) -> dict[str, Any]:
        """The result's first row. Its warnings and importances cover all of them."""
        self._wait(on_progress)
        return dict(self._connection.call("GET", f"{self._path}/result", params={"limit": 1}))

    def download(
        self, file: IO[bytes], format: str, layout: str, on_progress: OnProgress
    ) -> dict[str, Any]:
        """Write the result as a table, and give its `summary`."""
        summary, query = self.summary(on_progress), {"format": format, "layout": layout}
        self._connection.call("GET", f"{self._path}/result", params=query, into=file)
        return summary

    def pages(self, on_progress: OnProgress) -> Iterator[dict[str, Any]]:
        self._wait(on_progress)
        query = httpx.QueryParams()
        while True:
            page = self._connection.call("GET", f"{self._path}/result", params=query)
            following = page.pop("page", {}).get("next")
            yield page
            if following is None:
                return
            query = httpx.URL(following).params  # its path lacks the prefix of any proxy

    def _wait(self, on_progress: OnProgress) -> None:
        pause = _FIRST_POLL_SECONDS
        try:
            while self._state["status"] in ("queued", "running"):
                on_progress(self._state["progress"]["done"], self._state["progress"]["total"])
                time.sleep(pause)
                pause = min(1.5 * pause, _LAST_POLL_SECONDS)
                self._state = self._connection.call("GET", self._path)
        except KeyboardInterrupt:
            with suppress(WhyserveError):
                self._connection.call("DELETE", self._path)
            raise
        except WhyserveError as error:
            error.add_note(f"The job may still finish: see GET {self._path}.")
            raise
        if self._state["status"] == "cancelled":
            raise Conflict(f"Job {self._state['id']} was cancelled.", code="job_cancelled")
        if self._state["status"] == "failed":
            raise error_from(self._state["error"])
        on_progress(self._state["progress"]["done"], self._state["progress"]["total"])


def cache_headers(fresh: bool) -> dict[str, str]:
    return {"Cache-Control": "no-cache"} if fresh else {}
