"""Ask a caller's object for its scores, by scikit-learn's conventions."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from whyserve.core.heavy import pd
from whyserve.formats.reference import Answers
from whyserve.formats.tabular.estimator import to_floats
from whyserve.formats.tabular.pipeline import is_stock, reachable


def estimator_answers(model: Any, last: Any, table: Any) -> Answers:
    """Each call gets a copy of the table, since a step may write to it."""
    answers = {}
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(deepcopy(table))
        if isinstance(scores, list) and np.ndim(scores[0]) == 2:  # several targets
            scores = np.hstack([each[:, 1:] if each.shape[1] == 2 else each for each in scores])
        answers[False] = to_floats(scores)
    elif not hasattr(model, "decision_function"):
        answers[False] = to_floats(model.predict(deepcopy(table)))
    by_pairs = getattr(last, "decision_function_shape", None) == "ovo"  # served by class
    if hasattr(model, "decision_function") and not by_pairs:
        answers[True] = to_floats(model.decision_function(deepcopy(table)))
    return answers


def columns_fitted_on_none(transformers: list[Any]) -> set[str]:
    """Columns whose missing marker was None in training, as scikit-learn's own steps remember."""
    found = set()
    for step in reachable(transformers):
        if is_stock(step, "sklearn", "_BaseImputer") and step.missing_values is None:
            found |= set(getattr(step, "feature_names_in_", ()))
        elif is_stock(step, "sklearn", "_BaseEncoder") and hasattr(step, "feature_names_in_"):
            for name, known in zip(step.feature_names_in_, step.categories_, strict=True):
                if known[pd.isna(known)].tolist() == [None]:
                    found.add(name)
    return found
