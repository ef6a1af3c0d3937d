"""Pack a method's attributions as answers, with their residuals and decisions."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.model.deciding import decision_scores, outside_of
from whyserve.model.method import Attribution, Context, RowMethod
from whyserve.results.answers import (
    BASE_VALUE,
    DECISION_SCORE,
    EXACT,
    FIELDS,
    OUTPUT,
    PREDICTION,
    RESIDUAL,
    Answers,
    as_json,
)

# Past this share of the numbers involved, a residual is more than float32 rounding.
_RESIDUAL_TOLERANCE = 1e-3
RESIDUAL_WARNING = (
    "The attributions don't add up to the prediction (see residual), so don't rely on them. "
    "Compare with kernel_shap, which needs only the model's predictions."
)


def packed(
    context: Context, method: RowMethod[Any], batch: Batch, outputs: Ints, found: Attribution
) -> Answers:
    """`outputs` is (rows, k): the outputs that `found` explains for each row."""
    rows, per_row, players = found.values.shape
    table = np.empty((rows, per_row, FIELDS + players * (1 if found.stderr is None else 2)))
    np.add(found.values, 0.0, out=table[..., FIELDS : FIELDS + players])  # no -0.0
    if found.stderr is not None:
        table[..., FIELDS + players :] = found.stderr
    require_finite(total := found.values.sum(axis=2, dtype=np.float64))
    base_value = np.nan if found.base_value is None else found.base_value
    residual = found.prediction - total - base_value
    sizes = np.abs(found.values).sum(axis=2) if found.sizes is None else found.sizes
    visible = is_visible(residual, sizes, found.prediction, base_value)
    table[..., OUTPUT], table[..., PREDICTION] = outputs, found.prediction
    table[..., BASE_VALUE], table[..., RESIDUAL] = base_value, residual
    table[..., EXACT] = found.exact[:, None] > visible
    table[..., DECISION_SCORE] = decision_scores(context, batch)
    notes = _notes(found, outside_of(context, batch.values), visible if method.adds_up else None)
    shared = {"details": found.details, "warnings": context.model.predictor.notices}
    return Answers(table, players, notes, as_json(shared | {"features": found.features}))


def _notes(found: Attribution, outside: list[list[str]], unsound: Bools | None) -> list[bytes]:
    warnings = found.warnings
    if unsound is not None and unsound.any():
        given = zip(warnings or [[]] * len(outside), unsound.tolist(), strict=True)
        warnings = [[*own, *[RESIDUAL_WARNING] * any(fails)] for own, fails in given]
    fields: dict[str, Any] = {
        "outside": outside,
        "warnings": warnings,
        "diagnostics": found.diagnostics,
        "annotations": found.annotations,
    }
    fields = {name: by_row for name, by_row in fields.items() if by_row}
    return [
        as_json({name: own for name, own in zip(fields, row, strict=True) if own})
        if any(row)
        else b""
        for row in zip(*fields.values(), strict=True)
    ]


def is_visible(residual: Any, size: Any, prediction: Any, base_value: Any) -> Any:
    """Whether a residual is more than rounding, beside attributions of this total absolute size."""
    rounding = 1e-5 * np.maximum(np.abs(prediction), np.abs(base_value)) + 1e-7
    return np.abs(residual) > _RESIDUAL_TOLERANCE * size + rounding


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InvalidInput(
            "The attributions came out as NaN or infinity. Check the rows and the background "
            "for missing or extreme values.",
            code="non_finite_attribution",
        )
