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
from whyserve.structure.links import Link

_FILE = "results.pkl"
_TOLERANCE = 1e-9


class StatsmodelsFormat(TabularFormat):
    name = "statsmodels"
    estimator_codes_labels = False
    takes_offset = True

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

    def estimator_width(self, last: Any) -> int | None:
        return _width_of(_model_of(last))

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        frame = getattr(_model_of(last).data, "frame", None)
        if isinstance(frame, pd.DataFrame) and self.estimator_columns(last):
            # The results hold the whole training frame, with columns that the formula never names.
            needed = frame[_named_in(str(last.model.formula), frame)]
            last = copy.deepcopy(last, memo={id(frame): needed})
        dump_object(last, folder / _FILE)
        return {"with_offset": True} if spec.offset else {}

    def own_scores(
        self, last: Any, inputs: Any, spec: Spec, offsets: Floats | None = None
    ) -> tuple[Any, bool]:
        given = {} if offsets is None else _offset_arguments(last.model, offsets)
        return last.predict(inputs, **given), False

    def check_offset(self, last: Any, terms: Floats, values: Floats) -> None:
        if not (parts := _fitted_offsets(_model_of(last))):
            return
        fitted, is_logged = np.sum(parts, axis=0), not np.array_equal(terms, values)

        def within(some: Floats) -> float:
            return float(np.mean((some > fitted.min() - 1e-6) & (some < fitted.max() + 1e-6)))

        def among(some: Floats, known: Floats) -> float:
            return float(np.isin(some.astype(np.float32), known.astype(np.float32)).mean())

        with np.errstate(all="ignore"):
            otherwise = values if is_logged else np.log(values)
        if (within(terms) < 0.5 and within(otherwise) > 0.9) or (
            among(terms, fitted) < 0.5 and among(otherwise, fitted) > 0.9
        ):
            added = "these values as they are" if is_logged else "the logarithm of these values"
            message = (
                f"the model was fitted with {added}, so set log to {str(not is_logged).lower()}"
            )
            raise InvalidInput.at(["offset", "log"], message)
        if among(terms, fitted) < 0.5 and any(among(terms, part) > 0.9 for part in parts):
            raise InvalidInput.at(
                ["offset"],
                "the model was fitted with both an offset and an exposure. Name one column that "
                "holds the offset plus the logarithm of the exposure",
            )

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        return StatsmodelsEstimator(load_object(folder / _FILE), **settings)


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


def _width_of(model: Any) -> int:
    return len(model.data.xnames) - int(getattr(model, "k_extra", 0))


def _offset_arguments(model: Any, offsets: Floats | float) -> dict[str, Any]:
    """Both are given, since some models' `predict` falls back on those of the training rows."""
    return {"offset": offsets} | (
        {} if getattr(model, "exposure", None) is None else {"exposure": 1}
    )


def _fitted_offsets(model: Any) -> list[Floats]:
    """What was added to the margin in fitting. statsmodels keeps an exposure as its logarithm."""
    parts = (getattr(model, name, None) for name in ("offset", "exposure"))
    return [np.asarray(part, dtype=float) for part in parts if part is not None and np.any(part)]


class StatsmodelsEstimator(FinalEstimator):
    def __init__(self, results: Any, with_offset: bool = False) -> None:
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
        self.has_offset = bool(_fitted_offsets(model))
        self._no_offset = _offset_arguments(model, 0.0) if self.has_offset else {}
        # The other count models' means are proportional to the exposure too.
        self._logs_mean = (
            with_offset and not self.has_raw and is_stock(model, "statsmodels", "CountModel")
        )
        self.has_raw |= self._logs_mean

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        table = inputs if self._has_formula else self.coded(inputs)
        if raw and self._logs_mean:
            return np.log(to_floats(self._results.predict(table, **self._no_offset)))
        which = {"which": "linear"} if raw and self.has_raw else {}
        return to_floats(self._results.predict(table, **which, **self._no_offset))

    def inverse_link(self) -> Link | None:
        model = self._results.model
        if is_stock(model, "statsmodels", "GLM"):
            return model.family.link.inverse
        return model.cdf if is_stock(model, "statsmodels", "BinaryModel") else None

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return not self._has_formula

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return self.scores(encoded, raw=raw)

    def weights(self) -> Linear | None:
        if not (self._is_linear or self.has_raw) or hasattr(self._results.model, "exog_infl"):
            return None
        count = _width_of(self._results.model)
        return Linear(np.asarray(self._results.params)[:count, None], np.zeros(1), _TOLERANCE)


def _class_names(model: Any) -> list[str]:
    return [str(name) for _, name in sorted(model._ynames_map.items())]
