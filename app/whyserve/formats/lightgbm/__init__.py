"""LightGBM estimators and Boosters, stored in LightGBM's own format."""

from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.formats.base import FormatState
from whyserve.formats.lightgbm.estimator import LightGBMEstimator
from whyserve.formats.lightgbm.files import read_lightgbm
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.format import TabularFormat
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.model.labels import class_name
from whyserve.model.spec import Spec

__all__ = ["LightGBMFormat", "read_lightgbm"]

_FILE = "model.txt"


class LightGBMFormat(TabularFormat):
    name = "lightgbm"
    takes_offset = True

    def claims_estimator(self, last: Any) -> bool:
        return is_stock(last, "lightgbm", "Booster", "LGBMModel")

    def estimator_columns(self, last: Any) -> list[str] | None:
        names = _booster(last).feature_name()
        made_up = all(name in (f"Column_{at}", str(at)) for at, name in enumerate(names))
        return None if made_up else names

    def estimator_width(self, last: Any) -> int | None:
        return int(_booster(last).num_feature())

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        if spec.missing is not None:
            raise InvalidInput.at(["missing"], "this is for XGBoost models only; leave it out")
        booster = _booster(last)
        # Like `predict`, this stops at the best round of early stopping.
        (folder / _FILE).write_bytes(booster.model_to_string().encode())
        if is_stock(last, "lightgbm", "LGBMClassifier"):
            return {"task": "classification", "classes": [*map(class_name, last.classes_)]}
        return {"task": None if last is booster else "regression", "classes": None}

    def own_scores(
        self, last: Any, inputs: Any, spec: Spec, offsets: Floats | None = None
    ) -> tuple[Any, bool] | None:
        if offsets is not None:  # LightGBM leaves it to its caller to add an init_score
            return last.predict(inputs, raw_score=True) + offsets, True
        is_classifier = is_stock(last, "lightgbm", "LGBMClassifier")
        scores = last.predict_proba(inputs) if is_classifier else last.predict(inputs)
        binary = is_classifier and scores.ndim == 2 and last.n_classes_ == 2
        return scores[:, 1] if binary else scores, False

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        return LightGBMEstimator(folder / _FILE, **settings)


def _booster(model: Any) -> Any:
    if not is_stock(model, "lightgbm", "LGBMModel"):
        return model
    if not hasattr(model, "booster_"):
        raise InvalidInput(
            f"The {type(model).__name__} is not fitted. Call fit first.", code="unsupported_model"
        )
    return model.booster_
