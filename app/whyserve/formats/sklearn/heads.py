"""Choose the head that knows most about an estimator."""

from typing import Any

from whyserve.formats.sklearn.head import EstimatorHead
from whyserve.formats.sklearn.histogram import HistogramHead
from whyserve.formats.sklearn.isolation import IsolationHead
from whyserve.formats.sklearn.linear import LinearHead
from whyserve.formats.sklearn.perceptron import PerceptronHead
from whyserve.formats.sklearn.trees import AveragingHead, BaggingHead, BoostingHead
from whyserve.formats.sklearn.wrapping import CalibratedHead, WrappingHead
from whyserve.formats.tabular.pipeline import is_stock

_HEADS: dict[str, type[EstimatorHead]] = {
    "BaseDecisionTree": AveragingHead,
    "BaseForest": AveragingHead,
    "BaseGradientBoosting": BoostingHead,
    "BaseHistGradientBoosting": HistogramHead,
    "BaseMultilayerPerceptron": PerceptronHead,
    "IsolationForest": IsolationHead,
    "CalibratedClassifierCV": CalibratedHead,
    "_BaseVoting": WrappingHead,
    "_BaseStacking": WrappingHead,
    "TransformedTargetRegressor": WrappingHead,
}


def head_of(estimator: Any) -> EstimatorHead:
    for name, head in _HEADS.items():
        if is_stock(estimator, "sklearn", name):
            return head(estimator)
    if is_stock(estimator, "sklearn", "BaggingClassifier", "BaggingRegressor") and is_stock(
        estimator.estimators_[0], "sklearn", "BaseDecisionTree"
    ):
        return BaggingHead(estimator)
    return LinearHead(estimator) if _is_linear(estimator) else EstimatorHead(estimator)


def _is_linear(estimator: Any) -> bool:
    if not is_stock(estimator, "sklearn") or not hasattr(estimator, "coef_"):
        return False
    # With more than two classes, an SVC's coefficients are for pairs, which then vote.
    return not is_stock(estimator, "sklearn", "BaseSVC") or len(estimator.classes_) == 2
