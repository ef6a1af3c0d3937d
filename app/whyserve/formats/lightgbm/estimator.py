"""A LightGBM Booster as a final estimator."""

from __future__ import annotations

from itertools import combinations, islice
from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, require
from whyserve.core.heavy import pd
from whyserve.formats.lightgbm.dense import dense_predictor
from whyserve.formats.lightgbm.text import Document
from whyserve.formats.lightgbm.trees import parse_forest
from whyserve.formats.tabular.estimator import FinalEstimator, Labels, is_sparse, to_floats
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.formats.tabular.labels import code_labels, columns_of, holds_texts
from whyserve.model.labels import class_name
from whyserve.model.spec import Task

_CLASSIFYING = ("binary", "multiclass", "multiclassova")
_MAX_PAIRINGS = 1000


class LightGBMEstimator(FinalEstimator):
    def __init__(self, path: Path, task: Task | None, classes: list[str] | None) -> None:
        super().__init__()
        text = path.read_bytes().decode()
        self._booster = require("lightgbm", "lightgbm").Booster(model_str=text)
        self._document = Document.parse(text)
        self._divisor = self._document.divisor
        self._predict_dense = dense_predictor(self._booster, self._document.score_count)
        objective = self._document.objective
        self.width = self._booster.num_feature()
        self.task = task or ("classification" if objective in _CLASSIFYING else None)
        self.classes, self.has_offset = classes, self._document.has_init_score
        self.gives_probabilities = objective in (*_CLASSIFYING, "cross_entropy")

    def fit_to(self, inputs: Any) -> None:
        if not is_sparse(inputs):
            tables = self._booster.pandas_categorical or []
            self.labels = _pair_tables(tables, columns_of(inputs), self._document.categorical)

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        table = inputs if is_sparse(inputs) else self.coded(inputs)
        scores = to_floats(self._booster.predict(table, raw_score=raw, num_threads=1))
        return scores / self._divisor if raw else scores

    def coded(self, inputs: Any) -> Floats:
        return code_labels(inputs, self.labels, refuse_unknown=False)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        scores = self._predict_dense(encoded, raw)
        return scores / self._divisor if raw else scores

    def forest(self) -> NodeArrays:
        return parse_forest(self._document)


def _pair_tables(
    tables: list[list[Any]], columns: list[pd.Series[Any]], categorical: set[int]
) -> Labels:
    """LightGBM keeps a table for each column that had the category type, but not which ones.

    A CSV file loses that type, so find the one pairing, in column order, that fits the labels.
    """
    typed = {at for at, column in enumerate(columns) if column.dtype == "category"}
    texts = {at for at, column in enumerate(columns) if holds_texts(column)}
    if len(typed | texts) == len(tables):
        return dict(zip(sorted(typed | texts), tables, strict=True))
    names = [set(map(class_name, table)) for table in tables]
    values = [set(map(class_name, column.dropna().tolist())) for column in columns]
    pools = (categorical | typed, range(len(columns))) if len(texts) <= len(tables) else ()
    for pool in pools:
        others = [at for at in sorted(set(pool) - texts) if any(_fit(values[at], n) for n in names)]
        choices = islice(combinations(others, len(tables) - len(texts)), _MAX_PAIRINGS)
        fitting = [
            pairing
            for pairing in (sorted([*texts, *chosen]) for chosen in choices)
            if all(_fit(values[at], known) for at, known in zip(pairing, names, strict=True))
        ]
        if len(fitting) == 1:
            return dict(zip(fitting[0], tables, strict=True))
    raise InvalidInput.at(
        ["data"],
        f"the model was trained on {len(tables)} columns of the category type, and they can't be "
        f"told from this data, which has {len(typed | texts)} of categories or text. Give the "
        "columns the types that they had in training (Parquet keeps them, CSV doesn't)",
    )


def _fit(values: set[str], known: set[str]) -> bool:
    return 2 * len(values & known) >= len(values)
