"""A row of named columns, each of which is a player unless it is in a group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from whyserve.core.axes import is_along
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Players, Schema
from whyserve.modalities.base import Groups, Instance, Modality
from whyserve.modalities.differentiable import GradientView
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.masker import Masker
from whyserve.modalities.table.gradients import ColumnView
from whyserve.modalities.table.mask import ColumnMasker
from whyserve.modalities.table.parse import parse_table


class Table(Modality):
    name = "table"
    has_scalar_features = True
    masker: ClassVar[type[Masker]] = ColumnMasker
    gradient_view: ClassVar[type[GradientView]] = ColumnView
    preferred_methods: ClassVar[tuple[str, ...]] = (
        "linear_shap",
        "tree_shap",
        "exact_shap",
        "deep_shap",
    )

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return True

    def read(self, data: Any, faults: RowFaults) -> Batch:
        return parse_table(self.schema, data, faults)

    def show(self, batch: Batch) -> list[Instance]:
        names, columns = self.schema.names, self.schema.columns
        if len(batch) == 1:
            cells = zip(columns, batch.values[0].tolist(), strict=True)
            return [{column.name: column.display(value, batch.texts) for column, value in cells}]
        rows = zip(*self._columns(batch).values(), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _columns(self, batch: Batch) -> dict[str, list[Any]]:
        cells = zip(self.schema.columns, batch.values.T, strict=True)
        return {column.name: column.display_all(values, batch.texts) for column, values in cells}

    def feature_values(self, players: Players, batch: Batch) -> dict[str, list[Any]]:
        if players.names == self.schema.names:
            return self._columns(batch)
        return super().feature_values(players, batch)

    def players(self, groups: Groups) -> Players:
        return grouped(self.schema.names, groups, "column")

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """The instance, and for each group an object of its columns."""
        if players.names == self.schema.names:
            return instance
        members: dict[str, Instance] = {}
        for name, player in zip(self.schema.names, players.of_position.tolist(), strict=True):
            members.setdefault(players.names[player], {})[name] = instance[name]
        values = dict(instance)
        for name, held in members.items():
            is_one = len(held) == 1 and (name in held or is_along(self.schema.axes, name))
            values[name] = next(iter(held.values())) if is_one else held
        return values


def grouped(names: Sequence[str], groups: Groups, noun: str) -> Players:
    """In the order of `names`, with a group in the place of its first member."""
    known, group_of = set(names), dict[str, str]()
    for group, members in groups.items():
        loc = ["groups", group]
        if not members:
            raise InvalidInput.at(loc, f"a group needs at least one {noun}")
        if group in known and group not in members:
            raise InvalidInput.at(loc, f"a {noun} outside the group has this name; rename it")
        for member in members:
            if member not in known:
                raise InvalidInput.at(loc, f"the model has no {noun} {member!r}")
            if group_of.setdefault(member, group) != group:
                raise InvalidInput.at(loc, f"{member!r} is already in {group_of[member]!r}")
    owners = [group_of.get(name, name) for name in names]
    index = {name: place for place, name in enumerate(dict.fromkeys(owners))}
    return Players(tuple(index), np.array([index[name] for name in owners], dtype=np.intp))
