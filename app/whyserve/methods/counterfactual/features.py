"""What a request lets a plan change, within the version's actions and what its data held."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.methods.counterfactual.constraints import FeatureConstraint, values_in
from whyserve.methods.counterfactual.grid import Grid, Levels, LocalSteps, Steps
from whyserve.methods.counterfactual.options import (
    CounterfactualOptions,
    fixed_columns,
    limits_of,
    mutable_positions,
)
from whyserve.methods.counterfactual.rules import Rules
from whyserve.model.actions import ActionsSpec
from whyserve.model.column_values import SECOND, ColumnValues
from whyserve.model.limits import Limits
from whyserve.model.method import Context
from whyserve.model.one_hot import OneHot

Limit = Literal["mutable", "constraints", "actions"]

_NOTHING = Levels(np.zeros(0))
_HOUR = 3_600 * SECOND


@dataclass(frozen=True, eq=False)
class _ColumnRule:
    """A column's constraint, as far as it is the same for every row."""

    position: int
    is_text: bool
    grid: Grid | None
    limits: Limits
    low: float  # the data's
    high: float
    scale: float | None
    median: float

    def for_row(self, row: Floats) -> FeatureConstraint:
        own, limits = float(row[self.position]), self.limits
        low, high = self.low, self.high
        if is_stretched := not isinstance(self.grid, Levels) and (own < low or own > high):
            low, high = min(low, own), max(high, own)
        return FeatureConstraint(
            (self.position,),
            row[self.position : self.position + 1],
            own,
            self.grid,
            (
                low if math.isnan(limits.low) else limits.low,
                high if math.isnan(limits.high) else limits.high,
            ),
            limits.direction,
            self.scale,
            self.median,
            is_filled=math.isnan(own) or (self.is_text and own < 0),
            is_stretched=is_stretched,
        )


class Features:
    """Gives each row its mutable features, and the rules that tie its columns together."""

    def __init__(
        self, context: Context, options: CounterfactualOptions, lifted: Collection[Limit] = ()
    ) -> None:
        """`lifted` leaves some limits out, to find which one is in a plan's way."""
        schema, ranges = context.profile.schema, context.ranges
        actions = (None if "actions" in lifted else context.profile.actions) or ActionsSpec()
        if "mutable" in lifted:
            options = options.model_copy(update={"mutable": None})
        asked = {} if "constraints" in lifted else options.constraints
        self.texts: dict[int, str] = {}  # the categories that only the constraints name
        limits = limits_of(schema, actions.constraints, asked, self.texts)
        fixed = {*map(schema.names.index, fixed_columns(replace(context.profile, actions=actions)))}
        fixed |= {
            at for each in ranges.one_hot if fixed & {*each.positions} for at in each.positions
        }
        computed = {formula.position for formula in ranges.computed}
        mutable = {*mutable_positions(context, options)} - fixed - computed

        def rule(at: int) -> _ColumnRule:
            own = limits.get(at, Limits())
            grid = _grid(schema.columns[at], ranges.values[at], own, is_computed=at in computed)
            return _column_rule(context, at, _NOTHING if at in fixed else grid, own)

        self._columns = {at: rule(at) for at in sorted(mutable)}
        self._one_hot = [
            (each, [self._columns.pop(at, None) for at in each.positions])
            for each in ranges.one_hot
        ]
        self._computed = [(formula, rule(formula.position)) for formula in ranges.computed]
        self._relations = [
            (schema.names.index(left), comparison, schema.names.index(right))
            for left, comparison, right in actions.relations
        ]
        self._schema = schema

    def of_row(self, row: Floats) -> tuple[list[FeatureConstraint], Rules]:
        features = [rule.for_row(row) for rule in self._columns.values()]
        features += [_one_hot(each, members, row) for each, members in self._one_hot]
        features = [each for each in features if each.can_change]
        computed = [(formula, rule.for_row(row)) for formula, rule in self._computed]
        return features, Rules(self._schema, row, features, computed, self._relations)


def _grid(
    column: Column, values: ColumnValues, limits: Limits, *, is_computed: bool
) -> Grid | None:
    levels = limits.values
    if levels is None and values.levels is not None:
        levels = np.array(values.levels)
    elif levels is None and column.discrete:
        levels = np.sort([] if column.open_ended else [*column.codes.values()])
    own_step = Fraction(values.period or Fraction(1, 10**values.decimals))
    steps = Steps(
        limits.step or own_step, values.is_continuous and not limits.step, column.is_float32
    )
    if column.timezone and steps.step > _HOUR:
        steps = LocalSteps(steps.step, False, False, column.timezone)
    if column.unread:
        return _NOTHING
    if levels is not None:
        return Levels(levels[steps.rounded(levels, up=True) == levels] if limits.step else levels)
    return None if is_computed and not limits.step else steps


def _column_rule(context: Context, at: int, grid: Grid | None, limits: Limits) -> _ColumnRule:
    column, ranges = context.profile.schema.columns[at], context.ranges
    low, high, median = ranges.low[at], ranges.high[at], ranges.values[at].median
    if isinstance(grid, Levels):
        low, high = grid.values.min(initial=math.inf), grid.values.max(initial=-math.inf)
    is_text = column.kind == "text"
    return _ColumnRule(
        at,
        is_text,
        grid,
        limits,
        math.inf if low is None else float(low),
        -math.inf if high is None else float(high),
        None if column.discrete else float(_scales(context)[at]),
        math.nan if is_text and not column.ordered else median or 0.0,
    )


def _one_hot(one_hot: OneHot, members: list[_ColumnRule | None], row: Floats) -> FeatureConstraint:
    """The levels that the row can take by changing only columns that may change that way."""
    cells, bits = row[list(one_hot.positions)], np.array([0.0, 1.0])
    may_be = np.array(
        [
            rule.for_row(row).takes_any(bits, bits) if rule else bits == cell
            for rule, cell in zip(members, cells, strict=True)
        ]
    )
    stuck = {*np.flatnonzero(~may_be[:, 0]).tolist()}  # those that can't be off
    levels = [at for at in one_hot.levels if stuck <= {at} and (at < 0 or may_be[at, 1])]
    own = float(values_in(row[None], one_hot.positions)[0])
    grid, reach = Levels(np.array(levels, dtype=float)), (-1.0, float(len(cells)))
    return FeatureConstraint(one_hot.positions, cells, own, grid, reach, is_filled=math.isnan(own))


def scales_of(context: Context) -> dict[str, float]:
    columns, scales = context.profile.schema.columns, _scales(context).tolist()
    return {
        column.name: scale / (SECOND if column.kind == "datetime" else 1)
        for column, scale in zip(columns, scales, strict=True)
        if not column.discrete
    }


def _scales(context: Context) -> Floats:
    def build() -> Floats:
        ranges = context.ranges
        spans = np.array(ranges.high, dtype=float) - np.array(ranges.low, dtype=float)
        spreads = np.array([*map(_spread, context.sample.T)])
        return np.where(spreads > 0, spreads, np.where(spans > 0, spans, 1.0))

    return context.model.prepared("scales", build)


def _spread(values: Floats) -> float:
    """The median absolute deviation; else the interquartile range; else the range."""
    if not len(values := values[~np.isnan(values)]):
        return 0.0
    deviation = np.median(np.abs(values - np.median(values)))
    return float(deviation or np.ptp(np.quantile(values, [0.25, 0.75])) or np.ptp(values))
