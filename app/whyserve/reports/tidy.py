"""A result as columns: one row per attribution, or per importance.

The columns depend on the request alone, so every page of a job has the same ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
import pyarrow as pa

from whyserve.wording import Json

if TYPE_CHECKING:
    import pandas as pd

_TEXT, _FLOAT = pa.string(), pa.float64()
_OF_EXPLANATION = {
    "instance": pa.int64(),
    "output": _TEXT,
    "prediction": _FLOAT,
    "base_value": _FLOAT,
    "rest": _FLOAT,
    "residual": _FLOAT,
    "exact": pa.bool_(),
}
_OF_ATTRIBUTION = {"feature": _TEXT, "attribution": _FLOAT, "stderr": _FLOAT}
# A table has no place for warnings, so it carries what they would be about.
_OF_DIAGNOSTICS = {"kernel_shap": {"converged": pa.bool_()}, "lime": {"r2": _FLOAT}}
_OF_REASON = {
    "reason": pa.int64(),
    "reason_code": _TEXT,
    "reason_text": _TEXT,
    "reason_uncertain": pa.bool_(),
}
_OF_IMPORTANCE = {"feature": _TEXT, "output": _TEXT, "importance": _FLOAT, "stderr": _FLOAT}
_FIRST = ("instance", "output", "feature", "value", "attribution", "stderr")


def data_frame(result: Json) -> pd.DataFrame:
    table, values = _tidy(result)
    frame = table.to_pandas()
    if values:
        frame["value"] = np.fromiter(values, dtype=object, count=len(values))
    return frame


def arrow_table(result: Json, *, numeric_values: bool = False) -> pa.Table:
    """`value` mixes kinds, so it is text; `numeric_value` repeats the numbers among it."""
    table, values = _tidy(result)
    if not values:
        return table
    texts = [v if v is None or type(v) is str else orjson.dumps(v).decode() for v in values]
    table = table.set_column(_FIRST.index("value"), "value", pa.array(texts, _TEXT))
    if numeric_values:
        numbers = [float(v) if type(v) in (int, float) else None for v in values]
        table = table.append_column("numeric_value", pa.array(numbers, _FLOAT))
    return table


def _tidy(result: Json) -> tuple[pa.Table, list[Any]]:
    """The table, with `value` left empty, and the values that belong there."""
    if result["explanations"]:
        columns, values = _attribution_columns(result)
    else:
        columns, values = _importance_columns(result), []
    model, count = result["model"], len(columns["feature"])
    origin = {"model_id": model["id"], "model_version": model["version"]}
    for name, constant in (origin | {key: result[key] for key in ("method", "units")}).items():
        columns[name] = pa.repeat(constant, count)
    return pa.table(columns), values


def _attribution_columns(result: Json) -> tuple[dict[str, pa.Array], list[Any]]:
    explanations, types = result["explanations"], dict(_OF_ATTRIBUTION)
    if result["method"] == "lime":
        types["condition"] = _TEXT
    if "reasons" in explanations[0]:
        explanations = [_with_reasons_marked(explanation) for explanation in explanations]
        types |= _OF_REASON
    listed = [_entries(explanation["attributions"]) for explanation in explanations]
    entries = [entry for some in listed for entry in some]
    owners = pa.array(np.repeat(np.arange(len(listed)), [len(some) for some in listed]))
    columns = {
        name: column.take(owners)
        for name, column in _columns(explanations, _OF_EXPLANATION).items()
    }
    diagnostics = [explanation["diagnostics"] for explanation in explanations]
    if checks := _OF_DIAGNOSTICS.get(result["method"]):
        columns |= {name: c.take(owners) for name, c in _columns(diagnostics, checks).items()}
    columns |= _columns(entries, types) | {"value": pa.nulls(len(entries), _TEXT)}
    return {name: columns[name] for name in _FIRST} | columns, [e["value"] for e in entries]


def _importance_columns(result: Json) -> dict[str, pa.Array]:
    columns = _columns(result["importances"], _OF_IMPORTANCE)
    if "selected" in result["details"]:
        selected = set(result["details"]["selected"])
        columns["selected"] = pa.array([e["feature"] in selected for e in result["importances"]])
    return columns


def _columns(records: Sequence[Json], types: dict[str, pa.DataType]) -> dict[str, pa.Array]:
    return dict(zip(types, pa.array(records, pa.struct(types)).flatten(), strict=True))


def _with_reasons_marked(explanation: Json) -> Json:
    """A reason that `top_k` cut off gets its row back, and leaves `rest`."""
    entries = {entry["feature"]: entry for entry in explanation["attributions"]}
    restored = [r["attribution"] for r in explanation["reasons"] if r["feature"] not in entries]
    for rank, reason in enumerate(explanation["reasons"], 1):
        marks = {f"reason_{key}": reason[key] for key in ("code", "text", "uncertain")}
        entries[reason["feature"]] = (
            entries.get(reason["feature"], reason) | marks | {"reason": rank}
        )
    rest = explanation["rest"] - math.fsum(restored)
    return {**explanation, "attributions": list(entries.values()), "rest": rest}


def _entries(attributions: list[Json]) -> list[Json]:
    """A tensor, which is a model's only feature, takes one row per element."""
    if "elements" not in attributions[0]:
        return attributions
    (tensor,) = attributions
    elements = np.array(tensor["elements"])
    values = np.array(tensor["value"], dtype=object)
    errors = np.array(tensor.get("elements_stderr") or np.full(elements.shape, None), dtype=object)
    return [
        {
            "feature": f"{tensor['feature']}{list(at)}",
            "value": values[at],
            "attribution": element,
            "stderr": errors[at],
        }
        for at, element in np.ndenumerate(elements)
    ]
