"""Fitted statsmodels results, with or without a formula."""

from __future__ import annotations

import copy
import re
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.formats.base import FormatState, comes_from
from whyserve.formats.pickling import dump_object, load_object
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.format import TabularFormat
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.model.spec import Spec
from whyserve.structure.linear import Linear

_FILE = "results.pkl"
_TOLERANCE = 1e-9


class StatsmodelsFormat(TabularFormat):
    name = "statsmodels"
    estimator_codes_labels = False

    def claims_estimator(self, last: Any) -> bool:
        return comes_from(last, "statsmodels")

    def estimator_columns(self, last: Any) -> list[str] | None:
        data = _model_of(last).data
        if formula := getattr(last.model, "formula", None):
            return [*map(str, _named_in(str(formula).partition("~")[2], data.frame))] or None
        if isinstance(data.orig_exog, pd.DataFrame):
            return [*map(str, data.orig_exog.columns)]
        names = data.xnames or []  # all that `remove_data` leaves
        return None if all(re.fullmatch(r"const|x\d+", name) for name in names) else list(names)

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        frame = getattr(_model_of(last).data, "frame", None)
        if isinstance(frame, pd.DataFrame) and self.estimator_columns(last):
            # The results hold the whole training frame, with columns that the formula never names.
            needed = frame[_named_in(str(last.model.formula), frame)]
            last = copy.deepcopy(last, memo={id(frame): needed})
        dump_object(last, folder / _FILE)
        return {}

    def own_scores(self, last: Any, inputs: Any, spec: Spec) -> tuple[Any, bool]:
        return last.predict(inputs), False

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        return StatsmodelsEstimator(load_object(folder / _FILE))


def _named_in(formula: str, frame: Any) -> list[Any]:
    names = getattr(frame, "columns", ())
    return [name for name in names if re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", formula)]


def _model_of(results: Any) -> Any:
    if not hasattr(results, "params") or not hasattr(results, "model"):
        raise InvalidInput(
            f"The {type(results).__name__} is not fitted. Register what its fit returns.",
            code="unsupported_model",
        )
    return results.model


class StatsmodelsEstimator(FinalEstimator):
    def __init__(self, results: Any) -> None:
        super().__init__()
        self._results, model = results, results.model
        self._has_formula = hasattr(model, "formula")
        self._is_linear = is_stock(model, "statsmodels", "RegressionModel", "RLM")
        if is_stock(model, "statsmodels", "MultinomialModel"):
            self.classes = [name.rpartition("[")[2].rstrip("]") for name in _class_names(model)]
        elif is_stock(model, "statsmodels", "OrderedModel"):
            self.classes = list(model.labels)
        self.gives_probabilities = (
            self.classes is not None
            or is_stock(model, "statsmodels", "BinaryModel")
            or type(getattr(model, "family", None)).__name__ == "Binomial"
        )
        self.task = "classification" if self.gives_probabilities else "regression"
        self.has_raw = self.classes is None and is_stock(
            model, "statsmodels", "BinaryModel", "GLM", "Poisson", "NegativeBinomial"
        )

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        table = inputs if self._has_formula else self.coded(inputs)
        which = {"which": "linear"} if raw and self.has_raw else {}
        return to_floats(self._results.predict(table, **which))

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return not self._has_formula

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return self.scores(encoded, raw=raw)

    def weights(self) -> Linear | None:
        if not (self._is_linear or self.has_raw):
            return None
        count = len(self._results.model.data.xnames) - getattr(self._results.model, "k_extra", 0)
        return Linear(np.asarray(self._results.params)[:count, None], np.zeros(1), _TOLERANCE)


def _class_names(model: Any) -> list[str]:
    return [str(name) for _, name in sorted(model._ynames_map.items())]
