"""How each of scikit-learn's wrappers makes its outputs from those of its members."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.units import Units
from whyserve.formats.additive.members import Member, open_member, passing_through
from whyserve.formats.sklearn.linear import LinearEstimator
from whyserve.formats.tabular.estimator import to_floats
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.structure.links import (
    BOTH_MARGINS,
    BOTH_PROBABILITIES,
    Affine,
    Bend,
    Curve,
    chain,
    shares,
    side_by_side,
    sigmoid,
    softmax,
    weighted_mean,
)

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_LOG_OF_ZERO = 1e-12  # what temperature scaling adds to a probability before its logarithm


class Reading(NamedTuple):
    """The units in which each member is read, and the bend of all their outputs side by side."""

    units: list[Units]
    bend: Bend


class Wrapper(NamedTuple):
    members: list[Member]
    readings: dict[Units, Reading]


def wrapper_of(estimator: Any, example: Any) -> Wrapper | None:
    """`example` is some of the estimator's inputs."""
    for name, take_apart in _WRAPPERS.items():
        if is_stock(estimator, "sklearn", name):
            return take_apart(estimator, example)
    return None


def _calibrated(estimator: Any, example: Any) -> Wrapper:
    folds, classes = estimator.calibrated_classifiers_, len(estimator.classes_)
    members = [open_member(fold.estimator, example) for fold in folds]
    if any(len(member.scales.outputs) != classes for member in members):
        raise Unsupported("one of its folds saw only some of the classes")
    has_margin = hasattr(folds[0].estimator, "decision_function")
    read = [m.units_of("decision_function" if has_margin else "predict_proba") for m in members]
    bends = [_calibration(fold, classes, has_margin) for fold in folds]
    mean, places = weighted_mean(np.ones(len(folds)), classes), _places(members)
    each = side_by_side([chain(*pair) for pair in zip(places, bends, strict=True)])
    readings: dict[Units, Reading] = {
        "probability": Reading(read, chain(each, mean)),
        "uncalibrated": Reading([member.scales.units[0] for member in members], mean),
    }
    if (len(folds), classes) == (1, 2) and (line := _logit_line(folds[0], has_margin)):
        readings["log_odds"] = Reading(read, chain(line, BOTH_MARGINS))
    return Wrapper(members, readings)


def _calibration(fold: Any, classes: int, has_margin: bool) -> Bend:
    """One fold's probabilities from its model's scores, with a column for each class."""
    if classes == 2 and (line := _logit_line(fold, has_margin)):
        return chain(line, sigmoid, BOTH_PROBABILITIES)
    if fold.method == "temperature":
        logits = [] if has_margin else [lambda scores: np.log(scores + _LOG_OF_ZERO)]
        return chain(*logits, Affine.of(np.eye(classes) * fold.calibrators[0].beta_), softmax)
    scored = [1] if classes == 2 else range(classes)
    curves = [
        chain(Affine.taking([at], classes), _curve(calibrator, fold.method))
        for at, calibrator in zip(scored, fold.calibrators, strict=True)
    ]
    return chain(side_by_side(curves), BOTH_PROBABILITIES if classes == 2 else shares)


def _logit_line(fold: Any, has_margin: bool) -> Bend | None:
    """A binary fold's log-odds, where they are a straight line in its model's scores."""
    positive, calibrator = Affine.taking([1], 2), fold.calibrators[0]
    if fold.method == "sigmoid":
        return chain(positive, _line(calibrator))
    if fold.method == "temperature" and has_margin:
        return chain(positive, Affine.of(np.array([[2 * calibrator.beta_]])))
    return None


def _line(calibrator: Any) -> Affine:
    return Affine.of(np.array([[-calibrator.a_]]), -calibrator.b_)


def _curve(calibrator: Any, method: str) -> Bend:
    if method == "sigmoid":
        return chain(_line(calibrator), sigmoid)
    return Curve(calibrator.X_thresholds_, calibrator.y_thresholds_)


def _voting(estimator: Any, example: Any) -> Wrapper:
    members = [open_member(each, example) for each in estimator.estimators_]
    method = "predict_proba" if hasattr(estimator, "classes_") else "predict"
    read = [member.units_of(method) for member in members]
    weights = estimator._weights_not_none or np.ones(len(members))
    mean = weighted_mean(weights, len(members[0].scales.outputs))
    return Wrapper(members, {read[0]: Reading(read, mean)})


def _stacking(estimator: Any, example: Any) -> Wrapper:
    methods = [method for method in estimator.stack_method_ if method != "drop"]
    members = [open_member(each, example) for each in estimator.estimators_]
    read = [member.units_of(method) for member, method in zip(members, methods, strict=True)]
    # Of a binary model's two outputs, the final estimator sees the second.
    dropped = len(getattr(estimator, "classes_", ())) == 2
    kept = [np.arange(len(member.scales.outputs)) >= dropped for member in members]
    if estimator.passthrough:
        members.append(passing_through(example))
        read.append("value")
        kept.append(np.ones(example.shape[1], np.bool_))
    taken = np.concatenate(kept)
    features = Affine.taking(np.flatnonzero(taken).tolist(), len(taken))
    last = open_member(estimator.final_estimator_, to_floats(estimator.transform(example)))
    bends: dict[Units, Bend] = {u: partial(last.predict, units=u) for u in last.scales.units}
    if isinstance(last.final, LinearEstimator) and not last.transformers:
        weights, intercept, _ = last.final.weights()
        spread = Affine.of(last.scales.spread(len(intercept)))
        bends[last.scales.units[0]] = chain(Affine.of(weights, intercept), spread)
    return Wrapper(members, {u: Reading(read, chain(features, bend)) for u, bend in bends.items()})


def _transformed_target(estimator: Any, example: Any) -> Wrapper:
    member, transformer = open_member(estimator.regressor_, example), estimator.transformer_

    def inverse(values: Floats) -> Floats:
        return to_floats(transformer.inverse_transform(values.copy()))

    bend: Bend = inverse
    is_identity = is_stock(transformer, "sklearn", "FunctionTransformer") and not (
        transformer.inverse_func
    )
    if is_identity or is_stock(transformer, "sklearn", *_SCALERS):
        units = np.eye(len(member.scales.outputs))
        offset = inverse(0 * units)[0]
        bend = Affine.of(inverse(units) - offset, offset)
    return Wrapper([member], {"value": Reading([member.units_of("predict")], bend)})


def _places(members: list[Member]) -> list[Affine]:
    """For each member, the bend that picks its outputs from those of all."""
    ends = np.cumsum([0, *(len(member.scales.outputs) for member in members)])
    return [Affine.taking(slice(*ends[at : at + 2]), ends[-1]) for at in range(len(members))]


_WRAPPERS: dict[str, Callable[[Any, Any], Wrapper]] = {
    "CalibratedClassifierCV": _calibrated,
    "_BaseVoting": _voting,
    "_BaseStacking": _stacking,
    "TransformedTargetRegressor": _transformed_target,
}
