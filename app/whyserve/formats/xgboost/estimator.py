"""An XGBoost Booster as a final estimator."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats
from whyserve.formats.tabular.arithmetic import OPERATIONS
from whyserve.formats.tabular.estimator import FinalEstimator, is_sparse, to_floats
from whyserve.formats.tabular.forest import FLOAT32_TOLERANCE, NodeArrays
from whyserve.formats.tabular.labels import code_labels
from whyserve.formats.xgboost.dense import dense_predictor
from whyserve.formats.xgboost.labels import label_tables
from whyserve.formats.xgboost.trees import base_margin, document_of, model_part, parse_forest
from whyserve.model.spec import Task
from whyserve.structure.linear import Linear


class XGBoostEstimator(FinalEstimator):
    def __init__(
        self,
        path: Path,
        missing: float | None,
        rounds: int,  # 0 for all
        task: Task | None,
        classes: list[str] | None,
    ) -> None:
        import xgboost

        super().__init__()
        self._booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(path.read_bytes()))
        learner = orjson.loads(self._booster.save_config())["learner"]
        self._objective = learner["objective"]["name"]
        self._is_linear = learner["gradient_booster"]["name"] == "gblinear"
        self._missing, self._rounds, self._sparse = missing, rounds, False
        self._predict_dense = dense_predictor(self._booster, rounds)
        classifies = self._objective.startswith(("binary:", "multi:"))
        self.width = self._booster.num_features()
        self.has_response = self._objective != "binary:hinge"
        self.gives_probabilities = classifies or (
            task == "classification" and self._objective == "reg:logistic"
        )
        self.task = task or ("classification" if classifies else None)
        self.classes = classes
        if int(learner["learner_model_param"]["num_target"]) > 1:
            self.task = "multilabel" if self.gives_probabilities else "regression"
            self.classes = None

    def fit_to(self, inputs: Any) -> None:
        self._sparse = is_sparse(inputs)
        if not self._sparse:
            kinds = self._booster.feature_types or []
            self.labels = label_tables(document_of(self._booster) if "c" in kinds else None, inputs)

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        table = _csr(inputs) if self._sparse else _to_float32(self.coded(inputs))
        return self._linked(self._predict, table, raw)

    def coded(self, inputs: Any) -> Floats:
        return code_labels(inputs, self.labels, refuse_unknown=True)

    def missing_operations(self) -> list[tuple[Any, ...]]:
        fill, markers = OPERATIONS["fill"], [0.0] * self._sparse + [self._missing]
        operations = [(fill, np.nan, marker) for marker in markers if marker is not None]
        return [*operations, *[(fill, 0.0)] * self._is_linear]

    def with_missing(self, coded: Floats) -> Floats:
        if self._sparse:  # what a sparse matrix leaves out is missing, not zero
            coded = np.where(coded == 0, np.nan, coded)
        if self._missing is not None:
            coded = np.where(_to_float32(coded) == np.float32(self._missing), np.nan, coded)
        return np.where(np.isnan(coded), 0.0, coded) if self._is_linear else coded

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        predict = self._predict if self._is_linear else self._predict_dense
        return self._linked(predict, _to_float32(encoded), raw)

    def _linked(self, predict: Callable[[Any, bool], Floats], table: Any, raw: bool) -> Floats:
        if not raw and self._objective in ("multi:softmax", "binary:logitraw"):
            return _probabilities(predict(table, True))
        return predict(table, raw)

    def _predict(self, table: Any, raw: bool) -> Floats:
        missing = np.nan if self._missing is None else self._missing
        if self._is_linear:
            from xgboost import DMatrix

            matrix = DMatrix(table, missing=missing, nthread=1)
            return to_floats(
                self._booster.predict(matrix, output_margin=raw, validate_features=False)
            )
        scores = self._booster.inplace_predict(
            table,
            iteration_range=(0, self._rounds),
            predict_type="margin" if raw else "value",
            missing=missing,
            validate_features=False,
        )
        return to_floats(scores)

    def replaced_margin(self) -> float:
        return float(base_margin(document_of(self._booster))[0])

    def forest(self) -> NodeArrays | None:
        if self._is_linear:
            return None
        return parse_forest(document_of(self._booster), self._rounds)

    def weights(self) -> Linear | None:
        if not self._is_linear:
            return None
        document = document_of(self._booster)
        base = base_margin(document)
        stored = np.reshape(model_part(document)["weights"], (-1, len(base)))
        # The linear booster adds the first class's base score to every class.
        return Linear(stored[:-1], stored[-1] + base[0], FLOAT32_TOLERANCE)


def _csr(inputs: Any) -> Any:
    """XGBoost predicts in place from a matrix, and not from a sparse array."""
    from scipy.sparse import csr_matrix

    return csr_matrix(inputs)


def _to_float32(values: Floats) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, order="C")


def _probabilities(margins: Floats) -> Floats:
    from scipy.special import expit, softmax

    return expit(margins) if margins.shape[1] == 1 else softmax(margins, axis=1)
