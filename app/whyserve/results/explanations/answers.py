"""Pack a method's attributions as answers, with their residuals and decisions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.model.deciding import decision_scores, outside_of
from whyserve.model.method import Attribution, Context, RowMethod
from whyserve.results.answers import (
    FIELDS,
    Answers,
    as_json,
)

# Past this share of the numbers involved, a residual is more than float32 rounding.
_RESIDUAL_TOLERANCE = 1e-3
_BY_PREDICTIONS = ("exact_shap", "kernel_shap")


def residual_warning(method: str) -> str:
    advice = (
        "Check that the model gives a row the same prediction every time, and in any batch."
        if method in _BY_PREDICTIONS
        else "Compare with kernel_shap, which needs only the model's predictions."
    )
    fault = "The attributions don't add up to the prediction (see residual), so don't rely on them."
    return f"{fault} {advice}"


def packed(
    context: Context, method: RowMethod[Any], batch: Batch, outputs: Ints, found: Attribution
) -> Answers:
    """`outputs` is (rows, k): the outputs that `found` explains for each row."""
    values, base_value = found.values, np.nan if found.base_value is None else found.base_value
    rows, per_row, players = values.shape
    table = np.empty((rows, per_row, FIELDS + players * (1 if found.stderr is None else 2)))
    table[..., FIELDS : FIELDS + players] = values
    if found.stderr is not None:
        table[..., FIELDS + players :] = found.stderr
    terms: list[Any] = [
        outputs,
        found.prediction,
        base_value,
        decision_scores(context, batch, outputs),
    ]
    if is_one := rows * per_row == 1:  # Python's floats are far quicker than arrays of one number
        own = values.ravel().tolist()
        terms = [term if type(term) is float else term.item() for term in (*terms, found.exact)]
        total, size = sum(own), sum(map(abs, own))
    else:
        terms.append(found.exact[:, None])
        total, size = values.sum(axis=2, dtype=np.float64), np.abs(values).sum(axis=2)
    if not (math.isfinite(total) if is_one else np.isfinite(total).all()):
        require_finite(values)
    output, prediction, base_value, score, exact = terms
    residual = prediction - total - base_value
    visible = is_visible(
        residual, size if found.sizes is None else found.sizes, prediction, base_value
    )
    numbers = output, prediction, base_value, residual, exact > visible, score
    for at, field in enumerate(numbers):  # in the order of `FIELDS`
        table[..., at] = field
    unsound = None
    if method.adds_up and visible is not False:
        unsound = np.broadcast_to(visible, outputs.shape)
    notes = _notes(found, outside_of(context, batch.values), unsound, method.name)
    shared = {"details": found.details, "warnings": context.model.predictor.notices}
    return Answers(table, players, notes, as_json(shared | {"features": found.features}))


def _notes(
    found: Attribution, outside: list[list[str]], unsound: Bools | None, method: str
) -> list[bytes]:
    warnings = found.warnings
    if unsound is not None and unsound.any():
        given = zip(warnings or [[]] * len(outside), unsound.tolist(), strict=True)
        warnings = [[*own, *[residual_warning(method)] * any(fails)] for own, fails in given]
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
    excess = abs(residual) - _RESIDUAL_TOLERANCE * size - 1e-7
    return (excess > 1e-5 * abs(prediction)) & (excess > 1e-5 * abs(base_value))


def require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        raise InvalidInput(
            "The attributions came out as NaN or infinity. Check the rows and the background "
            "for missing or extreme values.",
            code="non_finite_attribution",
        )
