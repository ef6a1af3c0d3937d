"""A model's last step: the estimator or booster that turns prepared columns into scores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import Unsupported
from whyserve.core.heavy import pd
from whyserve.formats.tabular.forest import NodeArrays
from whyserve.model.spec import Task
from whyserve.structure.encoding import Combinations
from whyserve.structure.linear import Linear
from whyserve.structure.links import Link

Labels = dict[int, list[Any]]


class FinalEstimator(ABC):
    """One library's estimator or booster, behind one interface.

    `inputs` is what the steps before give: a frame, an array or a sparse matrix.

    Scores have the library's own shape, so a binary classifier may give one column. Raw scores
    are on the scale where the model adds up; responses are probabilities or values.
    """

    task: Task | None = None  # None where the model doesn't say
    classes: list[Any] | None = None
    width: int | None = None
    has_raw = True
    has_response = True
    gives_probabilities = False  # also true of multi-label models, which have no `classes`
    output_names: list[str] | None = None
    has_offset = False  # whether it shows that it was fitted with one

    def __init__(self) -> None:
        self.labels: Labels = {}  # by input column, the categories that it codes itself

    def fit_to(self, inputs: Any) -> None:  # noqa: B027
        """Learn the form of the inputs from an example, before any scores are asked for."""

    @abstractmethod
    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        """The library's own predictions, shape (rows, scores)."""

    @abstractmethod
    def coded(self, inputs: Any) -> Floats:
        """The inputs as numbers, column for column, with `labels` replaced by their codes."""

    def is_category(self, column: int) -> bool:
        """Whether `coded` replaces this input's values."""
        return column in self.labels

    def combinations(self) -> Combinations | None:
        """Columns that it makes from its inputs. In an encoded row they follow those."""
        return None

    def with_missing(self, coded: Floats) -> Floats:
        """Coded inputs with the library's idea of a missing value spelled out."""
        return coded

    def missing_operations(self) -> list[tuple[Any, ...]]:
        """`with_missing` as the operations of a `Recipe`."""
        return []

    @abstractmethod
    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        """`scores` for the result of `with_missing`, with as little overhead as possible."""

    def can_be_encoded(self, steps: list[Any]) -> bool:
        """Whether `scores_encoded` can stand in for `scores` after these steps."""
        return True

    def forest(self) -> NodeArrays | None:
        """Its trees, if it has any. They add up to its raw scores, or else to its responses."""
        return None

    def forest_link(self) -> Link | None:
        """The link from the sums of `forest` to those scores, where they are not the same."""
        return None

    def weights(self) -> Linear | None:
        """Its weights, if it is linear, on the scale of `forest`."""
        return None

    def replaced_margin(self) -> float:
        """The start of its raw scores, where its library puts an offset in place of that."""
        return 0.0

    def inverse_link(self) -> Link | None:
        """The function from its raw scores to its responses, where its library gives that."""
        return None

    def perceptron(self) -> Any:
        """The final estimator as a scikit-learn MLP."""
        raise Unsupported("the model is not a neural network")


def is_sparse(table: Any) -> bool:
    return hasattr(table, "toarray")


def is_float32(table: Any) -> bool:
    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else [getattr(table, "dtype", None)]
    return all(dtype == np.float32 for dtype in dtypes)


def to_floats(table: Any) -> Floats:
    """A frame, an array or a sparse matrix as a dense float matrix."""
    if isinstance(table, pd.DataFrame):
        return table.to_numpy(dtype=np.float64, na_value=np.nan)
    dense = np.asarray(table.toarray() if is_sparse(table) else table, dtype=np.float64)
    return dense.reshape(len(dense), -1)
