"""The values that each mutable column may take, and what taking one costs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Column
from whyserve.methods.counterfactual.options import (
    Constraint,
    CounterfactualOptions,
    mutable_positions,
)
from whyserve.methods.marginals import distinct_values, is_whole
from whyserve.model.method import Context

_DAY, _SECOND = 86_400e6, 1e6  # as a date's canonical form counts
_DIGITS = 7  # past those of its scale, to which a column of fractions is rounded


@dataclass(frozen=True, eq=False)
class FeatureConstraint:
    position: int
    column: Column
    scale: float
    low: float
    high: float
    step: float | None  # what its values are multiples of, if anything
    choices: Floats | None  # ascending; None where any number in the range will do
    direction: str | None
    typical: Floats  # the stored values, ascending

    def range_from(self, own: float) -> tuple[float, float]:
        low = max(self.low, own) if self.direction == "increase" and own == own else self.low
        high = min(self.high, own) if self.direction == "decrease" and own == own else self.high
        return float(self.rounded(low, up=True)), float(self.rounded(high, up=False))

    def choices_from(self, own: float) -> Floats:
        assert self.choices is not None
        behind = {"increase": self.choices < own, "decrease": self.choices > own}
        return self.choices[(self.choices != own) & ~behind.get(str(self.direction), np.False_)]

    def rounded(self, values: Any, *, up: Any) -> Floats:
        """The values rounded up or down, as asked, to ones that JSON and the column's type keep."""
        values = np.asarray(values, dtype=float)
        if self.step:
            return (
                np.where(up, np.ceil(values / self.step), np.floor(values / self.step)) * self.step
                + 0.0
            )
        if self.column.is_float32:
            near = values.astype(np.float32)
            beyond = np.nextafter(near, np.where(up, np.inf, -np.inf).astype(np.float32))
            return np.where(np.where(up, near < values, near > values), beyond, near).astype(float)
        digits = _DIGITS - math.floor(math.log10(self.scale))
        near = np.round(values, digits)
        beyond = np.round(near + np.where(up, 1, -1) * 10.0**-digits, digits)
        near = np.where(np.where(up, near < values, near > values), beyond, near)
        return np.where(np.where(up, near >= values, near <= values), near, values) + 0.0

    def cost(self, own: float, values: Floats) -> Floats:
        if self.column.discrete or math.isnan(own):
            return 1.0 * ((values != own) & ~np.isnan(values))
        return np.abs(values - own) / self.scale


def scales_of(context: Context) -> dict[str, float]:
    columns, scales = context.profile.schema.columns, _scales(context).tolist()
    return {
        column.name: scale / (_SECOND if column.kind == "datetime" else 1)
        for column, scale in zip(columns, scales, strict=True)
        if not column.discrete
    }


def feature_constraints(
    context: Context, options: CounterfactualOptions, texts: dict[int, str]
) -> list[FeatureConstraint]:
    found = (
        _freedom(
            context,
            at,
            options.constraints.get(context.profile.schema.names[at], Constraint()),
            texts,
        )
        for at in mutable_positions(context, options)
    )
    return [each for each in found if each.low <= each.high]


def _freedom(
    context: Context, at: int, constraint: Constraint, texts: dict[int, str]
) -> FeatureConstraint:
    column = context.profile.schema.columns[at]
    typical = context.model.prepared(("values", at), lambda: distinct_values(context.sample[:, at]))
    low, high = (column.parse(end, texts) for end in (constraint.min, constraint.max))
    choices = None
    if constraint.values is not None:
        choices = np.unique([column.parse(value, texts) for value in constraint.values])
    elif column.discrete:
        choices = typical[:0] if column.open_ended else typical
    if choices is not None:
        choices = choices[~((choices < low) | (choices > high))]
    known = typical if choices is None else choices
    if math.isnan(low) or choices is not None:
        low = known.min(initial=math.inf)
    if math.isnan(high) or choices is not None:
        high = known.max(initial=-math.inf)
    step = 1.0 if column.kind == "integer" or is_whole(typical) else None
    if column.kind == "datetime":
        step = _DAY if is_whole(typical / _DAY) else _SECOND
    scale = float(_scales(context)[at])
    return FeatureConstraint(
        at, column, scale, float(low), float(high), step, choices, constraint.direction, typical
    )


def _scales(context: Context) -> Floats:
    return context.model.prepared("scales", lambda: np.array([*map(_scale, context.sample.T)]))


def _scale(values: Floats) -> float:
    """The median absolute deviation; else the interquartile range; else the range; else 1."""
    if not len(values := values[~np.isnan(values)]):
        return 1.0
    deviation = np.median(np.abs(values - np.median(values)))
    return float(deviation or np.ptp(np.quantile(values, [0.25, 0.75])) or np.ptp(values) or 1.0)
