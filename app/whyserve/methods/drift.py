"""Drift: how far each feature's mean attribution has moved from that of the stored sample.

Against one background, the mean prediction is the base value plus the mean attributions, so their
shifts add up to the shift in the score. The test is Welch's (1947), corrected as by Holm (1979).
"""

from typing import Any

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.methods.auto import choose_method
from whyserve.methods.named import needs_columns
from whyserve.methods.running import run_rows
from whyserve.methods.stability import population_stability
from whyserve.model.deciding import usual_outputs
from whyserve.model.method import (
    Context,
    DatasetMethod,
    Importance,
    Options,
    RowMethod,
    Scope,
)

FALSE_ALARMS = 0.05

_AFFORDABLE_EVALUATIONS = 10**7
_FEWEST_AFFORDED = 200
_ENOUGH_ROWS = 30
_ROUNDING = 1e-6  # of the largest attribution
_FEW_ROWS = "There are few rows, so only a large shift can be told from chance."


class DriftOptions(Options):
    reference_rows: int | None = Field(
        None,
        ge=2,
        le=2_000,
        description="How many stored rows to compare with. Default: all, or "
        "fewer for a model that is slow to explain.",
    )


class Drift(DatasetMethod[DriftOptions]):
    name = "drift"
    delegates = ("linear_shap", "tree_shap", "exact_shap", "deep_shap", "kernel_shap")  # by `auto`
    summary = "Which features moved the mean score from the stored sample's, and if past chance."
    options = DriftOptions
    checks_probes = True

    def unsupported_reason(self, scope: Scope, options: DriftOptions) -> str | None:
        return needs_columns(scope)

    def resolve(self, scope: Scope, options: DriftOptions, has_labels: bool) -> DriftOptions:
        return DriftOptions(
            reference_rows=options.reference_rows or min(2_000, affordable_rows(scope))
        )

    def cost(self, scope: Scope, options: DriftOptions) -> float:
        return _row_cost(scope)

    def measure(
        self,
        context: Context,
        options: DriftOptions,
        instances: Batch,
        labels: Floats | None,
        outputs: Ints | None,
    ) -> Importance:
        context, rows = context.unpack(instances)
        reference = context.sample[: options.reference_rows]
        if min(len(rows), len(reference)) < 2:
            raise InvalidInput.at(["instances"], "drift needs two rows here, and two stored ones")
        outputs = usual_outputs(context.profile) if outputs is None else outputs
        key = ("drift", context.key, context.seed, len(reference), outputs.tobytes())
        before = context.model.prepared(key, lambda: _moments(context, reference, outputs))
        after = _moments(context, rows, outputs)
        shifts = after[0] - before[0]
        errors, p_values = _tests(shifts, (before[1], len(reference)), (after[1], len(rows)))
        p_values[np.abs(shifts) <= _ROUNDING * np.abs([before[0], np.sqrt(before[1])]).max()] = 1
        moved = holm(p_values[:, :-1], FALSE_ALARMS).sum(axis=0)
        names, shown = context.players.names, [context.profile.outputs[at] for at in outputs]
        totals = dict(zip(shown, shifts[:, -1].tolist(), strict=True))
        largest_first = np.argsort(-np.abs(shifts[:, :-1]).max(axis=0), kind="stable")
        details = {
            "prediction_shift": totals if len(totals) > 1 else totals[shown[0]],
            "drifted": [names[at] for at in largest_first if moved[at]],
            "psi": dict(zip(names, population_stability(context, rows), strict=True)),
            "rows": len(rows),
            "reference_rows": len(reference),
            "explained_by": _explainer(context).name,
        }
        warnings = [_FEW_ROWS] * (min(len(rows), len(reference)) < _ENOUGH_ROWS)
        return Importance(
            shifts[:, :-1], tuple(shown), errors[:, :-1], details, warnings, signed=True
        )


def affordable_rows(scope: Scope) -> int:
    return max(_FEWEST_AFFORDED, int(_AFFORDABLE_EVALUATIONS / max(_row_cost(scope), 1)))


def holm(p_values: Floats, level: float) -> Bools:
    """Holm's procedure: which p-values are significant at a family-wise error of `level`."""
    order = np.argsort(p_values, axis=None)
    passes = p_values.ravel()[order] <= level / np.arange(p_values.size, 0, -1)
    stands = np.empty(p_values.size, dtype=bool)
    stands[order] = np.logical_and.accumulate(passes)
    return stands.reshape(p_values.shape)


def _explainer(scope: Scope) -> RowMethod[Any]:
    method = choose_method(scope)
    assert isinstance(method, RowMethod)
    return method


def _row_cost(scope: Scope) -> float:
    method = _explainer(scope)
    return method.cost(scope, method.resolve(scope, method.options(), False))


def _moments(context: Context, rows: Floats, outputs: Ints) -> Floats:
    """The mean and the variance, each (outputs, players + 1). The last column is the prediction."""
    method = _explainer(context)
    options = method.resolve(context, method.options(), False)
    first, sums = None, np.zeros((2, len(outputs), len(context.players) + 1))
    for batch in batches(len(rows), sums[0].size):
        chosen = np.tile(outputs, (len(rows[batch]), 1))
        found = run_rows(context, method, options, Batch(rows[batch]), chosen)
        values = np.concatenate([found.values, found.prediction[..., None]], axis=2)
        first = values[0].copy() if first is None else first
        values -= first  # so that a large mean costs the variance no digits
        sums += [values.sum(axis=0), (values**2).sum(axis=0)]
    mean = sums[0] / len(rows)
    return np.array([mean + first, np.maximum(sums[1] - sums[0] * mean, 0) / (len(rows) - 1)])


def _tests(
    shifts: Floats, before: tuple[Floats, int], after: tuple[Floats, int]
) -> tuple[Floats, Floats]:
    """Welch's standard errors, and the p_values of such shifts where nothing has changed.

    A few rows often hold none of a rare category, and Welch's error is then far too small. So the
    test takes the pooled error where that is larger.
    """
    from scipy.special import stdtr

    (first, n), (second, m) = before, after
    welch = first / n + second / m
    pooled = ((n - 1) * first + (m - 1) * second) / (n + m - 2) * (1 / n + 1 / m)
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = welch**2 / ((first / n) ** 2 / (n - 1) + (second / m) ** 2 / (m - 1))
        t = np.abs(shifts) / np.sqrt(np.maximum(welch, pooled))
    p_values = 2 * stdtr(np.nan_to_num(freedom, nan=min(n, m) - 1), -t)
    return np.sqrt(welch), np.nan_to_num(p_values, nan=1.0)
