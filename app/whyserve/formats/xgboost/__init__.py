"""XGBoost estimators and Boosters, stored in XGBoost's own format."""

import math
from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.formats.base import FormatState
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.format import TabularFormat
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.formats.xgboost.estimator import XGBoostEstimator
from whyserve.formats.xgboost.files import read_xgboost
from whyserve.model.labels import class_name
from whyserve.model.spec import Spec

__all__ = ["XGBoostFormat", "read_xgboost"]

_FILE = "model.ubj"


class XGBoostFormat(TabularFormat):
    name = "xgboost"
    takes_offset = True

    def claims_estimator(self, last: Any) -> bool:
        return is_stock(last, "xgboost", "Booster", "XGBModel")

    def estimator_columns(self, last: Any) -> list[str] | None:
        names = _booster(last).feature_names
        # A frame made from an array has its positions as names.
        return list(names) if names and names != [str(at) for at in range(len(names))] else None

    def estimator_width(self, last: Any) -> int | None:
        return int(_booster(last).num_features())

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        booster = _booster(last)
        (folder / _FILE).write_bytes(booster.save_raw("ubj"))
        settings: FormatState = {
            "missing": spec.missing,
            "rounds": 0,
            "task": None,
            "classes": None,
        }
        if last is booster:
            return settings
        if last.missing is not None and not math.isnan(last.missing):
            if spec.missing not in (None, last.missing):
                raise InvalidInput.at(["missing"], f"the model itself says {last.missing}")
            settings["missing"] = float(last.missing)
        # The estimators predict with the best round of early stopping; a Booster uses all.
        if (best := booster.attr("best_iteration")) is not None:
            settings["rounds"] = int(best) + 1
        if is_stock(last, "xgboost", "XGBClassifier"):
            return settings | {
                "task": "classification",
                "classes": [*map(class_name, last.classes_)],
            }
        return settings | {"task": "regression"}

    def own_scores(
        self, last: Any, inputs: Any, spec: Spec, offsets: Floats | None = None
    ) -> tuple[Any, bool] | None:
        if hasattr(last, "get_booster"):
            if spec.missing not in (None, last.missing):
                return None
            return last.predict(inputs, output_margin=True, base_margin=offsets), True
        from xgboost import DMatrix

        matrix = DMatrix(inputs, missing=spec.missing, enable_categorical=True, base_margin=offsets)
        return last.predict(matrix, output_margin=True), True

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        return XGBoostEstimator(folder / _FILE, **settings)


def _booster(model: Any) -> Any:
    try:
        booster = model.get_booster() if hasattr(model, "get_booster") else model
        booster.num_features()
    except ValueError as error:
        raise InvalidInput(
            f"The {type(model).__name__} is not fitted. Train it first.", code="unsupported_model"
        ) from error
    return booster
