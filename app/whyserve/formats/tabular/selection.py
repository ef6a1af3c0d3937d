"""Where a fitted model sends its input columns, as its library's own steps record it.

A column that reaches a final estimator, or any step that we don't know, counts as read.
"""

from typing import Any

import numpy as np

from whyserve.formats.tabular.pipeline import is_stock, reachable, unwrap
from whyserve.formats.tabular.tracing import column_origins

Positions = set[int] | None  # None for all

_COMPUTING = ("transform", "predict", "predict_proba", "decision_function")
_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "catboost")


def inputs_read(model: Any, wanted: Positions = None) -> Positions:
    """The positions of the input columns from which the `wanted` output columns are made."""
    for step in reversed(unwrap(model)):
        wanted = _of_step(step, wanted)
    return wanted


def branches_of(steps: list[Any], final: Any, width: int) -> list[tuple[str, ...]] | None:
    """For each input column, the branches of a first `ColumnTransformer` that it takes.

    None unless that is all that tells columns apart: there is no other such step, and no step of
    the user's own.
    """
    first = steps[0] if steps and is_stock(steps[0], "sklearn", "ColumnTransformer") else None
    if not all(part is first or _treats_columns_alike(part) for part in reachable([steps, final])):
        return None
    if first is not None and first.n_features_in_ != width:
        return None
    taken = first._transformer_to_input_indices if first is not None else {}
    branches: list[tuple[str, ...]] = [()] * width
    for name, positions in taken.items():
        for at in positions:
            branches[at] += (name,)
    return branches


def _treats_columns_alike(part: Any) -> bool:
    if is_stock(part, "sklearn", "FunctionTransformer"):
        return part.func is None or isinstance(part.func, np.ufunc)
    if is_stock(part, "sklearn", "ColumnTransformer"):
        return False
    computes = any(hasattr(type(part), name) for name in _COMPUTING)
    return not computes or any(is_stock(part, library) for library in _LIBRARIES)


def _of_step(step: Any, wanted: Positions) -> Positions:
    if is_stock(step, "sklearn", "ColumnTransformer"):
        return {at for name, *_ in step.transformers_ for at in _of_branch(step, name, wanted)}
    if is_stock(step, "sklearn", "SelectorMixin"):
        return _picked(step.get_support(indices=True), wanted)
    if is_stock(step, "sklearn", "FunctionTransformer"):
        return wanted if step.func is None or isinstance(step.func, np.ufunc) else None
    if is_stock(step, "catboost") and step.is_fitted():
        ignored = step.get_all_params().get("ignored_features")
        return set(range(len(step.feature_names_))) - set(ignored) if ignored else None
    if (members := _members(step)) and all(_names(each) == _names(step) for each in members):
        each = [inputs_read(member) for member in members]
        return None if None in each else {at for read in each for at in read or ()}
    origins = None if wanted is None else column_origins(step)
    return None if origins is None else _picked(origins, wanted)


def _of_branch(step: Any, name: str, wanted: Positions) -> set[int]:
    outputs = step.output_indices_[name]
    if outputs.start == outputs.stop:  # it is "drop", or has no columns
        return set()
    if wanted is not None:
        wanted = {at - outputs.start for at in wanted if outputs.start <= at < outputs.stop}
    read = inputs_read(step.named_transformers_[name], wanted)
    return _picked(step._transformer_to_input_indices[name], read)


def _members(step: Any) -> list[Any]:
    """The models or steps to which a wrapper hands its input unchanged."""
    if is_stock(step, "sklearn", "FeatureUnion"):
        return [branch for _, branch in step.transformer_list if branch != "drop"]
    if is_stock(step, "sklearn", "CalibratedClassifierCV"):
        return [each.estimator for each in step.calibrated_classifiers_]
    if is_stock(step, "sklearn", "TransformedTargetRegressor"):
        return [step.regressor_]
    ensembles = "_BaseVoting", "_BaseStacking", "OneVsRestClassifier", "_MultiOutputEstimator"
    if is_stock(step, "sklearn", *ensembles) and not getattr(step, "passthrough", False):
        return list(step.estimators_)
    return []


def _names(model: Any) -> list[str]:
    """Members that were fitted apart may number the same columns differently."""
    return [name for first in unwrap(model)[:1] for name in getattr(first, "feature_names_in_", ())]


def _picked(origins: Any, wanted: Positions) -> set[int]:
    return {int(origins[at]) for at in (range(len(origins)) if wanted is None else wanted)}
