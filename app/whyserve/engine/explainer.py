"""Explain a model in the caller's own process."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson

from whyserve.core.errors import DataWarning, InvalidInput
from whyserve.core.heavy import is_frame, pa
from whyserve.core.inputs import Inputs
from whyserve.core.python_values import as_instances, flat_rows, request_fields
from whyserve.engine.inputs import parse_inputs
from whyserve.engine.plan import Plan, Planner
from whyserve.engine.request import ExplainRequest, parse_body
from whyserve.engine.run import example_part, run
from whyserve.engine.views import reply_for, view_for
from whyserve.presentation.progress import tracked
from whyserve.presentation.result import Result
from whyserve.registry.snapshot import Snapshot
from whyserve.results.part import Part

_BAR_SECONDS = 1
_OF_THE_SERVER = ("model_id", "model_version", "record")
_NOT_FOR_TABLES = ("top_k", "summarize", "group_by", "labels")


class Explainer:
    """Explains one model, with the server's numbers and no server.

    It takes a copy of the model, so fitting the model again changes nothing. Threads may share
    it, and it can be pickled and sent to other processes or machines.

    Args:
        model: A fitted model, or a file of one, as `Registry.register` takes it.
        data: Typical inputs, such as the training rows. The background is drawn from them.
        labels: Their labels, for methods such as `permutation`.
        **spec: The other arguments of `Registry.register`, such as `decision` and `groups`.

    Example:
        >>> explainer = Explainer(model, X_train)
        >>> explainer.explain(X_test[:1]).to_frame()
        >>> explainer.transform(X_test, keep=["account"])
    """

    def __init__(self, model: Any, data: Any = None, *, labels: Any = None, **spec: Any) -> None:
        self.__setstate__(Snapshot.build(model, data, labels, **spec))

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Explainer:
        (explainer := cls.__new__(cls)).__setstate__(snapshot)
        return explainer

    def __getstate__(self) -> Snapshot:
        return self._snapshot

    def __setstate__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._planner = snapshot, Planner()

    def __repr__(self) -> str:
        return f"<Explainer of {self._snapshot.model_id!r}, version {self._snapshot.number}>"

    def explain(self, rows: Any = None, *, progress: bool = True, **fields: Any) -> Result:
        """Answer any method's question about some rows.

        Args:
            rows: A pandas or polars frame, an Arrow table, an array, a list of rows, a dict of
                columns, or one row. A text is a string, and an image is a `Path`, its bytes or a
                PIL image. Default: the stored sample, for dataset methods and `summarize`.
            progress: Whether long work shows a bar, on a terminal or in a notebook.
            **fields: Those of POST /explain, such as `method`, `options` and `reasons`.

        Returns:
            The `Result` that `Client.explain` gives.

        Example:
            >>> explainer.explain(applicants, reasons={"count": 4}).explanations[0]["reasons"]
        """
        plan, request = self._plan(fields, has_rows=rows is not None)
        inputs, notes = parse_inputs(plan, request, None if rows is None else self._readable(rows))
        reply = reply_for(plan, request, notes, has_ids=inputs.ids is not None)
        reply.header = orjson.loads(orjson.dumps(reply.header))  # the caller may change its copy
        for part in self._parts(plan, request, inputs, progress):
            reply.add(part)
        return Result.of_rows(reply.result(), rows)

    def transform(
        self, rows: Any, *, keep: Sequence[str] = (), progress: bool = True, **fields: Any
    ) -> Any:
        """Explain many rows as a table with one row for each row and output, in order.

        Its columns are those of `keep`, the id column, `output`, `prediction`, `base_value`,
        `residual`, `exact`, any `decision`, `attribution_<feature>`, `stderr_<feature>` for a
        sampled method, and `warnings`. With `reasons`, the columns `reason_<n>_feature`, `_code`,
        `_text` and `_attribution` take the place of the features'.

        Args:
            rows: As for `explain`. No rows give the same columns, with the same types.
            keep: Columns of `rows` to carry over unchanged. They needn't be features.
            progress: Whether long work shows a bar, on a terminal or in a notebook.
            **fields: As for `explain`, with a method that gives attributions.

        Returns:
            A table of the kind that `rows` is: pandas with its index, polars, or an Arrow table
            or record batch. Any other input gives an Arrow table.

        Example:
            >>> explainer.transform(accounts, keep=["account"]).to_parquet("reasons.parquet")
        """
        from whyserve.presentation.frames import Source
        from whyserve.presentation.wide import wide_table

        plan, request = self._plan(fields, has_rows=True)
        _check_gives_table(plan, request)
        source = Source(rows, keep, request.id_column or plan.version.manifest.spec.id_column)
        inputs, notes = None, list[str]()
        if not source.is_empty:
            logged = filter(None, [request.time_column, request.score_column])
            given = source.features([*plan.version.profile.schema.names, *logged])
            inputs, notes = parse_inputs(plan, request, self._readable(given))
        for text in (*plan.warnings, *notes):
            warnings.warn(text, DataWarning, stacklevel=2)

        def example() -> Part:
            with self._snapshot.lock:
                return example_part(self._snapshot.loaded, plan, request)

        parts = () if inputs is None else self._parts(plan, request, inputs, progress)
        view = view_for(plan, request, has_ids=False)
        table, places = wide_table(view, parts, example)
        return source.joined(table, places, request.ids)

    def output_schema(self, schema: pa.Schema, **arguments: Any) -> pa.Schema:
        """The columns and types that `transform` gives for Arrow rows, which Spark asks for.

        Args:
            schema: That of the rows.
            **arguments: Those that `transform` will get, such as `keep` and `reasons`.

        Example:
            >>> explainer.output_schema(pq.read_schema("accounts.parquet"), keep=["account"])
        """
        return self.transform(schema.empty_table(), **arguments).schema

    def _plan(self, fields: dict[str, Any], *, has_rows: bool) -> tuple[Plan, ExplainRequest]:
        for name in _OF_THE_SERVER:
            if fields.get(name):
                message = "this is for a server; an Explainer has one version, and no decision log"
                raise InvalidInput.at([name], message)
        version = self._snapshot.loaded.version
        own: dict[str, Any] = {"model_id": version.model_id, "instances": [] if has_rows else None}
        if "instances" in fields:
            raise InvalidInput.at(["instances"], "give the rows as the first argument")
        request = parse_body(ExplainRequest, request_fields(fields, self._columns) | own)
        return self._planner.plan(version, request), request

    def _readable(self, rows: Any) -> Any:
        """Tables and arrays are parsed as they are. Anything else goes as the client sends it."""
        if not self._snapshot.loaded.version.profile.schema.is_image:
            if hasattr(rows, "to_pandas"):
                rows = rows.to_pandas()
            if is_frame(rows) or (isinstance(rows, np.ndarray) and rows.ndim > 1):
                return rows
        return as_instances(flat_rows(rows, self._columns))

    def _columns(self) -> list[dict[str, Any]]:
        return list(map(vars, self._snapshot.loaded.version.profile.schema.columns))

    def _parts(
        self, plan: Plan, request: ExplainRequest, inputs: Inputs, progress: bool
    ) -> Iterator[Part]:
        parts = run(self._snapshot.loaded, plan, request, inputs, self._snapshot.lock)
        if progress and inputs.count * plan.seconds_per_row > _BAR_SECONDS:
            return tracked(parts, inputs.count, lambda part: part.inputs.count)
        return parts


def _check_gives_table(plan: Plan, request: ExplainRequest) -> None:
    if not plan.kind.ranks_features:
        message = f"{plan.method.name} gives {plan.kind.section}, which have no such table"
        raise InvalidInput.at(["method"], f"{message}; use explain(...).to_frame()")
    for name in _NOT_FOR_TABLES:
        if getattr(request, name):
            raise InvalidInput.at([name], "the table has every feature of every row; use explain")
