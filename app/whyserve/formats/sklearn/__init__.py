"""scikit-learn estimators and Pipelines, and any other object that predicts as they do."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.formats.base import FormatState, comes_from
from whyserve.formats.pickling import dump_object
from whyserve.formats.sklearn.files import read_skops, read_trusted_skops
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.format import TabularFormat, fitted_names, load_on_one_thread
from whyserve.model.spec import Spec

__all__ = ["SklearnFormat", "read_skops", "read_trusted_skops"]

_FILE = "estimator.pkl"


class SklearnFormat(TabularFormat):
    name = "sklearn"
    estimator_codes_labels = False

    def __init__(self, libraries: Sequence[TabularFormat]) -> None:
        """`libraries` are the other formats that the members of a vote or a stack may be of."""
        self._libraries = libraries

    def claims_estimator(self, last: Any) -> bool:
        return not isinstance(last, type) and (comes_from(last, "sklearn") or _predicts(last))

    def estimator_columns(self, last: Any) -> list[str] | None:
        return fitted_names(last)

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        if reason := _unsupported_reason(last):
            raise InvalidInput(f"The {type(last).__name__} {reason}", code="unsupported_model")
        if spec.missing is not None:
            raise InvalidInput.at(["missing"], "this is for XGBoost models only; leave it out")
        dump_object(last, folder / _FILE)
        return {}

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        return self._open_final(load_on_one_thread(folder / _FILE), ())

    def _open_final(self, last: Any, libraries: Sequence[TabularFormat]) -> FinalEstimator:
        from whyserve.formats.sklearn.estimators import estimator_for

        for library in libraries:
            if library.claims_estimator(last):  # a booster is read from its library's own file
                with TemporaryDirectory() as name:
                    settings = library.save_estimator(last, Path(name), Spec())
                    return library.load_estimator(Path(name), settings)
        return estimator_for(last, lambda member: self._open_final(member, self._libraries))


def _predicts(estimator: Any) -> bool:
    return hasattr(estimator, "predict") or _gives_scores(estimator)


def _gives_scores(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def _unsupported_reason(estimator: Any) -> str | None:
    from sklearn.base import BaseEstimator, ClassifierMixin, ClusterMixin
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if hasattr(estimator, "cv_results_") and not _predicts(estimator):
        return "kept no model. Search again with refit=True."
    if not _predicts(estimator):
        return "predicts nothing. Register a model, or a Pipeline that ends in one."
    if isinstance(estimator, BaseEstimator) and type(estimator).__module__.startswith("sklearn."):
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            return "is not fitted. Call fit first."
    gives_labels = isinstance(estimator, ClassifierMixin | ClusterMixin)
    if (gives_labels or hasattr(estimator, "classes_")) and not _gives_scores(estimator):
        return (
            "gives only labels, and an explanation needs scores. "
            "Use a model with predict_proba or decision_function."
        )
    return None
