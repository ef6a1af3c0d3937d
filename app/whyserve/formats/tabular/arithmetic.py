"""Imputers and scalers as array operations that give the same bits as scikit-learn."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.heavy import pd
from whyserve.formats.tabular.estimator import is_float32, is_sparse
from whyserve.formats.tabular.pipeline import is_stock

Function = Callable[..., np.ndarray]
# A function, then each of its further arguments: one number, or one for each column.
Operation = tuple[Any, ...]


@dataclass(frozen=True)
class TracedColumn:
    """One column of a table, and how it is computed from raw columns."""

    source: int
    operations: tuple[Operation, ...] | None = ()  # None where it is more than arithmetic
    others: tuple[int, ...] = ()  # the further raw columns of one that mixes several

    @property
    def reads(self) -> tuple[int, ...]:
        return (self.source, *self.others)

    @classmethod
    def reading(cls, positions: Iterable[int]) -> Self:
        source, *others = sorted(set(positions))
        return cls(source, None, tuple(others))


def as_arithmetic(
    step: Any, table: Any, result: Any, traces: list[TracedColumn]
) -> list[TracedColumn] | None:
    """The columns after a step that turned `table` into `result`, if the step is arithmetic."""
    if is_stock(step, "sklearn", "FunctionTransformer") and step.func is None:
        return traces
    narrow = is_float32(result)
    if is_stock(step, "sklearn", "SimpleImputer"):
        return _imputed(step, traces, narrow)
    operations = _operations(step, is_sparse(table), np.float32 if narrow else np.float64)
    if operations is None:
        return None
    if narrow:  # rounding each float64 result gives what float32 arithmetic does
        operations = [each for op in [*operations] for each in (op, (_to_float32,))]
    return _then(traces, operations)


def _operations(step: Any, sparse: bool, dtype: type) -> list[Operation] | None:
    def divide(scale: Floats) -> Operation:
        return (np.multiply, 1 / scale) if sparse else (np.divide, scale)

    if is_stock(step, "sklearn", "StandardScaler"):
        centre = [(np.subtract, step.mean_.astype(dtype))] if step.with_mean else []
        if not step.with_std:
            return centre
        return [*centre, divide(step.scale_ if sparse else step.scale_.astype(dtype))]
    if is_stock(step, "sklearn", "RobustScaler"):
        centre = [(np.subtract, step.center_)] if step.with_centering and not sparse else []
        return [*centre, divide(step.scale_)] if step.with_scaling else centre
    if is_stock(step, "sklearn", "MinMaxScaler"):
        clip = [(np.clip, *step.feature_range)] if step.clip else []
        return [(np.multiply, step.scale_), (np.add, step.min_), *clip]
    if is_stock(step, "sklearn", "MaxAbsScaler"):
        return [divide(step.scale_), *([(np.clip, -1, 1)] if getattr(step, "clip", False) else [])]
    if is_stock(step, "sklearn", "FunctionTransformer"):
        plain = isinstance(step.func, np.ufunc) and step.func.nin == 1 and not step.kw_args
        return [(step.func,)] if plain and dtype is np.float64 and not sparse else None
    return None


def _imputed(step: Any, traces: list[TracedColumn], narrow: bool) -> list[TracedColumn] | None:
    marker, fills = step.missing_values, step.statistics_
    if not all(isinstance(number, Real) for number in [marker, *fills]):
        return None
    kept = np.flatnonzero(step.keep_empty_features | ~pd.isna(fills))
    fills = fills[kept].astype(getattr(step, "_fill_dtype", fills.dtype))
    fills = fills.astype(np.float32 if narrow else np.float64)
    marker = () if pd.isna(marker) else (marker,)
    flagged = step.indicator_.features_ if step.add_indicator else ()
    return [
        *_then([traces[at] for at in kept], [(_fill, fills, *marker)]),
        *_then([traces[at] for at in flagged], [(_flag, *marker)]),
    ]


def _then(traces: list[TracedColumn], operations: list[Operation]) -> list[TracedColumn]:
    def for_column(operation: Operation, at: int) -> Operation:
        function, *arguments = operation
        return (function, *(float(each[at] if np.ndim(each) else each) for each in arguments))

    return [
        traced
        if traced.operations is None
        else replace(
            traced, operations=(*traced.operations, *(for_column(op, at) for op in operations))
        )
        for at, traced in enumerate(traces)
    ]


def _fill(values: Floats, fills: Floats, marker: Floats | None = None) -> Floats:
    return np.where(np.isnan(values) if marker is None else values == marker, fills, values)


def _flag(values: Floats, marker: Floats | None = None) -> Floats:
    return (np.isnan(values) if marker is None else values == marker).astype(np.float64)


def _to_float32(values: Floats) -> Floats:
    return values.astype(np.float32).astype(np.float64)


# These names are stored, as are those of numpy's own functions of one number.
OPERATIONS: dict[str, Function] = {
    "fill": _fill,
    "flag": _flag,
    "float32": _to_float32,
    "clip": np.clip,
    **{name: each for name, each in vars(np).items() if getattr(each, "nin", 0) in (1, 2)},
}


class Arithmetic:
    """Computes the arithmetic columns. Those with the same functions go together."""

    def __init__(self, traces: list[TracedColumn]) -> None:
        alike: dict[tuple[Any, ...], list[int]] = {}
        for at, traced in enumerate(traces):
            if traced.operations is not None:
                alike.setdefault(tuple((op[0], len(op)) for op in traced.operations), []).append(at)
        self._groups = [
            (np.array(places), *_stacked([traces[at] for at in places]))
            for places in alike.values()
        ]

    def write(self, rows: Floats, encoded: Floats) -> None:
        for places, sources, operations in self._groups:
            values = rows.take(sources, axis=1)
            for function, arguments in operations:
                values = function(values, *arguments)
            encoded[:, places] = values


def _stacked(traces: list[TracedColumn]) -> tuple[np.ndarray, list[tuple[Function, list[Floats]]]]:
    stages = zip(*(traced.operations or () for traced in traces), strict=True)
    operations = [(stage[0][0], list(np.array([op[1:] for op in stage]).T)) for stage in stages]
    return np.array([traced.source for traced in traces]), operations
