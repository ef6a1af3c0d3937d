"""A result as a table: its kind's columns, and then where they came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from whyserve.core.heavy import pa, pc
from whyserve.core.wording import Json
from whyserve.presentation.columns import Columns
from whyserve.presentation.kinds import presenter_of

if TYPE_CHECKING:
    import pandas as pd


def data_frame(result: Json) -> pd.DataFrame:
    table, mixed = _tidy(result, lambda values: pa.nulls(len(values)))
    frame = table.to_pandas()
    for name, values in mixed.items():
        frame[name] = np.fromiter(values, dtype=object, count=len(values))
    return frame


def arrow_table(result: Json, *, numeric_values: bool, numeric_ids: bool) -> pa.Table:
    """A result in Arrow. `value` mixes kinds, so it is text; `numeric_value` has its numbers."""
    table, mixed = _tidy(result, as_texts)
    if (ids := mixed.pop("id", None)) is not None and numeric_ids:
        table = table.set_column(table.column_names.index("id"), "id", pa.array(ids, pa.int64()))
    for name, values in mixed.items() if numeric_values else ():
        table = table.append_column(f"numeric_{name}", as_numbers(values))
    return table


def has_numeric_ids(pages: list[Json]) -> bool:
    rows = (
        row
        for page in pages
        for row in (*page[presenter_of(page).section], *page.get("skipped", ()))
    )
    return {type(row.get("id")) for row in rows} - {type(None)} == {int}


def _tidy(
    result: Json, convert: Callable[[list[Any]], pa.Array]
) -> tuple[pa.Table, dict[str, list[Any]]]:
    """A result's table, and the original values of its columns of mixed kinds."""
    columns = _with_skipped(result, _with_ids(result, presenter_of(result).columns(result)))
    mixed = {name: column for name, column in columns.items() if isinstance(column, list)}
    model, count = result["model"], len(next(iter(columns.values())))
    origin = {"model_id": model["id"], "model_version": model["version"]}
    for name, constant in (origin | {key: result[key] for key in ("method", "units")}).items():
        columns[name] = pa.repeat(constant, count)
    columns["warnings"] = _warnings(result, columns, count)
    return pa.table(columns | {name: convert(values) for name, values in mixed.items()}), mixed


def _with_ids(result: Json, columns: Columns) -> Columns:
    if result["request"].get("ids") is None or "instance" not in columns:
        return columns
    ids = {entry["instance"]: entry["id"] for entry in result[presenter_of(result).section]}
    instances: Any = columns["instance"]
    return {"instance": instances, "id": [ids[at] for at in instances.to_pylist()]} | columns


def _with_skipped(result: Json, columns: Columns) -> Columns:
    """The columns with a line for each skipped row, so that a file accounts for every row."""
    if result["request"].get("on_error") != "skip" or "instance" not in columns:
        return columns
    lines = [entry | {"skipped": entry["message"]} for entry in result["skipped"]]
    columns = columns | {"skipped": pa.nulls(len(columns["instance"]), pa.string())}
    longer: Columns = {}
    for name, column in columns.items():
        more = [line.get(name) for line in lines]
        longer[name] = (
            column + more
            if isinstance(column, list)
            else pa.concat_arrays([column, pa.array(more, column.type)])
        )
    return longer


def _warnings(result: Json, columns: Columns, count: int) -> pa.Array:
    """Those of each line's row; or the result's, where the lines are about all the rows."""
    if "instance" not in columns:
        return pa.repeat(pa.scalar(" ".join(result["warnings"]) or None, pa.string()), count)
    entries, instances = result[presenter_of(result).section], columns["instance"]
    texts = {each["instance"]: " ".join(each["warnings"]) for each in entries if "warnings" in each}
    texts |= {row["instance"]: row["message"] for row in result.get("skipped", ())}
    which = pc.index_in(instances, pa.array(texts, pa.int64()))
    return pa.array(texts.values(), pa.string()).take(which)


def as_numbers(values: list[Any]) -> pa.Array:
    return pa.array([float(v) if type(v) in (int, float) else None for v in values], pa.float64())


def as_texts(values: list[Any]) -> pa.Array:
    texts = [v if v is None or type(v) is str else orjson.dumps(v).decode() for v in values]
    return pa.array(texts, pa.string())
