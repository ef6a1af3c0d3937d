"""The options and the entries that both methods share."""

import math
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
from whyserve.methods.effects.axis import Axis
from whyserve.methods.effects.grids import axis_from
from whyserve.methods.named import needs_columns, parse_value, position_of
from whyserve.model.deciding import usual_outputs
from whyserve.model.method import Context, Method, Options, Scope

MAX_POINTS = 1_000  # of one grid
MAX_VALUES = 1_000_000  # in a result

_USUAL_POINTS = 20
_CATEGORIES_OF_A_CURVE = 100
_Points = Annotated[list[Any], Field(min_length=1, max_length=MAX_POINTS)]


class EffectOptions(Options):
    features: list[str | Annotated[list[str], Field(min_length=1, max_length=2)]] | None = Field(
        None, min_length=1, description="Columns, or pairs of them for a surface. Default: each."
    )
    grid: Annotated[int, Field(ge=2, le=MAX_POINTS)] | dict[str, _Points] = Field(
        _USUAL_POINTS,
        description="How many points to take from the rows, or the points by column. The curve "
        f"of a column of categories has up to {_CATEGORIES_OF_A_CURVE} in any case.",
    )


OptionsT = TypeVar("OptionsT", bound=EffectOptions)


@dataclass(frozen=True, eq=False)
class Effect:
    axes: list[Axis]
    values: Floats  # (*points, outputs)
    ice: Floats | None = None  # (rows, *points, outputs)


class EffectMethod(Method[OptionsT]):
    result_kind = "effects"
    revision = 2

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
        grids = _asked(scope.profile.schema, options)
        return sum(math.prod(count + 1 for _, count in each) for each in grids)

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
        context = context.with_texts(texts)
        axes = {
            (at, count): Axis(at, schema.columns[at], given[at])
            if at in given
            else axis_from(context, rows, at, count)
            for at, count in {grid for each in asked for grid in each}
        }
        found = self.effects(context, options, rows, [[axes[g] for g in each] for each in asked])
        return [_entry(context, effect, rows, output) for effect in found for output in outputs]

    @abstractmethod
    def effects(
        self, context: Context, options: OptionsT, rows: Floats, asked: list[list[Axis]]
    ) -> list[Effect]: ...


def _asked(schema: Schema, options: EffectOptions) -> list[list[tuple[int, int]]]:
    """For each effect, the position of each of its columns, and the most points of its grid."""
    asked = []
    for at, each in enumerate(options.features or schema.names):
        names = [each] if isinstance(each, str) else each
        if len(set(names)) < len(names):
            raise InvalidInput.at(
                ["options", "features", at], "a surface needs two different columns"
            )
        positions = [position_of(schema, name, "features", at) for name in names]
        asked.append([(p, _count(options, schema.columns[p], len(names) == 1)) for p in positions])
    return asked


def _count(options: EffectOptions, column: Column, is_curve: bool) -> int:
    if isinstance(options.grid, dict) and column.name in options.grid:
        return len(options.grid[column.name])
    count = options.grid if isinstance(options.grid, int) else _USUAL_POINTS
    if column.categories and is_curve:
        return max(count, min(len(column.categories), _CATEGORIES_OF_A_CURVE))
    return count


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
        "omitted": [axis.omitted for axis in axes],
    }
    return entry if effect.ice is None else entry | {"ice": effect.ice[..., output].tolist()}
