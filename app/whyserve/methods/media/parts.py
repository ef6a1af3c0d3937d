"""One row cut into parts, as a small model of switches that the usual estimators can play."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.core.method import Attribution, Context, Options, Scope
from whyserve.core.model import Model, Profile, Units
from whyserve.core.schema import Players, Schema


class Parts(ABC):
    """Its rows have the model's whole columns, and then a switch for each part."""

    options: ClassVar[type[Options]]

    def __init__(self, context: Context, row: Floats) -> None:
        self.context, self.row = context, row
        self.warnings: list[str] = []
        self.whole = np.zeros(0, dtype=np.intp)  # the positions that aren't cut
        self.owners = np.zeros(0, dtype=np.intp)  # each part's player

    @classmethod
    @abstractmethod
    def of(cls, context: Context, options: Any, row: Floats) -> "Parts": ...

    @classmethod
    @abstractmethod
    def most(cls, scope: Scope, options: Any) -> int:
        """About how many players a row may have."""

    @classmethod
    @abstractmethod
    def reference(cls, scope: Scope, options: Any) -> str: ...

    @classmethod
    def unsupported_reason(cls, scope: Scope, options: Any) -> str | None:
        return None

    @abstractmethod
    def predict(self, rows: Floats, units: Units) -> Floats: ...

    @abstractmethod
    def notes(self, values: Floats, stderr: Floats) -> dict[str, list[Any]]:
        """Further fields of each player's attribution, from those of the parts."""

    @abstractmethod
    def values_in(self, attributions: list[dict[str, Any]]) -> Floats:
        """Any method's attributions, as those of these parts."""

    @property
    def switched_on(self) -> Floats:
        return np.concatenate([self.row[self.whole], np.ones(len(self.owners))])

    @property
    def player_owners(self) -> Any:
        """For each player of `as_context`, the model's own player."""
        return np.concatenate(
            [np.unique(self.context.players.of_position[self.whole]), self.owners]
        )

    def as_context(self) -> Context:
        context, count = self.context, len(self.owners)
        schema = context.profile.schema
        switches = (Column(f"part {at}", "boolean", "bool") for at in range(count))
        own = Schema((*(schema.columns[at] for at in self.whole), *switches))
        kept, places = np.unique(context.players.of_position[self.whole], return_inverse=True)
        names = tuple(map(str, range(len(kept) + count)))
        players = Players(
            names, np.concatenate([places, len(kept) + np.arange(count)]).astype(np.intp)
        )

        def with_switches(rows: Floats, *states: float) -> Floats:
            rows = rows[:, self.whole] if len(self.whole) else rows[:1, :0]
            return np.vstack(
                [np.pad(rows, [(0, 0), (0, count)], constant_values=state) for state in states]
            )

        real = context.profile
        profile = Profile(own, real.task, real.outputs, real.units, {}, real.seconds_per_row)
        population = with_switches(context.population, 0, 1)
        seed = int(context.rng(self.row).integers(2**53))
        return Context(
            profile,
            context.units,
            players,
            with_switches(context.background, 0),
            seed,
            _Switches(own, context.model, self),
            population,
            population,
            b"",
        )

    def folded(self, found: Attribution) -> Attribution:
        """One row's attributions in the model's own players, with the parts as notes."""
        owners, players = self.player_owners, len(self.context.players)
        errors = np.full_like(found.values, np.nan) if found.stderr is None else found.stderr
        belongs = 1.0 * (owners[:, None] == np.arange(players))
        first = len(owners) - len(self.owners)
        notes = [
            self.notes(v[first:], e[first:])
            for v, e in zip(found.values[0], errors[0], strict=True)
        ]
        return replace(
            found,
            values=found.values @ belongs,
            stderr=np.sqrt(errors**2 @ belongs),
            sizes=np.abs(found.values).sum(axis=2),
            annotations=[notes],
            warnings=[[*self.warnings, *(found.warnings[0] if found.warnings else ())]],
        )


class _Switches(Model):
    def __init__(self, schema: Schema, model: Model, parts: Parts) -> None:
        super().__init__(schema, model.task, model.outputs, model.units)
        self._parts = parts

    def predict(self, rows: Floats, units: Units) -> Floats:
        """Each distinct row is scored once."""
        bits = np.packbits(rows[:, len(self._parts.whole) :] > 0, axis=1)
        keys = np.hstack(
            [np.ascontiguousarray(rows[:, : len(self._parts.whole)]).view(np.uint8), bits]
        )
        _, first, places = np.unique(
            keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        return self._parts.predict(rows[first], units)[places]


def stacked(rows: list[Attribution]) -> Attribution:
    def joined(name: str) -> Any:
        fields = [getattr(each, name) for each in rows]
        return None if fields[0] is None else np.concatenate(fields)

    lists: dict[str, Any] = {
        name: [own for each in rows for own in getattr(each, name)]
        for name in ("diagnostics", "annotations", "warnings")
    }
    arrays = {
        name: joined(name)
        for name in ("values", "prediction", "base_value", "exact", "stderr", "sizes")
    }
    return Attribution(**arrays, **lists)
