"""Turn a method's arrays into the JSON records that are cached and presented."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.method import Attribution, Context, RowMethod
from whyserve.core.schema import TENSOR_NAME
from whyserve.results.kind import as_record

# Past this share of the numbers involved, a residual is more than float32 rounding.
_RESIDUAL_TOLERANCE = 1e-3
_RESIDUAL_WARNING = (
    "The attributions don't add up to the prediction (see residual), so don't rely on them. "
    "Compare with kernel_shap, which needs only the model's predictions."
)


def row_records(
    context: Context, method: RowMethod[Any], rows: Floats, outputs: Ints, found: Attribution
) -> list[bytes]:
    """One record a row: its instance, an explanation for each output, and its warnings."""
    require_finite(found.values)
    schema = context.profile.schema
    names = found.features or context.players.names
    members = _members(context)
    records = []
    for at, row in enumerate(rows):
        instance = schema.display(row)
        shown = instance | {
            group: {name: instance[name] for name in columns} for group, columns in members.items()
        }
        warnings = list(found.warnings[at]) if found.warnings else []
        explanations = []
        for k, output in enumerate(outputs[at].tolist()):
            if schema.tensor_shape and not found.features:
                attributions = _tensor_attributions(found, at, k, schema.tensor_shape, shown)
            else:
                attributions = _attributions(found, at, k, names, shown)
            residual, visible = _residual(found, at, k)
            if visible and method.adds_up and _RESIDUAL_WARNING not in warnings:
                warnings.append(_RESIDUAL_WARNING)
            explanations.append(
                {
                    "instance": None,
                    "output": context.profile.outputs[output],
                    "prediction": found.prediction[at, k],
                    "base_value": None if found.base_value is None else found.base_value[at, k],
                    "attributions": attributions,
                    "rest": 0.0,
                    "residual": residual,
                    "exact": bool(found.exact[at]) and not visible,
                    "cached": False,
                    "diagnostics": found.diagnostics[at][k] if found.diagnostics else {},
                }
            )
        record = {"instance": instance, "explanations": explanations, "warnings": warnings}
        records.append(as_record(record | {"details": found.details}))
    return records


def _members(context: Context) -> dict[str, list[str]]:
    """The columns of each player that is a group."""
    schema, players = context.profile.schema, context.players
    if schema.tensor_shape or players.names == schema.names:
        return {}
    members = {
        name: [schema.names[position] for position in players.positions(player)]
        for player, name in enumerate(players.names)
    }
    return {name: columns for name, columns in members.items() if columns != [name]}


def _attributions(
    found: Attribution, at: int, k: int, names: tuple[str, ...], shown: dict[str, Any]
) -> list[dict[str, Any]]:
    values = found.values[at, k].tolist()
    errors = [None] * len(values) if found.stderr is None else found.stderr[at, k].tolist()
    entries = [
        {"feature": name, "value": shown.get(name), "attribution": value + 0.0, "stderr": error}
        for name, value, error in zip(names, values, errors, strict=True)
    ]
    for field, notes in (found.annotations[at][k] if found.annotations else {}).items():
        for entry, note in zip(entries, notes, strict=True):
            entry[field] = note
    order = np.argsort(-np.abs(found.values[at, k]), kind="stable")
    return [entries[player] for player in order.tolist()]


def _tensor_attributions(
    found: Attribution, at: int, k: int, shape: tuple[int, ...], shown: dict[str, Any]
) -> list[dict[str, Any]]:
    values = found.values[at, k]
    entry = {
        "feature": TENSOR_NAME,
        "value": shown[TENSOR_NAME],
        "attribution": values.sum(),
        "stderr": None,
        "elements": values.reshape(shape).tolist(),
    }
    if found.stderr is not None and not np.isnan(errors := found.stderr[at, k]).all():
        entry["stderr"] = np.linalg.norm(errors)
        entry["elements_stderr"] = errors.reshape(shape).tolist()
    return [entry]


def _residual(found: Attribution, at: int, k: int) -> tuple[float | None, bool]:
    """What the attributions leave unexplained, and whether that is more than rounding."""
    if found.base_value is None:
        return None, False
    values = found.values[at, k].tolist()
    prediction, base_value = float(found.prediction[at, k]), float(found.base_value[at, k])
    residual = prediction - base_value - math.fsum(values)
    rounding = 1e-5 * max(abs(prediction), abs(base_value)) + 1e-7
    return residual, abs(residual) > _RESIDUAL_TOLERANCE * sum(map(abs, values)) + rounding


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InvalidInput(
            "The attributions came out as NaN or infinity. Check the rows and the background "
            "for missing or extreme values.",
            code="non_finite_attribution",
        )
