"""A model's raw columns, and the players that they form."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput

TENSOR_NAME = "input"


@dataclass(frozen=True)
class Players:
    """What gets an attribution: a raw column, a group of them, or a tensor's element."""

    names: tuple[str, ...]
    of_position: Ints  # the player of each position in a canonical row

    def __len__(self) -> int:
        return len(self.names)

    def positions(self, player: int) -> Ints:
        return np.flatnonzero(self.of_position == player)

    def total(self, values: Floats, source: Ints | None = None) -> Floats:
        """Sum the last axis by player. `source` gives each entry's raw position, if encoded."""
        owners = self.of_position if source is None else self.of_position[source]
        totals = np.zeros((*values.shape[:-1], len(self)))
        np.add.at(totals.T, owners, values.T)
        return totals


@dataclass(frozen=True)
class Schema:
    """Rows in canonical form are a float matrix of `width` positions; see `Column`."""

    columns: tuple[Column, ...]
    groups: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def tensor_shape(self) -> tuple[int, ...] | None:
        """The shape of one instance, when the only column is a tensor."""
        return self.columns[0].shape if self.columns[0].kind == "tensor" else None

    @cached_property
    def width(self) -> int:
        return math.prod(self.tensor_shape) if self.tensor_shape else len(self.columns)

    @cached_property
    def discrete(self) -> Bools:
        """The positions that hold labels rather than quantities."""
        return np.array([self.column_at(position).discrete for position in range(self.width)])

    def column_at(self, position: int) -> Column:
        return self.columns[0 if self.tensor_shape else position]

    def players(self, groups: Mapping[str, Sequence[str]] | None = None) -> Players:
        """The players in column order, with a group in the place of its first column."""
        groups = self.groups if groups is None else groups
        if self.tensor_shape:
            if groups:
                raise InvalidInput.at(["groups"], "a tensor input has no columns to group")
            names = tuple(f"{TENSOR_NAME}{list(at)}" for at in np.ndindex(self.tensor_shape))
            return Players(names, np.arange(self.width))
        group_of = self._group_of_each_column(groups)
        owners = [group_of.get(name, name) for name in self.names]
        index = {name: place for place, name in enumerate(dict.fromkeys(owners))}
        return Players(tuple(index), np.array([index[name] for name in owners], dtype=np.intp))

    def _group_of_each_column(self, groups: Mapping[str, Sequence[str]]) -> dict[str, str]:
        known = set(self.names)
        group_of: dict[str, str] = {}
        for group, members in groups.items():
            loc = ["groups", group]
            if not members:
                raise InvalidInput.at(loc, "a group needs at least one column")
            if group in known and group not in members:
                raise InvalidInput.at(loc, "a column outside the group has this name; rename it")
            for member in members:
                if member not in known:
                    raise InvalidInput.at(loc, f"the model has no column {member!r}")
                if group_of.setdefault(member, group) != group:
                    raise InvalidInput.at(loc, f"{member!r} is already in {group_of[member]!r}")
        return group_of

    def to_frame(self, rows: Floats) -> pd.DataFrame:
        """Canonical rows as the table that the model was trained on."""
        series = {c.name: c.to_series(rows[:, at]) for at, c in enumerate(self.columns)}
        return pd.DataFrame(series, copy=False)

    def display(self, row: Floats) -> dict[str, Any]:
        """One canonical row as a JSON instance."""
        if self.tensor_shape:
            elements = np.array([self.columns[0].display(v) for v in row.tolist()], dtype=object)
            return {TENSOR_NAME: elements.reshape(self.tensor_shape).tolist()}
        return {c.name: c.display(v) for c, v in zip(self.columns, row.tolist(), strict=True)}
