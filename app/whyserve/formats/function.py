"""A plain function from rows, in the form that the data had, to scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.core.units import Units
from whyserve.formats.base import Format, FormatState
from whyserve.formats.layout import Layout, as_pandas
from whyserve.formats.library_settings import under
from whyserve.formats.meaning import Evidence, stretched
from whyserve.formats.pickling import dump_object
from whyserve.formats.reference import Answers, Reference
from whyserve.formats.scores import ScoreMeaning, Unusable, infer_scale
from whyserve.formats.tabular.estimator import to_floats
from whyserve.formats.tabular.format import fitted_names, load_on_one_thread
from whyserve.model.labels import class_name
from whyserve.model.predictor import Predictor
from whyserve.model.spec import Spec

_FILE = "function.pkl"


class FunctionModel(Predictor):
    def __init__(
        self, function: Callable[[Any], Any], schema: Schema, layout: Layout, scale: ScoreMeaning
    ) -> None:
        super().__init__(schema, scale.task, scale.outputs, scale.units, scale.classes)
        self._function, self._layout, self._scale = function, layout, scale

    def predict(self, batch: Batch, units: Units) -> Floats:
        schema = self.schema.with_texts(batch.texts)
        scores = scores_in(_call(self._function, self._layout, schema, batch.values), len(batch))
        return self._scale.convert(scores, units)


class FunctionFormat(Format):
    name = "function"

    def claims(self, model: Any) -> bool:
        return callable(model) and not isinstance(model, type)

    def column_names(self, model: Any) -> list[str] | None:
        return fitted_names(getattr(model, "__self__", None))  # such as `pipeline.predict_proba`

    def own_answers(self, model: Any, table: Any, spec: Spec) -> Answers:
        count = table.shape[0] if hasattr(table, "shape") else len(table)
        return {True: scores_in(model(table), count)}  # `save_like` puts them in their units

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        return self.save_like(None, model, folder, schema, sample, spec)[0]

    def save_like(
        self,
        reference: Reference | None,
        model: Any,
        folder: Path,
        schema: Schema,
        sample: Floats,
        spec: Spec,
    ) -> tuple[FormatState, Reference | None]:
        # With no reference the function has failed, and here it fails again to say how.
        plain = Layout("array", dtype="float64") if schema.tensor_shape else Layout("frame")
        layout, rows = (reference.layout, reference.rows) if reference else (plain, sample)
        answer = _call(model, layout, schema, rows)
        try:
            scores = scores_in(answer, len(rows))
        except Unusable as fault:
            raise InvalidInput(
                f"The function answers with {fault}. It must take many rows at once, and return "
                "a number or a row of numbers for each.",
                code="unsupported_model",
            ) from None

        def probe() -> Floats:
            far = stretched(schema, rows)
            return scores_in(_call(model, layout, schema, far), len(far))

        scale = infer_scale(scores, spec, replace(evidence_of(model, answer, spec), probe=probe))
        if reference:
            own = scale.convert(reference.answers[True], scale.units[0])
            reference = replace(reference, answers={True: own})
        dump_object(model, folder / _FILE)
        return {"layout": asdict(layout), "scale": asdict(scale)}, reference

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        layout, scale = Layout(**settings["layout"]), ScoreMeaning.from_json(settings["scale"])
        return FunctionModel(load_on_one_thread(folder / _FILE), schema, layout, scale)


def _call(function: Callable[[Any], Any], layout: Layout, schema: Schema, rows: Floats) -> Any:
    with under(layout.settings):
        return function(layout.table(schema, rows))


def scores_in(answer: Any, row_count: int) -> Floats:
    if isinstance(answer, list) and {np.shape(each) for each in answer[:2]} == {(row_count, 2)}:
        answer = np.column_stack([each[:, 1] for each in answer])  # scikit-learn's, label by label
    answer = as_pandas(answer.detach() if hasattr(answer, "detach") else answer)
    if not np.ndim(answer):
        raise Unusable(f"a single {type(answer).__name__} for {row_count} rows")
    if pd.api.types.infer_dtype(np.ravel(answer)[:100]) == "string":
        raise Unusable("class labels in place of scores")
    scores = to_floats(answer)
    if len(scores) != row_count:
        raise Unusable(f"{len(scores)} scores for {row_count} rows")
    return scores


def evidence_of(function: Any, answer: Any, spec: Spec) -> Evidence:
    """What a function shows by its answer's columns, or by the estimator whose method it is."""
    classes = getattr(getattr(function, "__self__", None), "classes_", None)
    if isinstance(answer := as_pandas(answer), pd.DataFrame):
        classes = answer.columns
    names = (
        None
        if classes is None or not len(classes) or np.ndim(classes[0])
        else [*map(class_name, classes)]
    )
    is_margin = getattr(function, "__name__", "") == "decision_function"  # need not be a logit
    return Evidence(units="margin" if is_margin and spec.task else None, names=names)
