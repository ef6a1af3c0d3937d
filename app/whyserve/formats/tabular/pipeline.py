"""Take a Pipeline or a search wrapper apart, and run its steps."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.batch import Texts
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.layout import Layout, as_pandas
from whyserve.formats.library_settings import Settings, under

Form = Literal["frame", "array", "series"]

_HOLD_NO_ESTIMATOR = (str, int, float, type, FunctionType, ModuleType)
_PREDICTING = (
    "predict",
    "predict_proba",
    "decision_function",
    "transform",
    "inplace_predict",
    "_raw_predict",
    "_decision_function",
)


def is_stock(model: Any, package: str, *names: str) -> bool:
    """Whether the object is of one of a package's classes, and predicts as that class does.

    A subclass with its own `predict` may do anything, so it is never taken apart.
    """
    lineage = type(model).__mro__
    stock = [cls for cls in lineage if cls.__module__.partition(".")[0] == package]
    if not stock or (names and not any(cls.__name__ in names for cls in stock)):
        return False
    added: list[Any] = [
        vars(cls) for cls in lineage if cls.__module__.partition(".")[0] not in (package, "sklearn")
    ]
    added.append(getattr(model, "__dict__", {}))
    return not any(name in own for own in added for name in _PREDICTING)


def unwrap(model: Any) -> list[Any]:
    """The steps that a row goes through, in order, out of any nesting."""
    if model is None or isinstance(model, str):  # "passthrough"
        return []
    inside = _inside(model)
    return [model] if inside is None else [inner for step in inside for inner in unwrap(step)]


def layers(model: Any) -> Iterator[Any]:
    """The model, then what makes its predictions, and so on down to the last step."""
    yield model
    if inside := _inside(model):
        yield from layers(inside[-1])


def _inside(model: Any) -> list[Any] | None:
    if is_stock(model, "sklearn", "Pipeline"):
        return _dropping_qid([step for _, step in model.steps])
    if is_stock(model, "imblearn", "Pipeline"):  # a sampler works only in training
        return [step for _, step in model.steps if not hasattr(step, "fit_resample")]
    if is_stock(model, "sklearn", "BaseSearchCV") and hasattr(model, "best_estimator_"):
        return [model.best_estimator_]
    if is_stock(model, "sklearn", "FrozenEstimator"):
        return [model.estimator]
    if is_stock(model, "sklearn", "BaseThresholdClassifier"):  # it changes labels, not scores
        return [getattr(model, "estimator_", model.estimator)]
    return None


def _dropping_qid(steps: list[Any]) -> list[Any]:
    """An XGBRanker takes its queries out of a column `qid`. Here that is a step of its own."""
    *earlier, last = steps
    if not (earlier and is_stock(last, "xgboost", "XGBRanker")):
        return steps
    try:
        names = list(earlier[-1].get_feature_names_out())
        if "qid" not in names or len(names) != last.n_features_in_ + 1:
            return steps
    except (AttributeError, ValueError):  # it names no columns, or isn't fitted
        return steps
    from sklearn.compose import make_column_transformer

    kept = [name for name in names if name != "qid"]
    step = make_column_transformer(("passthrough", kept), verbose_feature_names_out=False)
    step.set_output(transform="pandas").fit(pd.DataFrame([[0] * len(names)], columns=names))
    return [*earlier, step, last]


def reachable(model: Any) -> Iterator[Any]:
    """Every object that the model holds, however deep, short of code."""
    pending, seen = [model], {}
    while pending:
        part = pending.pop()
        if id(part) not in seen and not isinstance(part, _HOLD_NO_ESTIMATOR):
            seen[id(part)] = part
            yield part
            holds_objects = isinstance(part, np.ndarray) and part.dtype == object
            pending.extend(part.flat if holds_objects else gc.get_referents(part))


@dataclass(frozen=True, eq=False)
class Steps:
    """All that happens to canonical rows before the final estimator sees them."""

    schema: Schema
    form: Form | Layout
    transformers: list[Any]

    @classmethod
    def fed_as(cls, schema: Schema, form: Form | Layout, transformers: list[Any]) -> "Steps":
        if not isinstance(form, Layout) or not form.own_steps:
            return cls(schema, form, transformers)
        first = ArrowSteps(form, transformers[: form.own_steps])
        return cls(schema, form.as_pandas(), [first, *transformers[form.own_steps :]])

    @property
    def settings(self) -> Settings:
        return self.form.settings if isinstance(self.form, Layout) else {}

    def with_texts(self, texts: Texts) -> "Steps":
        return replace(self, schema=self.schema.with_texts(texts)) if texts else self

    def table(self, rows: Floats) -> Any:
        """The rows as the first step was given them in training. Steps may write to it."""
        columns = self.schema.columns
        if isinstance(self.form, Layout):
            return self.form.table(self.schema, rows)
        if self.form == "frame":
            return self.schema.to_frame(rows)
        if self.form == "series":
            return columns[0].to_series(rows[:, 0], self.schema.texts)
        if any(column.kind in ("text", "datetime") for column in columns):
            return self.schema.to_frame(rows).to_numpy(copy=True)
        dtype = np.float32 if all(column.is_float32 for column in columns) else np.float64
        return rows.astype(dtype).reshape(len(rows), *self.schema.tensor_shape or (-1,))

    def run(self, rows: Floats) -> Any:
        if not self.settings:
            return transformed(self.table(rows), self.transformers)
        with under(self.settings):
            return transformed(self.table(rows), self.transformers)


@dataclass(frozen=True, eq=False)
class ArrowSteps:
    """Steps that work on polars or Arrow, as one step on pandas whose columns can be followed."""

    layout: Layout
    transformers: list[Any]

    def transform(self, frame: Any) -> Any:
        table = self.layout.to_arrow(frame) if self.layout.is_arrow else frame
        with under(self.layout.settings):
            return as_pandas(transformed(table, self.transformers))


def transformed(table: Any, transformers: list[Any]) -> Any:
    for transformer in transformers:
        table = transformer.transform(table)
    return table
