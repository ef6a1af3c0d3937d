"""What each column held at registration, and which of a row's values lie outside that."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.schema import Schema
from whyserve.model.actions import ActionsSpec
from whyserve.model.column_values import ColumnValues
from whyserve.model.formulas import Formula, find_formulas
from whyserve.model.one_hot import OneHot, find_one_hot


@dataclass(frozen=True)
class TrainingRanges:
    """Each column's lowest and highest registered value, and whether any was missing. A column that
    was always missing has no bounds.
    """

    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    missing: tuple[bool, ...]
    values: tuple[ColumnValues, ...] = ()  # for each column; none in a version from release 0.1
    one_hot: tuple[OneHot, ...] = ()
    computed: tuple[Formula, ...] = ()  # each after those that it reads

    @classmethod
    def of(cls, schema: Schema, rows: Floats, actions: ActionsSpec | None = None) -> TrainingRanges:
        """`actions` are checked, and name only columns."""
        cells = rows.reshape(-1, len(schema.columns))
        low, high = (
            tuple(None if np.isnan(end) else end for end in extreme.reduce(cells).tolist())
            for extreme in (np.fmin, np.fmax)
        )
        missing = tuple(np.isnan(cells.min(axis=0)).tolist())
        values = tuple(map(ColumnValues.of, schema.columns, cells.T))
        one_hot, actions = find_one_hot(schema, cells), actions or ActionsSpec()
        at = {name: position for position, name in enumerate(schema.names)}
        declared = [Formula.declared(schema, *each) for each in actions.computed.items()]
        members = {position for each in one_hot for position in each.positions}
        fixed = {at[name] for name in actions.fixed}
        computed = find_formulas(schema, cells, values, declared, members, fixed)
        return cls(low, high, missing, values, one_hot, computed)

    @property
    def nbytes(self) -> int:
        return 512 * len(self.low)


class Bounds:
    """`TrainingRanges` as arrays, to check many rows against."""

    def __init__(self, schema: Schema, seen: TrainingRanges) -> None:
        self._names = schema.names
        self._low = np.array([np.inf if end is None else end for end in seen.low])
        self._high = np.array([-np.inf if end is None else end for end in seen.high])
        self._missing = np.array(seen.missing)
        self._coded = {}
        for at, column in enumerate(schema.columns):
            if column.open_ended:
                self._low[at], self._high[at] = -np.inf, np.inf
            elif column.categories is not None and column.kind != "text":
                self._coded[at] = np.array(column.categories, dtype=float)
        limits = self._low.tolist(), self._high.tolist(), seen.missing
        coded = {at: {*values.tolist()} for at, values in self._coded.items()}
        kinds = map(coded.get, range(len(self._names)))
        self._each = list(zip(self._names, *limits, kinds, strict=True))
        self.nbytes = 3 * self._low.nbytes

    def outside(self, rows: Floats) -> list[list[str]]:
        """For each row, the columns with a value past their range, or of a new kind."""
        if rows.shape == (1, len(self._names)):  # for which array operations cost more
            return [self._outside_one(rows[0].tolist())]
        cells = rows.reshape(len(rows), -1, len(self._names))
        odd = (cells < self._low) | (cells > self._high) | (np.isnan(cells) > self._missing)
        for at, categories in self._coded.items():
            odd[..., at] |= ~(np.isin(cells[..., at], categories) | np.isnan(cells[..., at]))
        found: list[list[str]] = [[] for _ in rows]
        for row, at in zip(*np.nonzero(odd.any(axis=1)), strict=True):
            found[row].append(self._names[at])
        return found

    def _outside_one(self, row: list[float]) -> list[str]:
        return [
            name
            for x, (name, low, high, missing, kinds) in zip(row, self._each, strict=True)
            if not (missing if x != x else low <= x <= high and (kinds is None or x in kinds))
        ]
