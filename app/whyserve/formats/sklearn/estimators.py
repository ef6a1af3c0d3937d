"""Choose the class that knows most about a scikit-learn estimator."""

from collections.abc import Callable
from typing import Any

from whyserve.formats.sklearn.adaboost import BoostedMedian, BoostedVotes
from whyserve.formats.sklearn.estimator import SklearnEstimator
from whyserve.formats.sklearn.histogram import HistogramTrees
from whyserve.formats.sklearn.isolation import IsolationTrees
from whyserve.formats.sklearn.linear import LinearEstimator
from whyserve.formats.sklearn.perceptron import MlpEstimator
from whyserve.formats.sklearn.trees import AveragedTrees, BaggedTrees, BoostedTrees
from whyserve.formats.sklearn.wrappers import (
    Calibrated,
    SklearnWrapper,
    Stacking,
    TransformedTarget,
    Voting,
)
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.pipeline import is_stock

_CLASSES: dict[str, type[SklearnEstimator]] = {
    "BaseDecisionTree": AveragedTrees,
    "BaseForest": AveragedTrees,
    "BaseGradientBoosting": BoostedTrees,
    "BaseHistGradientBoosting": HistogramTrees,
    "BaseMultilayerPerceptron": MlpEstimator,
    "IsolationForest": IsolationTrees,
    "AdaBoostClassifier": BoostedVotes,
    "AdaBoostRegressor": BoostedMedian,
}
_WRAPPERS: dict[str, type[SklearnWrapper]] = {
    "CalibratedClassifierCV": Calibrated,
    "_BaseVoting": Voting,
    "_BaseStacking": Stacking,
    "TransformedTargetRegressor": TransformedTarget,
}


def estimator_for(estimator: Any, open_final: Callable[[Any], FinalEstimator]) -> SklearnEstimator:
    """The estimator behind our interface. `open_final` does the same for a wrapper's members."""
    for name, wrapper in _WRAPPERS.items():
        if is_stock(estimator, "sklearn", name):
            return wrapper(estimator, open_final)
    for name, final in _CLASSES.items():
        if is_stock(estimator, "sklearn", name):
            return final(estimator)
    if is_stock(estimator, "sklearn", "BaggingClassifier", "BaggingRegressor") and is_stock(
        estimator.estimators_[0], "sklearn", "BaseDecisionTree"
    ):
        return BaggedTrees(estimator)
    return LinearEstimator(estimator) if _is_linear(estimator) else SklearnEstimator(estimator)


def _is_linear(estimator: Any) -> bool:
    if not is_stock(estimator, "sklearn") or not hasattr(estimator, "coef_"):
        return False
    # With more than two classes, an SVC's coefficients are for pairs, which then vote.
    return not is_stock(estimator, "sklearn", "BaseSVC") or len(estimator.classes_) == 2
