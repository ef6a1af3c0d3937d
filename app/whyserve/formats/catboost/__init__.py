"""CatBoost models, stored in CatBoost's own format."""

from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.formats.base import FormatState
from whyserve.formats.catboost.categorical import CategoricalCatBoostEstimator
from whyserve.formats.catboost.estimator import CatBoostEstimator, read_catboost
from whyserve.formats.tabular.estimator import FinalEstimator
from whyserve.formats.tabular.format import TabularFormat
from whyserve.formats.tabular.pipeline import is_stock
from whyserve.model.spec import Spec

__all__ = ["CatBoostFormat", "read_catboost"]

_FILE = "model.cbm"


class CatBoostFormat(TabularFormat):
    name = "catboost"
    takes_offset = True

    def claims_estimator(self, last: Any) -> bool:
        return is_stock(last, "catboost", "CatBoost")

    def estimator_columns(self, last: Any) -> list[str] | None:
        names = last.feature_names_ or []
        return None if all(name in ("", str(at)) for at, name in enumerate(names)) else names

    def estimator_width(self, last: Any) -> int | None:
        return len(last.feature_names_ or ())

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        if not last.is_fitted():
            raise InvalidInput(
                f"The {type(last).__name__} is not fitted. Call fit first.",
                code="unsupported_model",
            )
        last.save_model(str(folder / _FILE))
        return {}

    def own_scores(
        self, last: Any, inputs: Any, spec: Spec, offsets: Floats | None = None
    ) -> tuple[Any, bool]:
        if offsets is not None:
            from catboost import Pool

            kinds = {"cat_features": last.get_cat_feature_indices()}
            kinds["text_features"] = last.get_text_feature_indices() or None
            inputs = Pool(inputs, baseline=offsets, thread_count=1, **kinds)
        if is_stock(last, "catboost", "CatBoostRanker"):  # it gives nothing but raw scores
            return last.predict(inputs, thread_count=1), True
        return last.predict(inputs, prediction_type="RawFormulaVal", thread_count=1), True

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        model = read_catboost(folder / _FILE)
        has_others = model.get_text_feature_indices() or model.get_embedding_feature_indices()
        if model.get_cat_feature_indices() and not has_others:
            return CategoricalCatBoostEstimator(model)
        return CatBoostEstimator(model)
