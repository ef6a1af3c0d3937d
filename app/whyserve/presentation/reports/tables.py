"""Explained rows as a long or a wide table, made from their arrays a part at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pa
from whyserve.core.inputs import Inputs
from whyserve.core.kept import Carried, conformed, taken
from whyserve.core.wording import Json
from whyserve.results.answers import NO_ANSWERS
from whyserve.results.part import Part
from whyserve.results.view import View

LAYOUTS = ("long", "wide")

_NO_ROWS = Part(Inputs(Batch(np.empty((0, 1))), np.arange(0)), NO_ANSWERS, [])


def check_wide(view: View, carried: Carried) -> None:
    """Refuse a result that has no wide table, and a column of the caller's that it has too."""
    if view.is_summary or not view.kind.ranks_features:
        gives = "cohorts" if "group_by" in view.header["request"] else view.kind.section
        message = f"the wide table holds each row's attributions, and this request gives {gives}"
        raise InvalidInput.at(["method"], message)
    Tables(view, carried).empty()


def first_explained(parts: Iterable[Part]) -> Part | None:
    return next((part for part in parts if len(part.inputs)), None)


class Tables:
    """Every part of one result gives a table with the same columns.

    `example` gives a part with an explained row, for a method that names its own features.
    """

    def __init__(
        self, view: View, carried: Carried, example: Callable[[], Part | None] = lambda: None
    ) -> None:
        self._view, self._carried = view, carried
        self._example = cache(lambda: example() or _NO_ROWS)

    def stream(
        self, parts: Iterable[Part], layout: str, format: str, result: Callable[[], Json]
    ) -> Iterator[bytes]:
        """One CSV or Parquet file. `result` is called last, for the header and the warnings."""
        from whyserve.presentation.reports import files
        from whyserve.presentation.reports.long import long_tables

        def headed(table: pa.Table) -> pa.Table:
            """Arrow's readers see only the metadata that a typed file's schema began with."""
            own = table.schema.metadata or {}
            return table.replace_schema_metadata(own | files.metadata_of(result()))

        every = chain((part for part in parts if part.inputs.count), [_NO_ROWS])
        if layout == "wide":
            tables: Iterator[pa.Table] = (headed(self.wide(part)[0]) for part in every)
        else:
            numeric_ids = bool(self._carried.numeric_ids)
            tables = long_tables(self._view, every, numeric_ids, numeric_values=format != "csv")
        if format == "csv":
            return files.as_csv(tables)
        return files.as_parquet(tables, lambda: files.metadata_of(result()), typed=layout == "wide")

    def empty(self) -> pa.Table:
        return self.wide(_NO_ROWS)[0]

    def wide(self, part: Part) -> tuple[pa.Table, Ints]:
        """The table, and for each of its rows the place of the row that it explains."""
        from whyserve.presentation.wide import wide_table

        table, places = wide_table(self._view, [part], self._example)
        schema, kept = self._carried.schema, part.inputs.kept
        columns = dict(zip(schema.names, schema.empty_table().columns, strict=True))
        if kept:
            own = taken(conformed(kept.table, schema), places - kept.first)
            columns = dict(zip(schema.names, own.columns, strict=True))
        if (name := self._carried.id_column) and name not in columns:
            columns[name] = self._ids(part.inputs, places)
        for name in columns.keys() & table.column_names:
            raise InvalidInput.at(["keep"], f"the result has its own {name!r}; rename yours")
        columns |= dict(zip(table.column_names, table.columns, strict=True))
        return pa.table(columns, metadata=schema.metadata), places

    def _ids(self, inputs: Inputs, places: Ints) -> pa.Array:
        ids = list(map(inputs.ids_by_place().get, places.tolist()))
        if self._carried.numeric_ids:
            return pa.array(ids, pa.int64())
        return pa.array([None if each is None else str(each) for each in ids], pa.string())
