"""The long table from arrays. It is that of `tidy`, without an object for each attribution."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from whyserve.core.arrays import Ints
from whyserve.presentation.reports.tidy import arrow_table, as_numbers, as_texts
from whyserve.presentation.wide import row_columns, warnings_column
from whyserve.results.answers import DECISION_SCORE, read_note
from whyserve.results.part import Part
from whyserve.results.totals import Totals
from whyserve.results.view import Listed, View, assemble

_VALUES_AS_JSON = 20_000  # at once
_OF_ARRAYS = {
    *("instance", "id", "output", "prediction", "base_value", "rest", "residual", "exact"),
    *("feature", "value", "numeric_value", "attribution", "stderr", "decision", "decision_score"),
    *("skipped", "model_id", "model_version", "method", "units", "warnings"),
}


def long_tables(
    view: View, parts: Iterable[Part], numeric_ids: bool, *, numeric_values: bool
) -> Iterator[pa.Table]:
    """A table with a column that only entries have, such as a reason's text, is made from JSON."""

    def of_entries(listed: Listed) -> pa.Table:
        page = assemble(view.header, view.kind.section, listed, Totals())
        return arrow_table(page, numeric_values=numeric_values, numeric_ids=numeric_ids)

    schema, modality = of_entries(Listed()).schema, view.presentation.modality
    is_plain = modality.has_scalar_features and _OF_ARRAYS.issuperset(schema.names)
    is_plain &= view.kind.ranks_features
    coded = pa.schema(field.with_type(_coded(field.type)) for field in schema)
    for part in parts:
        inputs = part.inputs
        if is_plain and len(inputs) and not read_note(part.answers.shared)["features"]:
            columns = _columns(view, part, numeric_ids)
            yield pa.table([columns[field.name].cast(field.type) for field in coded], schema=coded)
            yield of_entries(Listed(skipped=[*inputs.skipped])).cast(coded)
            continue
        size = max(
            1, _VALUES_AS_JSON // max(part.answers.table[:1].size, inputs.batch.values.shape[1])
        )
        first = min(inputs.places() | {row["instance"] for row in inputs.skipped}, default=0)
        for start in range(first, first + max(1, inputs.count), size):
            listed = view.listed(part.between(start, start + size)) if inputs.count else Listed()
            yield of_entries(listed).cast(coded)


def _coded(kind: pa.DataType) -> pa.DataType:
    """Most texts repeat, and a writer is far quicker when it is told so."""
    return pa.dictionary(pa.int32(), kind) if pa.types.is_string(kind) else kind


def _columns(view: View, part: Part, numeric_ids: bool) -> dict[str, pa.Array]:
    answers, inputs, header = part.answers, part.inputs, view.header
    rows, outputs, players = answers.values.shape
    values = answers.values.reshape(-1, players)
    order = np.argsort(-np.abs(values), axis=1, kind="stable")
    ranked = np.take_along_axis(values, order, 1)
    shown = min(view.presentation.top_k or players, players)
    order = order[:, :shown]
    entry = np.arange(rows * outputs, dtype=np.int32).repeat(shown)
    row, player = entry // outputs, order.ravel()
    of_entry = row_columns(view, answers) | {
        "rest": pa.array(ranked[:, shown:].sum(axis=1)),
        "decision_score": pa.array(answers.table[..., DECISION_SCORE].ravel()),
    }
    ids: Any = inputs.ids or [None] * rows
    of_row = {
        "instance": pa.array(inputs.instances),
        "id": pa.array(ids) if numeric_ids else as_texts(ids),
        "warnings": warnings_column(view.row_warnings(part), rows, 1),
    }
    cells, codes = _distinct_values(view, part)
    code = codes[player, row]
    columns = {name: _spread(column, entry) for name, column in of_entry.items()}
    columns |= {name: _spread(column, row) for name, column in of_row.items()}
    origin = {"model_id": header["model"]["id"], "model_version": header["model"]["version"]}
    origin |= {
        "method": header["method"],
        "units": header["units"],
        "skipped": None,
        "stderr": None,
    }
    first = np.zeros(len(entry), np.intp)
    columns |= {name: _spread(pa.array([cell]), first) for name, cell in origin.items()}
    if answers.stderr is not None:
        errors = np.take_along_axis(answers.stderr.reshape(-1, players), order, 1).ravel()
        columns["stderr"] = pa.array(errors, from_pandas=True)
    return columns | {
        "feature": _spread(pa.array(view.presentation.players.names), player),
        "value": _spread(as_texts(cells), code),
        "numeric_value": as_numbers(cells).take(code),
        "attribution": pa.array(ranked[:, :shown].ravel() + 0.0),
    }


def _spread(column: pa.Array, positions: Ints) -> pa.Array:
    if pa.types.is_null(column.type):
        return pa.nulls(len(positions))
    if not pa.types.is_string(column.type):
        return column.take(positions)
    distinct = column.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        distinct.indices.take(positions), distinct.dictionary, safe=False
    )


def _distinct_values(view: View, part: Part) -> tuple[list[Any], Ints]:
    """The features' distinct values as JSON, and which each row has, shape (players, rows)."""
    players, batch = view.presentation.players, part.inputs.batch
    cells, codes = list[Any](), []
    for player, name in enumerate(players.names):
        places = np.flatnonzero(players.of_position == player)
        columns = [view.presentation.terms.schema.columns[at] for at in places]
        if [column.name for column in columns] == [name]:
            distinct, which = np.unique(batch.values[:, places[0]], return_inverse=True)
            own = columns[0].display_all(distinct, batch.texts)
        else:
            which, members = np.arange(len(batch)), zip(columns, places, strict=True)
            shown = {c.name: c.display_all(batch.values[:, at], batch.texts) for c, at in members}
            own = [dict(zip(shown, row, strict=True)) for row in zip(*shown.values(), strict=True)]
        codes.append(which + len(cells))
        cells += own
    return cells, np.array(codes)
