"""The options, the grids and the entries that both methods share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.columns import Column
from whyserve.core.errors import InvalidInput, TooLarge
from whyserve.core.schema import Schema
from whyserve.methods.named import needs_columns, parse_value, position_of
from whyserve.model.deciding import usual_outputs
from whyserve.model.method import Context, Method, Options, Scope

MAX_POINTS = 1_000  # of one grid
MAX_VALUES = 1_000_000  # in a result

_USUAL_POINTS = 20
_Points = Annotated[list[Any], Field(min_length=1, max_length=MAX_POINTS)]


class EffectOptions(Options):
    features: list[str | Annotated[list[str], Field(min_length=1, max_length=2)]] | None = Field(
        None, min_length=1, description="Columns, or pairs of them for a surface. Default: each."
    )
    grid: Annotated[int, Field(ge=2, le=MAX_POINTS)] | dict[str, _Points] = Field(
        _USUAL_POINTS, description="How many points to take from the rows, or the points by column."
    )


OptionsT = TypeVar("OptionsT", bound=EffectOptions)


@dataclass(frozen=True, eq=False)
class Axis:
    position: int
    column: Column
    points: Floats  # canonical

    @property
    def is_ordered(self) -> bool:
        return not self.column.discrete

    def places(self, rows: Floats) -> Ints:
        """The point that stands for each row: the nearest, or its own category; -1 for none."""
        values, order = rows[:, self.position], np.argsort(self.points)
        points = self.points[order]
        present = points[~np.isnan(points)]
        at = np.searchsorted(present[:-1] / 2 + present[1:] / 2, values)
        at[np.isnan(values)] = len(points) - 1
        same_kind = np.isnan(points[at]) == np.isnan(values)
        fits = same_kind & (self.is_ordered | np.isnan(values) | (points[at] == values))
        return np.where(fits, order[at], -1)


@dataclass(frozen=True, eq=False)
class Effect:
    axes: list[Axis]
    values: Floats  # (*points, outputs)
    ice: Floats | None = None  # (rows, *points, outputs)


class EffectMethod(Method[OptionsT]):
    result_kind = "effects"

    def unsupported_reason(self, scope: Scope, options: OptionsT) -> str | None:
        return needs_columns(scope)

    def resolve(self, scope: Scope, options: OptionsT, has_labels: bool) -> OptionsT:
        _given_points(scope.profile.schema, options, {})
        curves = (1 + getattr(options, "ice", 0)) * len(usual_outputs(scope.profile))
        if curves * self.points(scope, options) > MAX_VALUES:
            raise TooLarge(
                f"These curves hold more than {MAX_VALUES:,} values. Name fewer features, or "
                "lower grid or ice."
            )
        return options

    def points(self, scope: Scope, options: OptionsT) -> int:
        """The most that all the grids hold."""
        schema = scope.profile.schema
        sizes = [_count(options, name) + 1 for name in schema.names]
        return sum(int(np.prod([sizes[at] for at in each])) for each in _asked(schema, options))

    def measure(
        self,
        context: Context,
        options: OptionsT,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> list[dict[str, Any]]:
        context, rows = context.unpack(instances)
        schema, texts = context.profile.schema, dict[int, str]()
        outputs = usual_outputs(context.profile) if outputs is None else outputs
        given, asked = _given_points(schema, options, texts), _asked(schema, options)
        context, axes = context.with_texts(texts), {}
        for at in {at for each in asked for at in each}:
            column = schema.columns[at]
            points = given.get(at, _points_from(rows[:, at], column, _count(options, column.name)))
            axes[at] = Axis(at, column, points)
        found = self.effects(context, options, rows, [[axes[at] for at in each] for each in asked])
        return [_entry(context, effect, rows, output) for effect in found for output in outputs]

    @abstractmethod
    def effects(
        self, context: Context, options: OptionsT, rows: Floats, asked: list[list[Axis]]
    ) -> list[Effect]: ...


def _asked(schema: Schema, options: EffectOptions) -> list[list[int]]:
    asked = []
    for at, each in enumerate(options.features or schema.names):
        names = [each] if isinstance(each, str) else each
        if len(set(names)) < len(names):
            raise InvalidInput.at(
                ["options", "features", at], "a surface needs two different columns"
            )
        asked.append([position_of(schema, name, "features", at) for name in names])
    return asked


def _count(options: EffectOptions, name: str) -> int:
    if isinstance(options.grid, int):
        return options.grid
    return len(options.grid.get(name, range(_USUAL_POINTS)))


def _given_points(
    schema: Schema, options: EffectOptions, texts: dict[int, str]
) -> dict[int, Floats]:
    given = {}
    for name, values in options.grid.items() if isinstance(options.grid, dict) else ():
        at = position_of(schema, name, "grid", name)
        given[at] = np.array(
            [parse_value(schema.columns[at], v, texts, "grid", name) for v in values]
        )
    return given


def _points_from(values: Floats, column: Column, count: int) -> Floats:
    """Values that the rows hold, so that whole numbers stay whole; and last a missing one."""
    present = values[~np.isnan(values)]
    points, often = np.unique(present, return_counts=True)
    if len(points) > count and column.discrete:
        points = np.sort(points[np.argsort(-often, kind="stable")[:count]])
    elif len(points) > count:
        points = np.unique(np.quantile(present, np.linspace(0, 1, count), method="inverted_cdf"))
    return np.append(points, [np.nan] * (len(present) < len(values)))


def _entry(context: Context, effect: Effect, rows: Floats, output: int) -> dict[str, Any]:
    axes = effect.axes
    grids = [axis.column.display_all(axis.points, context.texts) for axis in axes]
    places = np.array([axis.places(rows) for axis in axes])
    counts = np.zeros(effect.values.shape[:-1], dtype=np.int64)
    np.add.at(counts, tuple(places[:, (places >= 0).all(axis=0)]), 1)
    entry = {
        "features": [axis.column.name for axis in axes],
        "output": context.profile.outputs[output],
        "grid": grids if len(grids) > 1 else grids[0],
        "values": effect.values[..., output].tolist(),
        "counts": counts.tolist(),
        "categorical": [not axis.is_ordered for axis in axes],
    }
    return entry if effect.ice is None else entry | {"ice": effect.ice[..., output].tolist()}
