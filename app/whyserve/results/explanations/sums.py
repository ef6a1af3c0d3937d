"""Add up attributions over rows, for `summarize` and its cohorts."""

from __future__ import annotations

from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.modalities.masker import SUM_STDERR
from whyserve.results.answers import OUTPUT, Answers, read_note
from whyserve.results.kind import Presentation
from whyserve.results.part import Part
from whyserve.results.totals import Sums, Totals


def add_sums(totals: Totals, part: Part, asked: Presentation) -> None:
    totals.add_sums(_sums(part.answers, asked))
    cohorts: dict[str, list[int]] = {}
    for at, value in enumerate(part.inputs.cohorts or ()):
        cohorts.setdefault(orjson.dumps(value).decode(), []).append(at)
    for value, rows in cohorts.items():
        totals.add_cohort(value, len(rows), _sums(part.answers.take(np.array(rows)), asked))


def _sums(answers: Answers, asked: Presentation) -> Sums:
    outputs, sums = answers.table[..., OUTPUT], Sums()
    features = read_note(answers.shared)["features"]
    errors = answers.stderr
    if errors is not None and _is_one_tensor(features, asked):
        notes = (
            read_note(note).get("annotations") or [{}] * outputs.shape[1] for note in answers.notes
        )
        errors = np.array([[own.get(SUM_STDERR, [None]) for own in row] for row in notes], float)
    for output in np.unique(outputs).tolist():
        own = outputs == output
        stderr = None if errors is None else errors[own]
        sums[asked.terms.outputs[int(output)]] = _terms(
            answers.values[own], stderr, features, asked
        )
    return sums


def _is_one_tensor(features: list[str] | None, asked: Presentation) -> bool:
    return bool(asked.players.shape and not asked.terms.schema.axes and not features)


def _terms(
    values: Floats, stderr: Floats | None, features: list[str] | None, asked: Presentation
) -> dict[str, dict[str, Any]]:
    """The sums of one output, whose attributions and errors have shape (rows, players).

    A tensor with no axes is one feature, and its errors are already those of its total.
    """
    names, terms = features or asked.players.names, {}
    if _is_one_tensor(features, asked):
        terms["elements"] = [np.abs(values).sum(axis=0).reshape(asked.players.shape)]
        names = asked.modality.features({}).names
        values = values.sum(axis=1, keepdims=True)
    variance = np.full_like(values, np.nan) if stderr is None else stderr**2
    summed = {"absolute": np.abs(values), "value": values, "square": values**2}
    summed |= {f"share:{name}": holds for name, holds in asked.shares(values).items()}
    terms |= {name: cells.sum(axis=0).tolist() for name, cells in summed.items()}
    sampled, variances = (~np.isnan(variance)).sum(axis=0), np.nansum(variance, axis=0).tolist()
    return {
        name: {"count": len(values)}
        | {term: by_feature[at] for term, by_feature in terms.items()}
        | ({"variance": variances[at]} if sampled[at] else {})
        for at, name in enumerate(names)
    }
