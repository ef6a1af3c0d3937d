"""Refuse a model whose answer for a row depends on chance, or on the rest of its batch."""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import text_code
from whyserve.core.errors import InvalidInput
from whyserve.modalities.text.probes import PROBES, long_text
from whyserve.model.checks import columns_taking
from whyserve.model.verified import Model
from whyserve.registry.loading import same_predictions

RESCORED_ROWS = 16
_LONG_WORDS = 600
_ROWS_ALONE = 4  # of each kind


def deterministic_predictions(model: Model, sample: Floats, *, remote: bool) -> Floats:
    """Predictions, shape (rows, outputs), which came out the same again in small batches."""
    predictions = model.score_rows(sample, model.units[0])
    batches = [np.arange(min(RESCORED_ROWS, len(sample)))[::-1]]
    if not remote:
        batches += _small_batches(sample)
    for batch in batches:
        again = predictions.copy()
        try:
            again[batch] = model.score_rows(sample[batch], model.units[0])
        except InvalidInput as error:
            detail = f" Rows that it took in a large batch fail in a small one. {error}"
            raise _not_deterministic(detail) from error
        if not same_predictions(again, predictions, model.predictor.rounding):
            raise _not_deterministic()
    if model.schema.has_text and not (remote or model.predictor.words):
        _check_lengths(model, sample[:1], predictions)
    return predictions


def _check_lengths(model: Model, row: Floats, predictions: Floats) -> None:
    """Refuse a model whose answer for a text depends on the lengths of the others in its batch,
    as when it pads them and then reads the padding. The sample's may be all alike.
    """
    is_text, rows, alone = [column.free_text for column in model.schema.columns], [row], []
    for text in (*PROBES.values(), long_text([], _LONG_WORDS)):
        model = model.with_texts({(code := text_code(text)): text})
        with suppress(InvalidInput), warnings.catch_warnings(action="ignore"):  # it may refuse one
            alone.append(model.score_rows(probe := np.where(is_text, code, row), model.units[0]))
            rows.append(probe)
    together = model.score_rows(np.vstack(rows), model.units[0])
    if not same_predictions(
        np.vstack([together, predictions]), np.vstack([predictions[:1], *alone, predictions])
    ):
        raise _not_deterministic(" It does so beside longer or shorter texts.")


def _small_batches(sample: Floats) -> list[Ints]:
    """Positions of rows with missing or extreme values, which a step may fill or clip by batch."""
    missing = np.isnan(sample)
    incomplete = np.unique(missing.argmax(axis=0)[missing.any(axis=0)])
    ends = [np.where(missing, -np.inf, sign * sample).argmax(axis=0) for sign in (1, -1)]
    kinds = [np.arange(len(sample)), incomplete, np.unique(ends)]
    together = [rows[: 2 * RESCORED_ROWS] for rows in kinds[1:] if len(rows)]
    alone = np.unique(np.concatenate([rows[:_ROWS_ALONE] for rows in kinds]))
    return [*together, *alone[:, None]]


def check_filling(model: Model, sample: Floats, predictions: Floats) -> None:
    """Refuse a model that fills missing values from the batch, though the data has none."""
    if model.schema.tensor_shape or len(sample) < 3:
        return
    rows = sample[:RESCORED_ROWS]
    place = np.arange(model.schema.width)
    everywhere = (place + np.arange(len(rows))[:, None]) % 3 == 0
    ordered = sample[np.argsort(predictions[:, -1], kind="stable")]
    check = partial(_check_beside_extremes, model, ordered, predictions)
    if not check(np.where(everywhere, np.nan, rows)):
        # One column that refuses a missing value must not spare the others.
        columns_taking(model.predictor, place, np.nan, rows, check)


def _check_beside_extremes(
    model: Model, ordered: Floats, predictions: Floats, rows: Floats
) -> bool:
    """Score rows beside the sample's lowest rows, then its highest. False if they are refused."""
    count = min(4 * len(rows), len(ordered) // 3)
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
        raise _not_deterministic(" It does so for rows with missing values.")
    return True


def _not_deterministic(detail: str = "") -> InvalidInput:
    return InvalidInput(
        "The model's prediction for a row changes from call to call, or with the other rows "
        "of the batch, so no explanation of it would hold. Fix its random seed, and take "
        f"out steps that compute statistics over the batch.{detail}",
        code="unsteady_model",
    )
