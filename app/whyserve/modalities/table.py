"""A row of named columns, each of which is a player unless it is in a group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import is_frame, pd
from whyserve.core.method import Attribution
from whyserve.core.schema import Players, Schema
from whyserve.modalities.faults import RowFaults
from whyserve.modalities.kind import Groups, InputKind, Instance
from whyserve.modalities.parsing import parse_frame, parse_instances


class TableInput(InputKind):
    name = "table"

    @classmethod
    def claims(cls, schema: Schema) -> bool:
        return True

    def parse(self, data: Any, faults: RowFaults) -> Batch:
        if isinstance(data, np.ndarray):
            data = pd.DataFrame(np.atleast_2d(data))
        parse = parse_frame if is_frame(data) else parse_instances
        return parse(self.schema, data, faults)

    def show(self, row: Floats) -> Instance:
        columns = self.schema.columns
        return {c.name: c.display(v) for c, v in zip(columns, row.tolist(), strict=True)}

    def players(self, groups: Groups) -> Players:
        """In column order, with a group in the place of its first column."""
        group_of = self._group_of_each_column(groups)
        owners = [group_of.get(name, name) for name in self.schema.names]
        index = {name: place for place, name in enumerate(dict.fromkeys(owners))}
        return Players(tuple(index), np.array([index[name] for name in owners], dtype=np.intp))

    def attributions(
        self, players: Players, instance: Instance, found: Attribution, at: int, k: int
    ) -> list[dict[str, Any]]:
        shown = self.values_of(players, instance)
        return attribution_entries(found.features or players.names, shown, found, at, k)

    def values_of(self, players: Players, instance: Instance) -> Instance:
        """The instance, and for each group an object of its columns."""
        if players.names == self.schema.names:
            return instance
        members: dict[str, Instance] = {}
        for name, player in zip(self.schema.names, players.of_position.tolist(), strict=True):
            members.setdefault(players.names[player], {})[name] = instance[name]
        return instance | {name: held for name, held in members.items() if list(held) != [name]}

    def _group_of_each_column(self, groups: Groups) -> dict[str, str]:
        known = set(self.schema.names)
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


def attribution_entries(
    names: Sequence[str], shown: Instance, found: Attribution, at: int, k: int
) -> list[dict[str, Any]]:
    values = found.values[at, k].tolist()
    errors = [None] * len(values) if found.stderr is None else found.stderr[at, k].tolist()
    entries = [
        {"feature": name, "value": shown.get(name), "attribution": value + 0.0, "stderr": error}
        for name, value, error in zip(names, values, errors, strict=True)
    ]
    for field, notes in (found.annotations[at][k] if found.annotations else {}).items():
        for entry, note in zip(entries, notes, strict=True):
            if note is not None:
                entry[field] = note
    order = np.argsort(-np.abs(found.values[at, k]), kind="stable")
    return [entries[player] for player in order.tolist()]
