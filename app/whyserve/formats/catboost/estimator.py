"""A CatBoost model as a final estimator."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput, Unsupported, require
from whyserve.core.heavy import pd
from whyserve.formats.catboost.trees import parse_forest, read_document
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.formats.tabular.labels import columns_of
from whyserve.model.labels import class_name

_MULTI_LABEL = ("MultiLogloss", "MultiCrossEntropy")
# How CatBoostRegressor turns the raw scores of these losses into predictions.
_RESPONSES = {
    "Poisson": "Exponent",
    "Tweedie": "Exponent",
    "RMSEWithUncertainty": "RMSEWithUncertainty",
}


def read_catboost(path: Path) -> Any:
    return require("catboost", "catboost").CatBoost().load_model(str(path))


class CatBoostEstimator(FinalEstimator):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model = model
        self._text_columns = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
        self.width = len(model.feature_names_)
        parameters = json.loads(dict(model.get_metadata()).get("params", "{}"))
        loss = self._loss = parameters.get("loss_function", {}).get("type")
        classes = [class_name(label) for label in model.classes_]
        if loss in _MULTI_LABEL:
            self.task = "multilabel"
        elif classes or loss in ("Logloss", "CrossEntropy"):
            self.task, self.classes = "classification", classes or None
        self.gives_probabilities = self.task is not None
        self._response = (
            "Probability" if self.gives_probabilities else _RESPONSES.get(loss, "RawFormulaVal")
        )

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        table = self._with_texts(inputs) if self._text_columns else self.coded(inputs)
        return self._predict(table, raw)

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return self._predict(encoded, raw)

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return not self._text_columns

    def forest(self) -> NodeArrays:
        if self._text_columns:
            raise Unsupported("CatBoost's splits on texts and embeddings are not parsed")
        return parse_forest(read_document(self._model))

    def _predict(self, table: Any, raw: bool) -> Floats:
        kind = "RawFormulaVal" if raw else self._response
        return to_floats(self._model.predict(table, prediction_type=kind, thread_count=1))

    def _with_texts(self, inputs: Any) -> Any:
        """CatBoost knows a category by its text, and refuses the code 3 once it has become 3.0."""
        columns = [
            _texts(column) if at in self._text_columns else numbers_of(column)
            for at, column in enumerate(columns_of(inputs))
        ]
        return pd.DataFrame(dict(zip(self._model.feature_names_, columns, strict=True)))


def numbers_of(column: pd.Series[Any]) -> Floats:
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def _texts(column: pd.Series[Any]) -> pd.Series[Any]:
    positions, names = texts_of(column)
    return pd.Series(np.array(names, dtype=object)[positions], dtype=object)


def texts_of(column: pd.Series[Any]) -> tuple[Ints, list[str]]:
    """Each cell's place among the column's distinct texts, and those texts."""
    positions, distinct = column.factorize()
    if (positions < 0).any():
        raise InvalidInput(
            f"CatBoost takes no missing value in the category column {column.name!r}. "
            "Send the text that stood for one in training.",
            code="model_refused_input",
        )
    # To CatBoost, True is the category "1".
    values = [int(v) if isinstance(v, bool | np.bool_) else v for v in distinct.tolist()]
    return positions, [class_name(value) for value in values]
