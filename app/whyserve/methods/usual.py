"""Attributions by the method that `auto` picks, for the dataset methods that add them up."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.core.batch import Batch
from whyserve.methods.auto import choose_method
from whyserve.methods.running import run_rows
from whyserve.model.method import Context, Scope

USUAL_METHODS = ("linear_shap", "tree_shap", "exact_shap", "deep_shap", "kernel_shap")

_AFFORDABLE_EVALUATIONS = 10**7
_FEWEST_AFFORDED = 200


def row_cost(scope: Scope) -> float:
    method, options = _usual(scope)
    return method.cost(scope, options)


def affordable_rows(scope: Scope) -> int:
    return max(_FEWEST_AFFORDED, int(_AFFORDABLE_EVALUATIONS / max(row_cost(scope), 1)))


def explained(context: Context, rows: Floats, outputs: Ints) -> Iterator[tuple[slice, Floats]]:
    """For each batch of rows, their attributions and then their prediction, with the shape
    (rows, outputs, players + 1).
    """
    method, options = _usual(context)
    for batch in batches(len(rows), len(outputs) * (len(context.players) + 1)):
        chosen = np.tile(outputs, (len(rows[batch]), 1))
        found = run_rows(context, method, options, Batch(rows[batch]), chosen)
        yield batch, np.concatenate([found.values, found.prediction[..., None]], axis=2)


def _usual(scope: Scope) -> tuple[Any, Any]:
    method = choose_method(scope, over_rows=True)
    return method, method.resolve(scope, method.options(), False)
