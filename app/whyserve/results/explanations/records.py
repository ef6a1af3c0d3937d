"""Turn a method's arrays into the JSON records that are cached and presented."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.modalities import modality_of
from whyserve.model.deciding import decisions_of, outside_of
from whyserve.model.method import Attribution, Context, RowMethod
from whyserve.results.kind import as_record

# Past this share of the numbers involved, a residual is more than float32 rounding.
_RESIDUAL_TOLERANCE = 1e-3
RESIDUAL_WARNING = (
    "The attributions don't add up to the prediction (see residual), so don't rely on them. "
    "Compare with kernel_shap, which needs only the model's predictions."
)


def row_records(
    context: Context, method: RowMethod[Any], rows: Batch, outputs: Ints, found: Attribution
) -> list[bytes]:
    """One record a row: its instance, an explanation for each output, and its warnings."""
    require_finite(found.values)
    kind = modality_of(context.profile.schema)
    decisions, outside = decisions_of(context, rows.values), outside_of(context, rows.values)
    records = []
    for at, instance in enumerate(kind.show(rows)):
        warnings = [
            *context.model.predictor.notices,
            *(found.warnings[at] if found.warnings else ()),
        ]
        explanations = []
        for k, output in enumerate(outputs[at].tolist()):
            attributions = kind.attributions(context.players, instance, found, at, k)
            residual, visible = _residual(found, at, k)
            if visible and method.adds_up and RESIDUAL_WARNING not in warnings:
                warnings.append(RESIDUAL_WARNING)
            diagnostics = found.diagnostics[at][k] if found.diagnostics else {}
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
                    "diagnostics": diagnostics | {"outside": outside[at]},
                    **decisions[at],
                }
            )
        record = {"instance": instance, "explanations": explanations, "warnings": warnings}
        records.append(as_record(record | {"details": found.details}))
    return records


def _residual(found: Attribution, at: int, k: int) -> tuple[float | None, bool]:
    """What the attributions leave unexplained, and whether that is more than rounding."""
    if found.base_value is None:
        return None, False
    values = found.values[at, k].tolist()
    prediction, base_value = float(found.prediction[at, k]), float(found.base_value[at, k])
    residual = prediction - base_value - math.fsum(values)
    if found.sizes is not None:
        values = [found.sizes[at, k]]
    return residual, is_visible(residual, values, prediction, base_value)


def is_visible(residual: float, values: Any, prediction: float, base_value: float) -> bool:
    rounding = 1e-5 * max(abs(prediction), abs(base_value)) + 1e-7
    return bool(abs(residual) > _RESIDUAL_TOLERANCE * sum(map(abs, values)) + rounding)


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InvalidInput(
            "The attributions came out as NaN or infinity. Check the rows and the background "
            "for missing or extreme values.",
            code="non_finite_attribution",
        )
