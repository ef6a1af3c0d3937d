"""Read what a request says of its rows besides inputs: attributes, queries, times and scores."""

from __future__ import annotations

from array import array
from functools import cache
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.ids import query_key
from whyserve.core.inputs import Metadata
from whyserve.core.periods import parse_time
from whyserve.core.python_values import plain
from whyserve.engine.columns import scalars, split_column
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.methods.evaluation.groups import is_feature
from whyserve.modalities.faults import RowFaults

_NO_ATTRIBUTE = "The rows have no column {!r}, so fairness will count them under no group."
_NO_QUERY = "Rows with no {!r} are in no query, so performance will leave them out."


class MetadataReader:
    """An attribute is kept only where it is recorded or grouped by. Otherwise it is dropped.

    So is a ranker's query id, which a dataset method also keeps. `query_keys` has every row's
    so far, with 0 for none, by which a job finds a query's rows.
    """

    def __init__(self, plan: Plan, request: ExplainRequest) -> None:
        if request.times is not None and request.time_column:
            raise InvalidInput.at(["times"], "give times or time_column, not both")
        profile = plan.version.profile
        self._schema, self.times = profile.schema, request.times
        self._time_column, self._score_column = request.time_column, request.score_column
        self._grouped_by = grouping_columns(plan)
        self._registered = [n for n in profile.attributes if not is_feature(profile.schema, n)]
        self._kept = {*self._grouped_by, *(self._registered if request.record else ())}
        self.query_column, self.query_keys = profile.query_column, array("q")
        self._needs_queries, self._is_recorded = needs_queries(plan), bool(request.record)
        self._keeps_queries = plan.is_dataset or self._is_recorded
        given = [*self._grouped_by, *self._registered, request.time_column, request.score_column]
        self.columns = [name for name in dict.fromkeys([*given, self.query_column]) if name]

    def split(
        self, data: Any, first: int, faults: RowFaults, shared: list[Any]
    ) -> tuple[Any, list[Metadata] | None]:
        """The rows without those columns, but for the `shared` ones, and each row's metadata."""
        cells = {}
        for name in self.columns:
            by_position = name == self.query_column
            rest, cells[name] = split_column(data, name, self._schema, by_position=by_position)
            data = data if name in shared else rest
        for field in ("time_column", "score_column"):
            if (name := getattr(self, f"_{field}")) and cells[name] is None:
                raise InvalidInput.at([field], f"the rows have no column {name[:100]!r}")
        rows = [Metadata() for _ in range(len(data))]
        for name in filter(self._kept.__contains__, self.columns):
            if cells[name] is None and name in self._grouped_by:
                raise InvalidInput.at(["options", "by"], f"the rows have no column {name[:100]!r}")
            faults.warnings += [_NO_ATTRIBUTE.format(name)] * (cells[name] is None)
            for row, value in zip(rows, scalars(cells[name] or [], name, faults), strict=False):
                row.setdefault("attributes", {})[name] = value
        if self.query_column:
            self._add_queries(self.query_column, cells[self.query_column], rows, faults)
        times = self.times and self.times[first : first + len(rows)]
        for at, cell in enumerate(cells.get(self._time_column or "") or times or ()):
            try:
                rows[at]["time"] = parse_time(cell)
            except ValueError as error:
                faults.add(at, str(error), self._time_column or "times")
        for row, cell in zip(rows, cells.get(self._score_column or "") or (), strict=False):
            if (score := plain(cell, "score_column")) is not None:
                row["served_score"] = score
        is_kept = self._kept or self._score_column or (self.query_column and self._keeps_queries)
        return data, rows if is_kept or any(rows) else None

    def _add_queries(
        self, name: str, cells: list[Any] | None, rows: list[Metadata], faults: RowFaults
    ) -> None:
        if cells is None and self._needs_queries:
            message = f"a ranker is measured by query, and the rows have no column {name!r}"
            raise InvalidInput.at(["instances"], message)
        is_input = is_feature(self._schema, name)  # then it may be a long text, and rows show it
        values = scalars(cells or [None] * len(rows), name, faults, any_length=is_input)
        keys = [*map(cache(query_key), values)]
        self.query_keys.extend(key or 0 for key in keys)
        for at, (row, key) in enumerate(zip(rows, keys, strict=True)):
            if key is None and self._needs_queries:
                faults.add(at, "a ranker is measured by query, so this can't be missing", name)
            elif key and self._keeps_queries:
                row["query"] = key
                if not is_input:
                    row.setdefault("attributes", {})[name] = values[at]
        faults.warnings += [_NO_QUERY.format(name)] * (self._is_recorded and None in keys)


def needs_queries(plan: Plan) -> bool:
    return bool(plan.version.profile.ranking) and plan.method.needs_queries(plan.options)


def grouping_columns(plan: Plan) -> list[str]:
    """Those that the method groups rows by, and that their canonical floats don't show."""
    profile = plan.version.profile
    names = plan.method.attributes(profile, plan.options)
    return [name for name in names if not is_feature(profile.schema, name)]
