"""The wide table: one row for each explained row and output, made straight from the arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from whyserve.core.arrays import Floats, Ints
from whyserve.core.inputs import Skipped
from whyserve.results.answers import (
    BASE_VALUE,
    DECISION_SCORE,
    EXACT,
    OUTPUT,
    PREDICTION,
    RESIDUAL,
    read_note,
)
from whyserve.results.part import Part
from whyserve.results.view import View

_OF_A_REASON = {
    "feature": pa.string(),
    "code": pa.string(),
    "text": pa.string(),
    "attribution": pa.float64(),
}


def wide_table(
    view: View, parts: Iterable[Part], example: Callable[[], Part], is_sampled: bool
) -> tuple[pa.Table, Ints]:
    """The table, and for each of its rows the place of the row that it explains.

    A skipped row has one row, which is null but for its `warnings`. If no row is explained, the
    columns are those of `example()`.
    """
    tables, places, skipped = [], [], list[Skipped]()
    for part in parts:
        skipped += part.inputs.skipped
        if len(part.inputs):
            tables.append(_table(view, part, is_sampled))
            places.append(part.inputs.instances.repeat(part.answers.table.shape[1]))
    if not tables:
        tables, places = [_table(view, example(), is_sampled).slice(0, 0)], [np.arange(0)]
    if not skipped:
        return pa.concat_tables(tables), np.concatenate(places)
    tables.append(pa.table({"warnings": [row["message"] for row in skipped]}))
    every_place = np.concatenate([*places, [row["instance"] for row in skipped]])
    order = np.argsort(every_place, kind="stable")
    return pa.concat_tables(tables, promote_options="default").take(order), every_place[order]


def _table(view: View, part: Part, is_sampled: bool) -> pa.Table:
    answers, terms = part.answers, view.presentation.terms
    # Column by column in memory, so that Arrow takes each without another copy.
    numbers = np.ascontiguousarray(answers.table.reshape(-1, answers.table.shape[2]).T)
    columns = {
        "output": pa.array(terms.outputs, pa.string()).take(numbers[OUTPUT].astype(np.intp)),
        "prediction": pa.array(numbers[PREDICTION]),
        "base_value": _nullable(numbers[BASE_VALUE]),
        "residual": _nullable(numbers[RESIDUAL]),
        "exact": pa.array(numbers[EXACT] > 0),
    }
    if decision := terms.decision:
        is_above = numbers[DECISION_SCORE] >= decision.threshold
        columns["decision"] = pa.array([decision.below, decision.above]).take(is_above.view("i1"))
    shared = read_note(answers.shared)
    if view.presentation.reasoner:
        rows = [row for _, _, row in view.single_rows(part)]
        columns |= _reasons(rows, view.header["request"]["reasons"]["count"])
        warned = {at: row["explanations"][0].get("warnings") for at, row in enumerate(rows)}
        warned = {at: own for at, own in warned.items() if own}
    else:
        names = shared["features"] or view.presentation.players.names
        values = numbers[DECISION_SCORE + 1 :]
        columns |= {f"attribution_{name}": pa.array(values[at]) for at, name in enumerate(names)}
        errors = values[len(names) :] if len(values) > len(names) else np.full_like(values, np.nan)
        for at, name in enumerate(names if is_sampled else ()):
            columns[f"stderr_{name}"] = _nullable(errors[at])
        warned = view.row_warnings(part)
    return pa.table(columns | {"warnings": _warnings(warned, *answers.table.shape[:2])})


def _reasons(rows: list[dict[str, Any]], count: int) -> dict[str, pa.Array]:
    listed = [entry["reasons"] for row in rows for entry in row["explanations"]]
    return {
        f"reason_{rank + 1}_{name}": pa.array(
            [reasons[rank][name] if rank < len(reasons) else None for reasons in listed], kind
        )
        for rank in range(count)
        for name, kind in _OF_A_REASON.items()
    }


def _warnings(by_row: dict[int, list[str]], rows: int, outputs: int) -> pa.Array:
    texts = pa.array([None, *map(" ".join, by_row.values())], pa.string())
    which = np.zeros(rows, dtype=np.intp)
    which[list(by_row)] = np.arange(1, len(texts))
    return texts.take(which.repeat(outputs))


def _nullable(numbers: Floats) -> pa.Array:
    return pa.array(numbers, mask=np.isnan(numbers))
