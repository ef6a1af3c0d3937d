"""Read rows with their ids, and note those that are to be skipped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame, pd
from whyserve.core.ids import MAX_ID_LENGTH, RowId, checked_id
from whyserve.core.schema import Schema
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.modalities import modality_of
from whyserve.modalities.faults import RowFaults, renumbered
from whyserve.modalities.vocabulary import OutOfVocabulary
from whyserve.results.totals import check_cohort_count

_NO_COLUMN = "the rows have no column of this name"


@dataclass(frozen=True, eq=False)
class Inputs:
    rows: Batch
    labels: Floats | None = None
    stored: bool = False  # whether these are the model's stored sample
    first_instance: int = 0  # where they start, when they are a piece of a file
    ids: Sequence[RowId | None] | None = None  # only a skipped row may lack its own
    cohorts: Sequence[Any] | None = None  # each row's value of `group_by`
    skipped: Mapping[int, str] = field(default_factory=dict)  # why, by position in `rows`
    warnings: Sequence[str] = ()  # about the request's shape; they quote no row's value

    def all_warnings(self, schema: Schema) -> list[str]:
        new = OutOfVocabulary() if self.stored else OutOfVocabulary.of(schema, self.rows)
        return [*self.warnings, *new.warnings()]

    def piece(self, start: int, stop: int) -> Inputs:
        if start == 0 and stop >= len(self.rows):
            return self
        span = range(start, min(stop, len(self.rows))) if self.skipped else ()
        return Inputs(
            self.rows.take(slice(start, stop)),
            first_instance=self.first_instance + start,
            ids=self.ids and self.ids[start:stop],
            cohorts=self.cohorts and self.cohorts[start:stop],
            skipped={at - start: self.skipped[at] for at in span if at in self.skipped},
        )

    def good(self) -> tuple[Batch, Floats | None]:
        """Without the skipped rows."""
        if not self.skipped:
            return self.rows, self.labels
        kept = np.delete(np.arange(len(self.rows)), list(self.skipped))
        return self.rows.take(kept), None if self.labels is None else self.labels[kept]

    def skip_entry(self, at: int, message: str) -> dict[str, Any]:
        row_id = self.ids[at] if self.ids else None
        return {"instance": self.first_instance + at, "id": row_id, "message": message}


@dataclass(frozen=True)
class Reading:
    """How a request's rows are read. It is small, and can be sent to another process."""

    schema: Schema
    ids: Sequence[RowId] | None
    id_column: str | None
    needs_id_column: bool  # the registered one may be absent, unless the rows are recorded
    skip: bool
    group_by: str | None

    @classmethod
    def of(cls, plan: Plan, request: ExplainRequest) -> Reading:
        if request.ids and request.id_column:
            raise InvalidInput.at(["ids"], "give ids or id_column, not both")
        column = request.id_column or plan.version.manifest.spec.id_column
        needed, skip = bool(request.id_column or request.record), request.on_error == "skip"
        return cls(plan.version.profile.schema, request.ids, column, needed, skip, request.group_by)

    @property
    def of_file(self) -> dict[str, Any]:
        """For the reader of data files."""
        return {
            "schema": self.schema,
            "as_written": [*filter(None, [self.id_column, self.group_by])],
            "lenient": self.skip,
        }

    def parse(self, data: Any, first_instance: int = 0) -> Inputs:
        faults = RowFaults(skip=self.skip)
        ids: Sequence[RowId | None] | None = None
        cohorts = None
        try:
            if self.group_by and self.group_by not in self.schema.read_names:
                is_id = self.group_by == self.id_column
                rest, cohorts = _split_column(data, self.group_by, self.schema)
                data, cohorts = data if is_id else rest, _cohort_values(cohorts, faults)
            if self.id_column:
                data, cells = _split_column(data, self.id_column, self.schema)
                ids = None if self.ids else self._ids_in(cells, faults)
            rows = modality_of(self.schema).parse(data, faults)
        except InvalidInput as error:
            raise renumbered(error, first_instance) from None
        if self.ids:
            ids = self.ids[first_instance : first_instance + len(rows)]
            ids = [*ids, *[None] * (len(rows) - len(ids))]  # their count is checked at the end
        inputs = Inputs(
            rows, None, False, first_instance, ids, cohorts, faults.by_row, faults.warnings
        )
        return with_cohorts(inputs, self.schema, self.group_by)

    def _ids_in(self, cells: list[Any] | None, faults: RowFaults) -> list[RowId | None] | None:
        if cells is None:
            if self.needs_id_column:
                message = f"the rows have no column {self.id_column!r}; add it, or give ids"
                raise InvalidInput.at(["id_column"], message)
            return None
        ids: list[RowId | None] = [None] * len(cells)
        for at, cell in enumerate(cells):
            # A column with an empty cell holds its whole numbers as floats.
            is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53
            try:
                ids[at] = checked_id(int(cell) if is_whole else cell)
            except ValueError as error:
                faults.add(at, str(error), self.id_column)
        return ids


def with_cohorts(inputs: Inputs, schema: Schema, group_by: str | None) -> Inputs:
    """From a feature, unless another column has given them."""
    if group_by is None:
        return inputs
    if inputs.cohorts is None:
        if group_by in schema.names and group_by not in schema.read_names:
            message = "the model doesn't read it, so it isn't stored; register it in `keep_columns`"
            raise InvalidInput.at(["group_by"], message)
        if group_by not in schema.names or not schema.is_plain:
            raise InvalidInput.at(["group_by"], _NO_COLUMN)
        at = schema.names.index(group_by)
        cells = schema.columns[at].display_all(inputs.rows.values[:, at], inputs.rows.texts)
        shown = [None if row in inputs.skipped else cell for row, cell in enumerate(cells)]
        inputs = replace(inputs, cohorts=shown)
    check_cohort_count(set(inputs.cohorts or ()))
    return inputs


def _cohort_values(cells: list[Any] | None, faults: RowFaults) -> list[Any]:
    if cells is None:
        raise InvalidInput.at(["group_by"], _NO_COLUMN)
    values: list[Any] = [None] * len(cells)
    for at, cell in enumerate(cells):
        if not pd.api.types.is_scalar(cell) or len(str(cell)) > MAX_ID_LENGTH:
            faults.add(at, "its value of group_by must be one number or short text")
        elif isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
            values[at] = int(cell)
        elif not pd.isna(cell):
            values[at] = cell if isinstance(cell, str | int | float) else str(cell)
    return values


def _split_column(data: Any, name: str, schema: Schema) -> tuple[Any, list[Any] | None]:
    """The rows without a column, unless it is a feature too; and its cells, if it is there."""
    is_feature = name in schema.names
    if is_feature and name not in schema.read_names:  # parsing will lose its cells
        data = _with_names(data, schema)
    if is_frame(data) and list(data.columns).count(name) == 1:
        return data if is_feature else data.drop(columns=name), data[name].tolist()
    if not isinstance(data, list) or not any(isinstance(r, dict) and name in r for r in data):
        return data, None
    rows = [dict(row) if isinstance(row, dict) else row for row in data]
    take = dict.get if is_feature else dict.pop
    return rows, [take(row, name, None) if isinstance(row, dict) else None for row in rows]


def _with_names(data: Any, schema: Schema) -> Any:
    """Rows that are given in the schema's order, as objects."""
    if isinstance(data, np.ndarray) and data.shape[1:] == (schema.width,):
        return pd.DataFrame(data, columns=schema.names)
    if not isinstance(data, list):
        return data
    return [
        dict(zip(schema.names, row, strict=True))
        if isinstance(row, list | tuple) and len(row) == schema.width
        else row
        for row in data
    ]
