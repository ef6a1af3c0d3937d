"""Follow each raw column through a Pipeline's steps, to the encoded columns that it becomes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyserve.core.errors import Unsupported
from whyserve.formats.tabular.arithmetic import TracedColumn, as_arithmetic
from whyserve.formats.tabular.head import is_sparse
from whyserve.formats.tabular.pipeline import is_stock, unwrap

_ONE_TO_ONE = (
    "Binarizer",
    "MaxAbsScaler",
    "MinMaxScaler",
    "OrdinalEncoder",
    "PowerTransformer",
    "QuantileTransformer",
    "RobustScaler",
    "StandardScaler",
)


class StepTracer:
    """Runs an example table through steps. Each column of the table is traced."""

    def __init__(self) -> None:
        # The raw columns that pass through more than arithmetic, with values that steps know.
        self.looked_up: dict[int, list[Any]] = {}
        self.guessed = False  # whether some step's columns were told only by trying it

    def through(
        self, steps: list[Any], table: Any, traces: list[TracedColumn]
    ) -> tuple[Any, list[TracedColumn]]:
        for step in steps:
            result = step.transform(table.copy())
            traces = self._traces_after(step, table, result, traces)
            if len(traces) != _width(result):
                raise Unsupported(f"the columns of its {type(step).__name__} can't be followed")
            table = result
        return table, traces

    def look_up(self, traced: TracedColumn, known: Sequence[Any] = ()) -> TracedColumn:
        self.looked_up.setdefault(traced.source, []).extend(known)
        return replace(traced, operations=None)

    def _traces_after(
        self, step: Any, table: Any, result: Any, traces: list[TracedColumn]
    ) -> list[TracedColumn]:
        if is_stock(step, "sklearn", "ColumnTransformer", "FeatureUnion"):
            return self._branches(step, table, traces)
        if is_stock(step, "sklearn", "SelectorMixin"):
            return [traces[at] for at in step.get_support(indices=True)]
        if (computed := as_arithmetic(step, table, result, traces)) is not None:
            return computed
        known = getattr(step, "categories_", None) if is_stock(step, "sklearn") else None
        traces = [
            self.look_up(traced, known[at] if known else ()) for at, traced in enumerate(traces)
        ]
        if len({traced.source for traced in traces}) == 1:
            return traces[:1] * _width(result)
        if is_stock(step, "sklearn") and not is_stock(step, "sklearn", "FunctionTransformer"):
            if (origins := _origins(step, len(traces), _width(result))) is not None:
                return [traces[at] for at in origins]
            if type(step).__module__.startswith("sklearn."):
                raise _mixing(step)
        self.guessed = True
        return _by_trial(step, table, result, traces)

    def _branches(self, step: Any, table: Any, traces: list[TracedColumn]) -> list[TracedColumn]:
        joined: list[TracedColumn] = []
        for name, branch, *selection in (
            getattr(step, "transformers_", None) or step.transformer_list
        ):
            part, chosen = table, traces
            if selection:
                positions = step._transformer_to_input_indices[name]
                chosen = [traces[at] for at in positions]
                part = _take(table, positions[0] if np.isscalar(selection[0]) else positions)
            if not chosen or (isinstance(branch, str) and branch == "drop"):
                continue
            _, chosen = self.through(unwrap(branch), part, chosen)
            weighted = name in (step.transformer_weights or {})
            joined += map(self.look_up, chosen) if weighted else chosen
        return joined


def _origins(step: Any, inputs: int, outputs: int) -> Sequence[int] | np.ndarray | None:
    """The input column of each output column, for the steps that never mix columns."""
    each = np.arange(inputs)
    if is_stock(step, "sklearn", *_ONE_TO_ONE):
        return each
    if is_stock(step, "sklearn", "OneHotEncoder"):
        return each.repeat(step._n_features_outs)
    if is_stock(step, "sklearn", "TargetEncoder", "SplineTransformer"):
        return each.repeat(outputs // inputs)
    if is_stock(step, "sklearn", "KBinsDiscretizer"):
        return each if step.encode == "ordinal" else each.repeat(step.n_bins_)
    if is_stock(step, "sklearn", "MissingIndicator"):
        return step.features_
    if is_stock(step, "sklearn", "SimpleImputer"):
        kept = each[step.keep_empty_features | ~pd.isna(step.statistics_)]
        return [*kept, *(step.indicator_.features_ if step.add_indicator else ())]
    return None


def _by_trial(step: Any, table: Any, result: Any, traces: list[TracedColumn]) -> list[TracedColumn]:
    """For the user's own code: change one raw column at a time, and see what follows."""
    before = _cells(result)
    found: dict[int, TracedColumn] = {}
    for traced in dict.fromkeys(traces):
        shifted = _shift(table, [at for at, other in enumerate(traces) if other == traced])
        after = _cells(step.transform(shifted))
        if after.shape != before.shape:
            raise _mixing(step)
        for at in np.flatnonzero((after != before).any(axis=0)):
            if found.setdefault(int(at), traced) != traced:
                raise _mixing(step)
    # A column that never changed can only be known by its name or its place.
    if isinstance(table, pd.DataFrame) and isinstance(result, pd.DataFrame):
        named = dict(zip(table.columns, traces, strict=True))
        found = {at: named[name] for at, name in enumerate(result) if name in named} | found
    elif before.shape[1] == len(traces) and all(
        traces[at] == traced for at, traced in found.items()
    ):
        return traces
    if len(found) < before.shape[1]:
        raise Unsupported(f"its {type(step).__name__} makes a column of unknown origin")
    return [found[at] for at in range(len(found))]


def _mixing(step: Any) -> Unsupported:
    return Unsupported(f"its {type(step).__name__} mixes several raw columns into one")


def _width(table: Any) -> int:
    return int(np.prod(np.shape(table)[1:]))


def _take(table: Any, positions: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    return (table.tocsr() if is_sparse(table) else table)[:, positions]


def _shift(table: Any, positions: list[int]) -> Any:
    """A copy in which these columns hold the values of the row before."""
    order = np.roll(np.arange(table.shape[0]), 1)
    if isinstance(table, pd.DataFrame):
        shifted = table.copy()
        for at in positions:
            shifted.isetitem(at, table.iloc[order, at].array)
        return shifted
    dense = table.toarray() if is_sparse(table) else table.copy()
    dense[:, positions] = dense[order][:, positions]
    return type(table)(dense) if is_sparse(table) else dense


def _cells(table: Any) -> np.ndarray:
    """Cells that compare equal when both are missing."""
    cells = np.asarray(table.toarray() if is_sparse(table) else table, dtype=object)
    return np.where(pd.isna(cells), None, cells).reshape(len(cells), -1)  # type: ignore[call-overload]
