"""The wide table: one row for each explained row and output, made straight from the arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from whyserve.core.arrays import Floats, Ints
from whyserve.core.inputs import Skipped
from whyserve.model.deciding import thresholds_of
from whyserve.presentation.columns import columns_of
from whyserve.results.answers import (
    BASE_VALUE,
    DECISION_SCORE,
    EXACT,
    FIELDS,
    OUTPUT,
    PREDICTION,
    RESIDUAL,
    Answers,
    read_note,
)
from whyserve.results.part import Part
from whyserve.results.view import View

_OF_AN_ANSWER: dict[str, type] = {"output": str, "prediction": float, "base_value": float}
_OF_AN_ANSWER |= {"residual": float, "exact": bool, "answer": str, "supported": bool}
_OF_A_REASON = {
    "feature": pa.string(),
    "code": pa.string(),
    "text": pa.string(),
    "attribution": pa.float64(),
}


def wide_table(
    view: View, parts: Iterable[Part], example: Callable[[], Part]
) -> tuple[pa.Table, Ints]:
    """The table, and for each of its rows the place of the row that it explains.

    A skipped row has one row, which is null but for its `warnings`. If no row is explained, the
    columns are those of `example()`.
    """
    tables, places, skipped = [], [], list[Skipped]()
    for part in parts:
        skipped += part.inputs.skipped
        if len(part.inputs):
            table, counts = _table(view, part)
            tables.append(table)
            places.append(part.inputs.instances.repeat(counts))
    if not tables:
        tables, places = [_table(view, example())[0].slice(0, 0)], [np.arange(0)]
    if not skipped:
        return pa.concat_tables(tables), np.concatenate(places)
    tables.append(pa.table({"warnings": [row["message"] for row in skipped]}))
    every_place = np.concatenate([*places, [row["instance"] for row in skipped]])
    order = np.argsort(every_place, kind="stable")
    return pa.concat_tables(tables, promote_options="default").take(order), every_place[order]


def row_columns(view: View, answers: Answers) -> dict[str, pa.Array]:
    """What is said of each row and output, apart from its features."""
    terms, numbers = view.presentation.terms, answers.table[..., :FIELDS].reshape(-1, FIELDS).T
    columns = {
        "output": pa.array(terms.outputs, pa.string()).take(numbers[OUTPUT].astype(np.intp)),
        "prediction": pa.array(numbers[PREDICTION]),
        "base_value": _nullable(numbers[BASE_VALUE]),
        "residual": _nullable(numbers[RESIDUAL]),
        "exact": pa.array(numbers[EXACT] > 0),
    }
    if decision := terms.decision:
        thresholds = thresholds_of(decision, terms.outputs)[numbers[OUTPUT].astype(np.intp)]
        is_above = numbers[DECISION_SCORE] >= thresholds
        columns["decision"] = pa.array([decision.below, decision.above]).take(is_above.view("i1"))
    return columns


def _table(view: View, part: Part) -> tuple[pa.Table, Any]:
    """The table, and how many of its rows each explained row has."""
    if view.presentation.modality.has_own_outputs:
        return _of_entries(view, part)
    answers, columns = part.answers, row_columns(view, part.answers)
    if view.presentation.reasoner:
        reasons, warned = _reasons(view, part)
        columns |= reasons
    else:
        columns |= _attributions(view, answers)
        warned = view.row_warnings(part)
    rows, outputs = answers.table.shape[:2]
    return pa.table(columns | {"warnings": warnings_column(warned, rows, outputs)}), outputs


def _of_entries(view: View, part: Part) -> tuple[pa.Table, list[int]]:
    """For generated answers, whose sentences the arrays don't hold."""
    by_row = [row["explanations"] for _, _, row in view.single_rows(part)]
    entries = [entry for own in by_row for entry in own]
    columns: dict[str, Any] = columns_of(entries, _OF_AN_ANSWER)
    if view.presentation.reasoner:
        columns |= _reasons(view, part)[0]
    else:
        numbers = dict.fromkeys(["attribution", *["stderr"] * view.is_sampled], float)
        totals = columns_of([entry["attributions"][0] for entry in entries], numbers)
        columns |= {f"{name}_sources": column for name, column in totals.items()}
    warnings = [" ".join(entry.get("warnings", ())) or None for entry in entries]
    return pa.table(columns | {"warnings": pa.array(warnings, pa.string())}), [*map(len, by_row)]


def _attributions(view: View, answers: Answers) -> dict[str, pa.Array]:
    names = read_note(answers.shared).get("features") or view.presentation.players.names
    table = answers.table[..., FIELDS:] if len(answers) else np.empty((0, len(names)))
    # Column by column in memory, so that Arrow takes each without another copy.
    values = np.ascontiguousarray(table.reshape(-1, table.shape[-1]).T)
    columns = {f"attribution_{name}": pa.array(values[at]) for at, name in enumerate(names)}
    if view.is_sampled:
        errors = values[len(names) :] if len(values) > len(names) else np.full_like(values, np.nan)
        columns |= {f"stderr_{name}": _nullable(errors[at]) for at, name in enumerate(names)}
    return columns


def _reasons(view: View, part: Part) -> tuple[dict[str, pa.Array], dict[int, list[str]]]:
    """The reasons' columns, and the warnings of each row that has any."""
    listed, warned = [], {}
    for at, (_, _, row) in enumerate(view.single_rows(part) if len(part.inputs) else ()):
        listed += [entry["reasons"] for entry in row["explanations"]]
        if own := row["explanations"][0].get("warnings"):
            warned[at] = own
    columns: dict[str, Any] = {}
    for rank in range(view.header["request"]["reasons"]["count"]):
        own = [reasons[rank] if rank < len(reasons) else None for reasons in listed]
        arrays = pa.array(own, pa.struct(_OF_A_REASON)).flatten()
        names = (f"reason_{rank + 1}_{name}" for name in _OF_A_REASON)
        columns |= dict(zip(names, arrays, strict=True))
    return columns, warned


def warnings_column(by_row: dict[int, list[str]], rows: int, outputs: int) -> pa.Array:
    texts = pa.array([None, *map(" ".join, by_row.values())], pa.string())
    which = np.zeros(rows, dtype=np.intp)
    which[list(by_row)] = np.arange(1, len(texts))
    return texts.take(which.repeat(outputs))


def _nullable(numbers: Floats) -> pa.Array:
    return pa.array(numbers, mask=np.isnan(numbers))
