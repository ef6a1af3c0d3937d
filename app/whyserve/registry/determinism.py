"""Refuse a model whose answer for a row depends on chance, or on the rest of its batch."""

import warnings

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.model.verified import Model
from whyserve.registry.loading import same_predictions

RESCORED_ROWS = 16
_ROWS_ALONE = 4  # of each kind
_COLUMNS_TRIED_ALONE = 32


def steady_predictions(model: Model, sample: Floats, *, remote: bool) -> Floats:
    predictions = model.score_rows(sample, model.units[0])
    batches = [np.arange(min(RESCORED_ROWS, len(sample)))[::-1]]
    if not remote:
        batches += _telling_batches(sample)
    for batch in batches:
        again = predictions.copy()
        try:
            again[batch] = model.score_rows(sample[batch], model.units[0])
        except InvalidInput as error:
            detail = f" Rows that it took in a large batch fail in a small one. {error}"
            raise _unsteady(detail) from error
        if not same_predictions(again, predictions):
            raise _unsteady()
    return predictions


def _telling_batches(sample: Floats) -> list[Ints]:
    """Steps mostly use a batch's statistics to fill missing values and to clip extreme ones."""
    missing = np.isnan(sample)
    incomplete = np.unique(missing.argmax(axis=0)[missing.any(axis=0)])
    ends = [np.where(missing, -np.inf, sign * sample).argmax(axis=0) for sign in (1, -1)]
    kinds = [np.arange(len(sample)), incomplete, np.unique(ends)]
    together = [rows[: 2 * RESCORED_ROWS] for rows in kinds[1:] if len(rows)]
    alone = np.unique(np.concatenate([rows[:_ROWS_ALONE] for rows in kinds]))
    return [*together, *alone[:, None]]


def check_filling(model: Model, sample: Floats, predictions: Floats) -> None:
    """A step may fill missing values from the batch, though the data has none to show it."""
    if model.schema.tensor_shape or len(sample) < 3:
        return
    rows = sample[:RESCORED_ROWS]
    place = np.arange(model.schema.width)
    everywhere = (place + np.arange(len(rows))[:, None]) % 3 == 0
    if _fills_alike(model, np.where(everywhere, np.nan, rows), sample, predictions):
        return
    for at in place[:_COLUMNS_TRIED_ALONE]:  # one that refuses must not spare the others
        _fills_alike(model, np.where(place == at, np.nan, rows), sample, predictions)


def _fills_alike(model: Model, rows: Floats, sample: Floats, predictions: Floats) -> bool:
    """False if the model refuses these rows. They go with the lowest rows, then the highest."""
    ordered = sample[np.argsort(predictions[:, -1], kind="stable")]
    count = min(4 * len(rows), len(sample) // 3)
    try:
        with warnings.catch_warnings(action="ignore"):
            low, high = (
                model.score_rows(np.concatenate([rows, others]), model.units[0])[: len(rows)]
                for others in (ordered[:count], ordered[-count:])
            )
    except InvalidInput:
        return False
    if not same_predictions(
        np.concatenate([low, predictions]), np.concatenate([high, predictions])
    ):
        raise _unsteady(" It does so for rows with missing values.")
    return True


def _unsteady(detail: str = "") -> InvalidInput:
    return InvalidInput(
        "The model's prediction for a row changes from call to call, or with the other rows "
        "of the batch, so no explanation of it would hold. Fix its random seed, and take "
        f"out steps that compute statistics over the batch.{detail}",
        code="unsteady_model",
    )
