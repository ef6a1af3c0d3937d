"""Find out what the user's own step reads, by changing its inputs and watching its outputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats
from whyserve.core.errors import Unsupported
from whyserve.core.heavy import pd
from whyserve.formats.tabular.arithmetic import TracedColumn
from whyserve.formats.tabular.estimator import is_sparse, to_floats
from whyserve.formats.tabular.pipeline import Steps

_RARE_ROWS = 128
_MOST_SHIFTS = 4
_CALLS = 64  # of the step, where it has few inputs


def trial_rows(steps: Steps, example: Floats) -> Floats:
    """The example and, if the steps take them, rows of its extreme and rare values.

    A rule such as "young and with a large loan" seldom fires in typical rows, and often in these.
    """
    rng, rare = np.random.default_rng(0), np.empty((_RARE_ROWS, example.shape[1]))
    for at, column in enumerate(example.T):
        values = np.unique(column)  # a missing value comes last
        ends = values[[0, max(int(np.count_nonzero(~np.isnan(values))) - 1, 0), -1]]
        is_end = rng.random(_RARE_ROWS) < 0.75
        rare[:, at] = np.where(is_end, rng.choice(ends, _RARE_ROWS), rng.choice(values, _RARE_ROWS))
    try:
        with np.errstate(all="ignore"):
            steps.run(rare)
    except Exception:
        return example
    return np.concatenate([example, rare])


def inputs_of_outputs(
    step: Any, table: Any, result: Any, traces: list[TracedColumn]
) -> list[list[TracedColumn]]:
    """For each column of the result, the inputs that it was seen to depend on, if any."""
    before, distinct = _cells(result), list(dict.fromkeys(traces))
    number_of = {traced: number for number, traced in enumerate(distinct)}
    input_of = np.array([number_of[traced] for traced in traces])

    def changes(inputs: Any) -> Bools:
        changed = np.zeros(before.shape[1], dtype=bool)
        for by in range(1, 1 + np.clip(_CALLS // len(distinct), 1, _MOST_SHIFTS)):
            after = _cells(step.transform(_shift(table, np.isin(input_of, inputs), by)))
            if after.shape != before.shape:
                raise Unsupported(f"the columns of its {type(step).__name__} change with the rows")
            changed |= (after != before).any(axis=0)
        return changed

    depends = _dependence(changes, len(distinct), before.shape[1])
    found = [[distinct[at] for at in np.flatnonzero(inputs)] for inputs in depends.T]
    # A column that never changed can only be known by its name or its place.
    if isinstance(table, pd.DataFrame) and isinstance(result, pd.DataFrame):
        named: dict[Any, list[TracedColumn]] = {
            name: [traced] for name, traced in zip(table.columns, traces, strict=True)
        }
        return [seen or named.get(name, []) for seen, name in zip(found, result, strict=True)]
    in_place = [[traced] for traced in traces]
    if len(found) == len(traces) and all(found[at] in ([], own) for at, own in enumerate(in_place)):
        return in_place
    return found


def _dependence(changes: Callable[[Any], Bools], inputs: int, outputs: int) -> Bools:
    """Shape (inputs, outputs). `changes` tells which outputs change along with some inputs.

    Many inputs are first changed by halves, one split for each bit of their number. That names
    the input of an output that has only one. Those of the other outputs are changed one by one.
    """
    numbers = np.arange(inputs)
    depends, is_settled = np.ones((inputs, outputs), dtype=bool), np.zeros(outputs, dtype=bool)
    if inputs > _CALLS:
        ever = np.zeros(outputs, dtype=bool)
        for bit in range((inputs - 1).bit_length()):
            half = numbers >> bit & 1
            changed = np.array([changes(numbers[half == side]) for side in (0, 1)])
            depends &= (changed | ~changed.any(axis=0))[half]
            ever |= changed.any(axis=0)
        depends[:, ever & ~depends.any(axis=0)] = True
        depends &= ever
        is_settled = depends.sum(axis=0) <= 1
    for number in numbers[depends[:, ~is_settled].any(axis=1)]:
        depends[number] = changes(number) | (depends[number] & is_settled)
    return depends


def comparable(table: Any) -> Floats:
    """Numbers that are equal where the table's cells are."""
    if is_sparse(table) or (isinstance(table, np.ndarray) and table.dtype.kind in "biuf"):
        return to_floats(table)
    frame = _unsealed(table) if isinstance(table, pd.DataFrame) else pd.DataFrame(np.asarray(table))
    cells = np.empty(frame.shape, order="F")
    for at, (_, column) in enumerate(frame.infer_objects().items()):
        is_number = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        cells[:, at] = column.to_numpy() if is_number else pd.factorize(column.array)[0]
    return cells


def _unsealed(table: Any) -> Any:
    """A step may pass on an unread column for a later one to drop. Here it counts as constant."""
    from whyserve.core.sealed import SealedDtype

    if isinstance(table, pd.DataFrame):
        for at, dtype in enumerate(table.dtypes):
            if type(dtype) is SealedDtype:
                (table := table.copy(deep=False)).isetitem(at, np.zeros(len(table)))
    return table


def _shift(table: Any, chosen: Bools, by: int) -> Any:
    """A copy in which these columns hold the values of an earlier row."""
    order = np.roll(np.arange(table.shape[0]), by)
    if isinstance(table, pd.DataFrame):
        parts = [table.iloc[:, ~chosen], table.iloc[order, chosen].set_axis(table.index)]
        places = np.argsort(np.argsort(chosen, kind="stable"))
        return pd.concat(parts, axis=1).iloc[:, places].copy()
    dense = table.toarray() if is_sparse(table) else table.copy()
    dense[:, chosen] = dense[order][:, chosen]
    return type(table)(dense) if is_sparse(table) else dense


def _cells(table: Any) -> np.ndarray:
    """Cells that compare equal when both are missing."""
    cells = np.asarray(table.toarray() if is_sparse(table) else _unsealed(table), dtype=object)
    return np.where(pd.isna(cells), None, cells).reshape(len(cells), -1)  # type: ignore[call-overload]
