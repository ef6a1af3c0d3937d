"""Read what a request says of its rows besides their inputs: attributes, times and scores."""

from __future__ import annotations

from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.inputs import Metadata
from whyserve.core.periods import parse_time
from whyserve.core.python_values import plain
from whyserve.engine.columns import scalars, split_column
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.methods.evaluation.groups import is_feature
from whyserve.modalities.faults import RowFaults

_NO_ATTRIBUTE = "The rows have no column {!r}, so fairness will count them under no group."


class MetadataReader:
    """An attribute is kept only where it is recorded or grouped by. Otherwise it is dropped."""

    def __init__(self, plan: Plan, request: ExplainRequest) -> None:
        if request.times is not None and request.time_column:
            raise InvalidInput.at(["times"], "give times or time_column, not both")
        profile = plan.version.profile
        self._schema, self.times = profile.schema, request.times
        self._time_column, self._score_column = request.time_column, request.score_column
        self._grouped_by = grouping_columns(plan)
        self._registered = [n for n in profile.attributes if not is_feature(profile.schema, n)]
        self._kept = {*self._grouped_by, *(self._registered if request.record else ())}
        given = [*self._grouped_by, *self._registered, request.time_column, request.score_column]
        self.columns = [name for name in dict.fromkeys(given) if name]

    def split(
        self, data: Any, first: int, faults: RowFaults, shared: list[Any]
    ) -> tuple[Any, list[Metadata] | None]:
        """The rows without those columns, but for the `shared` ones, and each row's metadata."""
        cells = {}
        for name in self.columns:
            rest, cells[name] = split_column(data, name, self._schema)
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
        times = self.times and self.times[first : first + len(rows)]
        for at, cell in enumerate(cells.get(self._time_column or "") or times or ()):
            try:
                rows[at]["time"] = parse_time(cell)
            except ValueError as error:
                faults.add(at, str(error), self._time_column or "times")
        for row, cell in zip(rows, cells.get(self._score_column or "") or (), strict=False):
            if (score := plain(cell, "score_column")) is not None:
                row["served_score"] = score
        return data, rows if self._kept or any(rows) or self._score_column else None


def grouping_columns(plan: Plan) -> list[str]:
    """Those that the method groups rows by, and that their canonical floats don't show."""
    profile = plan.version.profile
    names = plan.method.attributes(profile, plan.options)
    return [name for name in names if not is_feature(profile.schema, name)]
