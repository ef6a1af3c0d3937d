"""The client's calls that watch a deployed model."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import Any, Literal

from whyserve.client.connection import Connection, query_of
from whyserve.client.publishing import model_path
from whyserve.core.python_values import plain
from whyserve.presentation.result import Result

When = date | str | None
_OUTCOMES_IN_ONE_CALL = 100_000


class Monitoring:
    """A part of `Client`. `since` and `until` go by when a row was decided; `until` is left out."""

    _connection: Connection

    def outcomes(
        self, model_id: str, ids: Any, labels: Any = None, *, queries: Any = None, **form: Any
    ) -> dict[str, int]:
        """Say what happened to recorded rows. Gives how many were `matched` and `unmatched`.

        Args:
            model_id: The model whose records they join.
            ids: The rows' ids, or the path of a file with a column of ids and one of labels.
            labels: One for each id.
            queries: For a ranker: each id's query, where an id may be in several.
            **form: For a file: `id_column`, `target`, and how it is written, such as `separator`.

        Example:
            >>> client.outcomes("credit", loans["application"], loans["status"])
        """
        path, call = f"{model_path(model_id)}/outcomes", self._connection.call
        if isinstance(ids, str | Path):
            file = {"file": (Path(ids).name, Path(ids).read_bytes())}
            return dict(call("POST", path, files=file, data=query_of(form), seconds=None))
        given = {"ids": ids, "labels": labels} | ({} if queries is None else {"queries": queries})
        given, total = plain(given), {"matched": 0, "unmatched": 0}
        *others, count = sorted({len(each or ()) for each in given.values()})
        size = count if others else _OUTCOMES_IN_ONE_CALL  # so that the server names a miscount
        for start in range(0, max(count, 1), size):
            body = {name: each and each[start : start + size] for name, each in given.items()}
            joined = call("POST", path, body=body, seconds=None)
            total = {name: count + joined[name] for name, count in total.items()}
        return total

    def drift(
        self,
        model_id: str,
        version: int | str | None = None,
        *,
        since: When = None,
        until: When = None,
        reference: str | None = None,
    ) -> Result:
        """The method `drift` on a version's recorded rows.

        `reference` names a registered background to compare with, or `default` for the stored
        sample. Default: the background `reference`, else the log's first period, else `default`.
        """
        return Result(self._read(model_id, "drift", version, since, until, reference=reference))

    def performance(
        self,
        model_id: str,
        version: int | str | None = None,
        *,
        since: When = None,
        until: When = None,
        **options: Any,
    ) -> Result:
        """The method `performance`, with its `options`, on the recorded rows that have outcomes.

        Example:
            >>> client.performance("credit", every="1mo", by="region").details["metrics"]["auc"]
        """
        return Result(self._read(model_id, "performance", version, since, until, **options))

    def fairness(
        self,
        model_id: str,
        version: int | str | None = None,
        *,
        since: When = None,
        until: When = None,
        **options: Any,
    ) -> Result:
        """The method `fairness`, with its `options`, on a version's recorded rows.

        Example:
            >>> client.fairness("credit", by="sex", reference="m")["disparities"]
        """
        return Result(self._read(model_id, "fairness", version, since, until, **options))

    def review(
        self,
        model_id: str,
        version: int | str | None = None,
        *,
        since: When = None,
        until: When = None,
        challenger: int | str | None = None,
        format: Literal["json", "html"] = "json",
    ) -> Any:
        """All that is known and measured of a version: a dict, or the text of one HTML document.

        `challenger` is the version to compare it with. Default: the newest other one.

        Example:
            >>> Path("review.html").write_text(client.review("credit", format="html"), "utf-8")
        """
        return self._read(
            model_id, "review", version, since, until, challenger=challenger, format=format
        )

    def set_monitor(self, model_id: str, every: str = "1d") -> None:
        """Measure drift, performance and fairness after each period. It needs an admin key."""
        self._connection.call("PUT", f"{model_path(model_id)}/monitor", body={"every": every})

    def monitor(self, model_id: str, limit: int = 100) -> dict[str, Any]:
        """A monitor's `every`, and its newest `periods`. It needs an admin key."""
        path = f"{model_path(model_id)}/monitor"
        return dict(self._connection.call("GET", path, params={"limit": limit}))

    def delete_monitor(self, model_id: str) -> None:
        """Delete a monitor and its periods. The records stay. It needs an admin key."""
        self._connection.call("DELETE", f"{model_path(model_id)}/monitor", repeatable=False)

    def _read(
        self, model_id: str, what: str, version: Any, since: When, until: When, **more: Any
    ) -> Any:
        query = query_of({"version": version, "since": since, "until": until, **more})
        return self._connection.call(
            "GET", f"{model_path(model_id)}/{what}", params=query, seconds=None
        )
