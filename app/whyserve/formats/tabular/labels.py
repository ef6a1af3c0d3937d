"""Code a booster's categories by its own label tables, whatever types the data came in."""

from __future__ import annotations

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.formats.tabular.estimator import Labels, to_floats
from whyserve.model.labels import class_name


def columns_of(inputs: Any) -> list[pd.Series[Any]]:
    """The columns of a frame or a dense array, each in its own type."""
    return [column for _, column in pd.DataFrame(inputs).infer_objects().items()]


def holds_texts(column: pd.Series[Any]) -> bool:
    return pd.api.types.infer_dtype(column.astype(object)) == "string"


def code_labels(inputs: Any, labels: Labels, *, refuse_unknown: bool) -> Floats:
    """An unknown category is missing, unless it is refused."""
    if not labels:
        return to_floats(inputs)
    coded = [
        _codes(column, labels[at], refuse_unknown) if at in labels else to_floats(column.to_frame())
        for at, column in enumerate(columns_of(inputs))
    ]
    return np.column_stack(coded)


def _codes(column: pd.Series[Any], labels: list[Any], refuse_unknown: bool) -> Floats:
    code_of = {class_name(label): float(code) for code, label in enumerate(labels)}
    positions, distinct = column.factorize()
    names = [class_name(value) for value in distinct.tolist()]
    if refuse_unknown and (unknown := [name for name in names if name not in code_of]):
        raise InvalidInput(
            f"The model was not trained on the category {unknown[0][:80]!r} of column "
            f"{column.name!r}, and refuses it. Send a known category, or null.",
            code="model_refused_input",
        )
    return np.array([*(code_of.get(name, np.nan) for name in names), np.nan])[positions]
