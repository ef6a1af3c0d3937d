"""How each of scikit-learn's wrappers makes its outputs from those of its members."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.cached import cached_property
from whyserve.core.errors import Unsupported
from whyserve.core.units import Units
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.sklearn.linear import LinearEstimator
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.members import Combination, Member, Passthrough, Wrapper
from whyserve.formats.tabular.pipeline import is_stock, unwrap
from whyserve.structure.links import (
    BOTH_MARGINS,
    BOTH_PROBABILITIES,
    Affine,
    Curve,
    Link,
    chain,
    shares,
    side_by_side,
    sigmoid,
    softmax,
    weighted_mean,
)

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
_LOG_OF_ZERO = 1e-12  # what temperature scaling adds to a probability before its logarithm


Parts = tuple[list[Member], dict[Units, Combination]]


class SklearnWrapper(SklearnEstimator, Wrapper):
    def __init__(self, estimator: Any, open_final: Callable[[Any], FinalEstimator]) -> None:
        """`open_final` opens a member's last step, which may be of another library."""
        super().__init__(estimator)
        self._open_final = open_final

    def _member(self, model: Any, example: Any) -> Member:
        *transformers, last = unwrap(model)
        return Member.of(transformers, self._open_final(last), example)


class Calibrated(SklearnWrapper):
    def fit_to(self, inputs: Any) -> None:
        super().fit_to(inputs)
        self._example, self._folds = inputs, self.estimator.calibrated_classifiers_
        counts = {len(getattr(fold.estimator, "classes_", ())) for fold in self._folds}
        self.has_uncalibrated = counts == {len(self.estimator.classes_)}

    @cached_property
    def _members(self) -> list[Member]:
        return [self._member(fold.estimator, self._example) for fold in self._folds]

    def uncalibrated(self, inputs: Any, *, encoded: bool) -> Floats:
        table = self.restored(inputs) if encoded else inputs
        return np.mean([each.predict(table, each.scales.units[0]) for each in self._members], 0)

    def take_apart(self, example: Any) -> Parts:
        folds, members, classes = self._folds, self._members, len(self.estimator.classes_)
        if any(len(member.scales.outputs) != classes for member in members):
            raise Unsupported("one of its folds saw only some of the classes")
        has_margin = hasattr(folds[0].estimator, "decision_function")
        read = [m.units_of("decision_function" if has_margin else "predict_proba") for m in members]
        links = [_calibration(fold, classes, has_margin) for fold in folds]
        mean, places = weighted_mean(np.ones(len(folds)), classes), _places(members)
        each = side_by_side([chain(*pair) for pair in zip(places, links, strict=True)])
        combinations: dict[Units, Combination] = {
            "probability": Combination(read, chain(each, mean)),
            "uncalibrated": Combination([member.scales.units[0] for member in members], mean),
        }
        if (len(folds), classes) == (1, 2) and (line := _logit_line(folds[0], has_margin)):
            combinations["log_odds"] = Combination(read, chain(line, BOTH_MARGINS))
        return members, combinations


def _calibration(fold: Any, classes: int, has_margin: bool) -> Link:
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


def _logit_line(fold: Any, has_margin: bool) -> Link | None:
    """A binary fold's log-odds, where they are affine in its model's scores."""
    positive, calibrator = Affine.taking([1], 2), fold.calibrators[0]
    if fold.method == "sigmoid":
        return chain(positive, _line(calibrator))
    if fold.method == "temperature" and has_margin:
        return chain(positive, Affine.of(np.array([[2 * calibrator.beta_]])))
    return None


def _line(calibrator: Any) -> Affine:
    return Affine.of(np.array([[-calibrator.a_]]), -calibrator.b_)


def _curve(calibrator: Any, method: str) -> Link:
    if method == "sigmoid":
        return chain(_line(calibrator), sigmoid)
    return Curve(calibrator.X_thresholds_, calibrator.y_thresholds_)


class Voting(SklearnWrapper):
    def take_apart(self, example: Any) -> Parts:
        members = [self._member(each, example) for each in self.estimator.estimators_]
        method = "predict_proba" if hasattr(self.estimator, "classes_") else "predict"
        read = [member.units_of(method) for member in members]
        weights = self.estimator._weights_not_none or np.ones(len(members))
        mean = weighted_mean(weights, len(members[0].scales.outputs))
        return members, {read[0]: Combination(read, mean)}


class Stacking(SklearnWrapper):
    def take_apart(self, example: Any) -> Parts:
        stack = self.estimator
        methods = [method for method in stack.stack_method_ if method != "drop"]
        members = [self._member(each, example) for each in stack.estimators_]
        read = [member.units_of(method) for member, method in zip(members, methods, strict=True)]
        # Of a binary model's two outputs, the last estimator sees the second.
        dropped = len(getattr(stack, "classes_", ())) == 2
        kept = [np.arange(len(member.scales.outputs)) >= dropped for member in members]
        if stack.passthrough:
            members.append(Member.of([], Passthrough(), example))
            read.append("value")
            kept.append(np.ones(example.shape[1], np.bool_))
        taken = np.concatenate(kept)
        features = Affine.taking(np.flatnonzero(taken).tolist(), len(taken))
        last = self._member(stack.final_estimator_, to_floats(stack.transform(example)))
        links: dict[Units, Link] = {u: partial(last.predict, units=u) for u in last.scales.units}
        if isinstance(last.final, LinearEstimator) and not last.transformers:
            linear = last.final.weights()
            spread = Affine.of(last.scales.spread(len(linear.intercept)))
            links[last.scales.units[0]] = chain(Affine.of(linear.weights, linear.intercept), spread)
        return members, {u: Combination(read, chain(features, link)) for u, link in links.items()}


class TransformedTarget(SklearnWrapper):
    def take_apart(self, example: Any) -> Parts:
        member = self._member(self.estimator.regressor_, example)
        transformer = self.estimator.transformer_

        def inverse(values: Floats) -> Floats:
            return to_floats(transformer.inverse_transform(values.copy()))

        link: Link = inverse
        is_function = is_stock(transformer, "sklearn", "FunctionTransformer")
        is_identity = is_function and not transformer.inverse_func
        if is_identity or is_stock(transformer, "sklearn", *_SCALERS):
            ones = np.eye(len(member.scales.outputs))
            offset = inverse(0 * ones)[0]
            link = Affine.of(inverse(ones) - offset, offset)
        return [member], {"value": Combination([member.units_of("predict")], link)}


def _places(members: list[Member]) -> list[Affine]:
    """For each member, the link that picks its outputs from those of all."""
    ends = np.cumsum([0, *(len(member.scales.outputs) for member in members)])
    return [Affine.taking(slice(*ends[at : at + 2]), ends[-1]) for at in range(len(members))]
