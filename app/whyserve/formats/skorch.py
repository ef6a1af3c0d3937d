"""skorch nets, alone or at the end of a Pipeline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.formats.base import FormatState, comes_from
from whyserve.formats.meaning import is_distribution
from whyserve.formats.pickling import dump_object, load_object
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.format import TabularFormat
from whyserve.model.spec import Spec

_FILE = "net.pkl"
_OF_EACH_LABEL, _OF_ONE_CLASS = ("BCELoss", "BCEWithLogitsLoss"), ("CrossEntropyLoss", "NLLLoss")


class SkorchFormat(TabularFormat):
    name = "skorch"
    estimator_codes_labels = False

    def claims_estimator(self, last: Any) -> bool:
        return comes_from(last, "skorch") and hasattr(last, "initialized_")

    def estimator_columns(self, last: Any) -> list[str] | None:
        return None

    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState:
        if not last.initialized_:
            raise InvalidInput(
                f"The {type(last).__name__} is not fitted. Call fit first.",
                code="unsupported_model",
            )
        # A net's own pickle names the module's class, which a worker can't import.
        state = {name: value for name, value in vars(last).items() if name != "optimizer_"}
        dump_object((type(last), state), folder / _FILE)
        return {"by_label": _loss_of(last) in _OF_EACH_LABEL}

    def own_scores(
        self, last: Any, inputs: Any, spec: Spec, offsets: Floats | None = None
    ) -> tuple[Any, bool]:
        return _scores(last, inputs, by_label=_loss_of(last) in _OF_EACH_LABEL), False

    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator:
        cls, state = load_object(folder / _FILE)
        net = cls.__new__(cls)
        vars(net).update(state)
        return SkorchEstimator(net, by_label=settings.get("by_label", False))


class SkorchEstimator(FinalEstimator):
    """Every net has `predict_proba`, which is its module's output and need be no probability."""

    def __init__(self, net: Any, *, by_label: bool) -> None:
        from sklearn.base import ClassifierMixin, RegressorMixin

        super().__init__()
        self._net, self._by_label = net, by_label
        weight = next(net.module_.parameters(), None)
        self._dtype = "float32" if weight is None else str(weight.dtype).removeprefix("torch.")
        if isinstance(net, RegressorMixin):
            self.task = "regression"
        elif isinstance(net, ClassifierMixin) or _loss_of(net) in _OF_ONE_CLASS:
            self.task, self.classes = "classification", [*getattr(net, "classes_", ())] or None

    def fit_to(self, inputs: Any) -> None:
        if self.task != "regression" and is_distribution(self.scores(inputs, raw=False)):
            self.task, self.gives_probabilities, self.has_raw = "classification", True, False
        if self._by_label and _by_label(self._net.predict_proba(self._typed(inputs))):
            self.task, self.classes = "multilabel", None
            self.gives_probabilities, self.has_raw = True, False

    def scores(self, inputs: Any, *, raw: bool) -> Floats:
        return _scores(self._net, self._typed(inputs), by_label=self._by_label)

    def _typed(self, inputs: Any) -> Any:
        if isinstance(inputs, np.ndarray) and inputs.dtype.kind == "f":
            return inputs.astype(self._dtype)
        # torch wants arrays that it may write to.
        return inputs.copy() if isinstance(inputs, pd.DataFrame) else inputs

    def can_be_encoded(self, steps: list[Any]) -> bool:
        return bool(steps)

    def coded(self, inputs: Any) -> Floats:
        return to_floats(inputs)

    def scores_encoded(self, encoded: Floats, *, raw: bool) -> Floats:
        return self.scores(encoded, raw=raw)


def _loss_of(net: Any) -> str:
    return type(getattr(net, "criterion_", None)).__name__


def _by_label(answer: Any) -> bool:
    """Under a binary loss, skorch gives several labels as (rows, absent or present, labels)."""
    return bool(answer.ndim == 3 and answer.shape[1] == 2 and answer.shape[2] > 1)


def _scores(net: Any, inputs: Any, *, by_label: bool) -> Floats:
    answer = net.predict_proba(inputs)
    return to_floats(answer[:, 1] if by_label and _by_label(answer) else answer)
