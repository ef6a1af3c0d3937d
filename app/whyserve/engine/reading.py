"""Read a request's rows with their ids, cohorts and labels, and set aside those to be skipped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pa
from whyserve.core.ids import id_in_cell
from whyserve.core.inputs import Inputs
from whyserve.core.kept import Carried, Kept
from whyserve.core.schema import Schema
from whyserve.engine.columns import scalars, split_column
from whyserve.engine.metadata import MetadataReader
from whyserve.engine.plan import Plan
from whyserve.engine.request import ExplainRequest
from whyserve.engine.rivals import with_rivals
from whyserve.modalities import modality_of
from whyserve.modalities.faults import RowFaults, renumbered
from whyserve.model.labels import parse_labels
from whyserve.results.totals import check_cohort_count

_NO_COLUMN = "the rows have no column of this name"
_MAX_WARNINGS = 20


class InputReader:
    """Reads one request's rows, whole or in pieces. It can be sent to another process.

    With `keep`, even an empty one, the rows carry those columns and their ids for a table.
    """

    def __init__(
        self, plan: Plan, request: ExplainRequest, keep: Sequence[str] | None = None
    ) -> None:
        if request.ids and request.id_column:
            raise InvalidInput.at(["ids"], "give ids or id_column, not both")
        self.profile, self.ids, self.group_by = plan.version.profile, request.ids, request.group_by
        self.id_column = request.id_column or plan.version.manifest.spec.id_column
        self.skip, self.against = request.on_error == "skip", request.against
        # The registered column may be absent, unless the rows are recorded.
        self._needs_ids = bool(request.id_column or request.record)
        self._needs_rows = plan.is_dataset or request.group_by is not None
        self.keep = None if keep is None else list(dict.fromkeys(keep))
        self.metadata = MetadataReader(plan, request)
        self.carried = Carried()  # of the rows so far
        self.warnings: dict[str, None] = {}  # about the rows' shape, so far; they quote no value
        self.total_rows: int | None = None  # of a file, once that is known
        self.labels: list[Any] = []  # those of a file, as it has them

    @property
    def carried_names(self) -> list[str]:
        """The columns that a file's reader should give unchanged."""
        ids = [self.id_column] if self.id_column and not self.ids else []
        return [] if self.keep is None else list(dict.fromkeys([*self.keep, *ids]))

    def expect(self, schema: pa.Schema) -> None:
        """Learn what the rows will carry from the types of a source's `carried_names`."""
        for name in self.keep or ():
            if name not in schema.names:
                raise _not_kept(name)
        if self.id_column in schema.names:
            self.carried.id_column = self.id_column
            self.carried.numeric_ids = pa.types.is_integer(schema.field(self.id_column).type)
        else:
            self._ids_in(None, RowFaults())
        self.carried.add_schema(schema)

    def warn(self, texts: Iterable[str]) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self.warnings |= dict.fromkeys(texts)

    def read(self, data: Any, labels: Any = None, first: int = 0) -> Inputs:
        """`first` is the place in the request of the first of these rows."""
        kept, sums = None, getattr(data, "attrs", {}).get("sums")
        if self.keep is not None:
            data, kept = self._split_kept(data, self.keep, first)
        inputs = self._parse(data, labels, first) if len(data) else self._no_rows(data)
        if sums:
            places = np.intersect1d(inputs.instances, np.add(first, sums))
            inputs = replace(inputs, sum_rows=places.tolist())
        if self.keep is None:
            return inputs
        if inputs.ids is not None:
            self.carried.id_column = "id" if self.ids else self.id_column or "id"
            self.carried.add_ids(list(inputs.ids_by_place().values()))
        if kept:
            self.carried.add_schema(kept.table.schema)
        return replace(inputs, kept=kept)

    def _split_kept(self, data: Any, keep: list[str], first: int) -> tuple[Any, Kept | None]:
        """A file's reader has set them aside. JSON rows still have theirs."""
        kept, columns = getattr(data, "attrs", {}).get("kept"), {}
        for name in () if kept else keep:
            rest, cells = split_column(data, name, self.profile.schema)
            data = data if name in (self.id_column, *self.metadata.columns) else rest
            if cells is not None or not len(data):
                columns[name] = cells or []
        kept = Kept.of_cells(first, columns) if columns else kept
        for name in keep:
            if not (kept and name in kept.table.column_names):
                raise _not_kept(name)
        return data, kept if kept and kept.table.num_columns else None

    def _no_rows(self, data: Any) -> Inputs:
        if self._needs_rows:
            raise InvalidInput.at(["instances"], "give at least one row")
        has_ids = self._needs_ids or self.id_column in getattr(data, "columns", ())
        batch = Batch(np.empty((0, self.profile.schema.width)))
        return Inputs(batch, np.arange(0), [] if has_ids or self.ids is not None else None)

    def _parse(self, data: Any, labels: Any, first: int) -> Inputs:
        schema, faults = self.profile.schema, RowFaults(skip=self.skip)
        ids = cohorts = metadata = None
        try:
            if self.metadata.columns or self.metadata.times:
                shared = [self.group_by, self.id_column]
                data, metadata = self.metadata.split(data, first, faults, shared)
            if self.group_by and self.group_by not in schema.read_names:
                rest, cells = split_column(data, self.group_by, schema)
                data = data if self.group_by == self.id_column else rest
                if cells is None:
                    raise InvalidInput.at(["group_by"], _NO_COLUMN)
                cohorts = scalars(cells, self.group_by, faults)
            if self.id_column:
                data, cells = split_column(data, self.id_column, schema)
                ids = None if self.ids else self._ids_in(cells, faults)
            batch = modality_of(schema).parse(data, faults)
            labels = None if labels is None else parse_labels(self.profile, labels, len(batch))
        except InvalidInput as error:
            raise renumbered(error, first) from None
        if self.ids:
            ids = self.ids[first : first + len(batch)]
            ids += [None] * (len(batch) - len(ids))  # `check_id_count` refuses that in the end
        inputs = Inputs(batch, np.arange(first, first + len(batch)), ids, cohorts, labels)
        inputs = replace(inputs, metadata=metadata) if metadata else inputs
        if self.against is not None:
            ignored = [self.group_by, *self.metadata.columns, *(self.keep or ())]
            inputs = with_rivals(inputs, self.against, schema, self.id_column, ignored, faults)
        if faults.warnings:
            self.warn(faults.warnings)
        return with_cohorts(inputs.skipping(faults.by_row), schema, self.group_by)

    def check_id_count(self, row_count: int) -> None:
        for name, given in ("ids", self.ids), ("times", self.metadata.times):
            if given is not None and len(given) != row_count:
                message = f"there are {len(given):,} {name} for {row_count:,} rows"
                raise InvalidInput.at([name], message)
        if self.against is not None and len(self.against) != row_count:
            message = f"it has {len(self.against):,} rows for {row_count:,} instances"
            raise InvalidInput.at(["against"], f"{message}; give one for each")

    def _ids_in(self, cells: list[Any] | None, faults: RowFaults) -> list[Any] | None:
        if cells is None:
            if self._needs_ids:
                message = f"the rows have no column {self.id_column!r}; add it, or give ids"
                raise InvalidInput.at(["id_column"], message)
            return None
        ids: list[Any] = [None] * len(cells)
        for at, cell in enumerate(cells):
            try:
                ids[at] = id_in_cell(cell)
            except ValueError as error:
                faults.add(at, str(error), self.id_column)
        return ids


def _not_kept(name: str) -> InvalidInput:
    return InvalidInput.at(["keep"], f"the rows have no column {name[:100]!r}")


def with_cohorts(inputs: Inputs, schema: Schema, group_by: str | None) -> Inputs:
    """Take each row's cohort from a feature, unless another column has given them."""
    if group_by is None:
        return inputs
    if inputs.cohorts is None:
        if group_by in schema.names and group_by not in schema.read_names:
            message = "the model doesn't read it, so it isn't stored; register it in `keep_columns`"
            raise InvalidInput.at(["group_by"], message)
        if group_by not in schema.names or not modality_of(schema).has_scalar_features:
            raise InvalidInput.at(["group_by"], _NO_COLUMN)
        at, batch = schema.names.index(group_by), inputs.batch
        cells = schema.columns[at].display_all(batch.values[:, at], batch.texts)
        inputs = replace(inputs, cohorts=cells)
    check_cohort_count(set(inputs.cohorts or ()))
    return inputs
