"""A CatBoost model with categorical features as a final estimator."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.cached import cached_property
from whyserve.formats.catboost.categories import CategoryColumns
from whyserve.formats.catboost.estimator import CatBoostEstimator, numbers_of, texts_of
from whyserve.formats.catboost.hashing import TextHashes
from whyserve.formats.catboost.trees import Split, parse_forest, read_document, summed_leaves
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.formats.tabular.labels import columns_of
from whyserve.structure.links import sigmoid, softmax
from whyserve.structure.trees import Trees


class CategoricalCatBoostEstimator(CatBoostEstimator):
    """The library takes no encoded rows, so those are scored from the parsed trees.

    That serves only to check them: an answer's prediction comes from the library.
    """

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return True

    def is_category(self, column: int) -> bool:
        return column in self._text_columns

    def coded(self, inputs: Any) -> Floats:
        return np.column_stack(
            [
                self._hashed(column) if self.is_category(at) else numbers_of(column)
                for at, column in enumerate(columns_of(inputs))
            ]
        )

    def combinations(self) -> CategoryColumns:
        return self._parsed[0]

    def forest(self) -> NodeArrays:
        return self._parsed[1]

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        scores = summed_leaves(self._trees, encoded)
        if raw or self._response == "RawFormulaVal":
            return scores
        if not self.gives_probabilities:
            return np.exp(scores)
        return softmax(scores) if self._loss == "MultiClass" else sigmoid(scores)

    def _hashed(self, column: Any) -> Floats:
        positions, texts = texts_of(column)
        return self._hashes.of(texts)[positions]

    @cached_property
    def _hashes(self) -> TextHashes:
        return TextHashes(self._model)

    @cached_property
    def _parsed(self) -> tuple[CategoryColumns, NodeArrays]:
        document = read_document(self._model)
        columns, inputs = CategoryColumns(document), self.width or 0
        splits = (Split(inputs + column, border) for column, border in columns.splits)
        return columns, parse_forest(document, splits)

    @cached_property
    def _trees(self) -> Trees:
        return self.forest().to_trees()
