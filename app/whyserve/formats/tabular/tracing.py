"""Follow each raw column through a Pipeline's steps, to the encoded columns that it becomes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyserve.core.errors import Unsupported
from whyserve.core.heavy import pd
from whyserve.formats.tabular.arithmetic import TracedColumn, as_arithmetic
from whyserve.formats.tabular.derived import Declarations
from whyserve.formats.tabular.estimator import is_sparse
from whyserve.formats.tabular.pipeline import is_stock, unwrap
from whyserve.formats.tabular.trials import inputs_of_outputs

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
# Up to this many raw columns, taking a step to mix them all costs less than checking it.
_FEW_INPUTS = 3


class StepTracer:
    """Runs an example table through steps. Each column of the table is traced."""

    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        # The raw columns that pass through more than arithmetic, with values that steps know.
        self.looked_up: dict[int, list[Any]] = {}
        # The inputs of each step whose columns were told only by trying it.
        self.probed: list[TracedColumn] = []
        self.mixer: str | None = None  # the class of the first step that mixes raw columns

    def through(
        self, steps: list[Any], table: Any, traces: list[TracedColumn], branch: str | None = None
    ) -> tuple[Any, list[TracedColumn]]:
        for step in steps:
            result = step.transform(table.copy())
            names = self._declarations.names_of(step, result, branch)
            traces = self._traces_after(step, table, result, traces, names)
            if len(traces) != _width(result):
                raise Unsupported(f"the columns of its {type(step).__name__} can't be followed")
            if not self.mixer and any(traced.others for traced in traces):
                self.mixer = type(step).__name__
            table = result
        return table, traces

    def look_up(self, traced: TracedColumn, known: Sequence[Any] = ()) -> TracedColumn:
        self.looked_up.setdefault(traced.source, []).extend(known)
        return replace(traced, operations=None)

    def _traces_after(
        self,
        step: Any,
        table: Any,
        result: Any,
        traces: list[TracedColumn],
        names: list[tuple[str, ...]],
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
        if len(set(traces)) == 1:
            return traces[:1] * _width(result)
        if is_stock(step, "sklearn", "PolynomialFeatures"):
            factors = [np.flatnonzero(powers).tolist() or [0] for powers in step.powers_]
            return [_joined(traces[at] for at in each) for each in factors]
        if is_stock(step, "sklearn") and not is_stock(step, "sklearn", "FunctionTransformer"):
            if (origins := column_origins(step)) is not None:
                return [traces[at] for at in origins]
            if type(step).__module__.startswith("sklearn."):
                return [_joined(traces)] * _width(result)
        return self._own_step(step, inputs_of_outputs(step, table, result, traces), traces, names)

    def _own_step(
        self,
        step: Any,
        seen: list[list[TracedColumn]],
        traces: list[TracedColumn],
        names: list[tuple[str, ...]],
    ) -> list[TracedColumn]:
        declared = list(map(self._declarations.reads, names, seen))
        reads = [
            {*(stated or ()), *(at for traced in inputs for at in traced.reads)}
            for stated, inputs in zip(declared, seen, strict=True)
        ]
        everything = _joined(traces)
        if len(everything.reads) <= _FEW_INPUTS and any(len(each) != 1 for each in reads):
            return [everything] * len(reads)
        if not all(reads):
            raise Unsupported(
                f"its {type(step).__name__} makes a column of unknown origin; say in `derived` "
                f"which raw columns {names[reads.index(set())][0]!r} reads"
            )
        if None in declared:
            self.probed.append(everything)
        return list(map(TracedColumn.reading, reads))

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
            _, chosen = self.through(unwrap(branch), part, chosen, name)
            weighted = name in (step.transformer_weights or {})
            joined += map(self.look_up, chosen) if weighted else chosen
        return joined


def column_origins(step: Any) -> Sequence[int] | np.ndarray | None:
    """The input column of each output column, for the steps that never mix columns."""
    if not is_stock(step, "sklearn") or not hasattr(step, "n_features_in_"):
        return None
    each = np.arange(step.n_features_in_)
    if is_stock(step, "sklearn", *_ONE_TO_ONE):
        return each
    if is_stock(step, "sklearn", "OneHotEncoder"):
        return each.repeat(step._n_features_outs)
    if is_stock(step, "sklearn", "TargetEncoder", "SplineTransformer"):
        return each.repeat(len(step.get_feature_names_out()) // len(each))
    if is_stock(step, "sklearn", "KBinsDiscretizer"):
        return each if step.encode == "ordinal" else each.repeat(step.n_bins_)
    if is_stock(step, "sklearn", "MissingIndicator"):
        return step.features_
    if is_stock(step, "sklearn", "SimpleImputer"):
        kept = each[step.keep_empty_features | ~pd.isna(step.statistics_)]
        return [*kept, *(step.indicator_.features_ if step.add_indicator else ())]
    return None


def _joined(traces: Iterable[TracedColumn]) -> TracedColumn:
    return TracedColumn.reading(at for traced in traces for at in traced.reads)


def _width(table: Any) -> int:
    return int(np.prod(np.shape(table)[1:]))


def _take(table: Any, positions: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    return (table.tocsr() if is_sparse(table) else table)[:, positions]
