"""Store a model as its steps, its final estimator and what its scores mean."""

import warnings
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState
from whyserve.formats.layout import Layout
from whyserve.formats.library_settings import under
from whyserve.formats.pickling import dump_object, load_object
from whyserve.formats.reference import Answers, Reference
from whyserve.formats.tabular.configured import ConfiguredPredictor
from whyserve.formats.tabular.estimator import FinalEstimator, to_floats
from whyserve.formats.tabular.forms import best_form
from whyserve.formats.tabular.labels import columns_of
from whyserve.formats.tabular.outputs import EstimatorOutputs, infer_scales
from whyserve.formats.tabular.own_answers import columns_fitted_on_none, estimator_answers
from whyserve.formats.tabular.pipeline import Form, Steps, reachable, transformed, unwrap
from whyserve.formats.tabular.predictor import TabularPredictor
from whyserve.model.checks import mismatch
from whyserve.model.predictor import Predictor
from whyserve.model.spec import Spec

EXAMPLE_ROWS = 256
_COPY_TOLERANCE = 1e-5
_STEPS, _EXAMPLE = "steps.pkl", "example.npy"
_NEEDS_OFFSET = (
    "the model was fitted with an offset or an exposure, and predicts wrongly without it. Put that "
    'column in the data, and give its name here, or {"column": NAME, "log": true} for an exposure'
)
_LACKS_OFFSET = (
    "The model was fitted with an offset or an exposure, which these predictions leave out. "
    "Register it again with `offset`."
)


class TabularFormat(Format):
    """A format for models that may end a Pipeline. A Pipeline has the format of its last step."""

    estimator_codes_labels = (
        True  # whether a final estimator with no column names still reads category types
    )

    takes_offset = False

    @abstractmethod
    def claims_estimator(self, last: Any) -> bool: ...

    @abstractmethod
    def estimator_columns(self, last: Any) -> list[str] | None: ...

    @abstractmethod
    def save_estimator(self, last: Any, folder: Path, spec: Spec) -> FormatState: ...

    @abstractmethod
    def load_estimator(self, folder: Path, settings: FormatState) -> FinalEstimator: ...

    def own_scores(
        self, last: Any, inputs: Any, spec: Spec, offsets: Floats | None = None
    ) -> tuple[Any, bool] | None:
        """The live object's scores and whether they are raw. None if that very object is served."""
        return None

    def estimator_width(self, last: Any) -> int | None:
        """How many columns it takes. Only a format that takes an offset need say."""
        return None

    def check_offset(self, last: Any, terms: Floats, values: Floats) -> None:
        """Refuse a column whose `values`, as the `terms` of a margin, aren't what was fitted."""

    def claims(self, model: Any) -> bool:
        return any(map(self.claims_estimator, unwrap(model)[-1:]))

    def column_names(self, model: Any) -> list[str] | None:
        first, *rest = unwrap(model)
        return fitted_names(first) if rest else self.estimator_columns(first)

    def own_answers(self, model: Any, table: Any, spec: Spec) -> Answers:
        *transformers, last = unwrap(model)
        if type(self).own_scores is TabularFormat.own_scores:
            return estimator_answers(model, last, table)
        own = self.own_scores(last, transformed(table, transformers), spec)
        return {} if own is None else {own[1]: to_floats(own[0])}

    def columns_fitted_on_none(self, model: Any) -> set[str]:
        return columns_fitted_on_none(unwrap(model)[:-1])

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
        *transformers, last = unwrap(model)
        settings = {"head": self.save_estimator(last, folder, spec), "steps": len(transformers)}
        if transformers:
            dump_object(transformers, folder / _STEPS)
        # Texts outside the schema have no meaning apart from the sample that they came with.
        text = np.array([schema.column_at(at).kind == "text" for at in range(schema.width)])
        example = sample[:EXAMPLE_ROWS]
        np.save(folder / _EXAMPLE, np.where(text & (example < 0), 0.0, example))
        opened = _Opened(lambda form: self._open(folder, schema, settings | _stored(form)))
        plain = self._forms(model, schema)
        forms: list[Form | Layout] = [*plain]
        if reference:
            with warnings.catch_warnings(action="ignore"):
                best = best_form(plain, reference, schema, len(transformers), opened.scores)
                # If none is faithful, the check that follows says where the data's own is not.
                forms = [best] if best else [reference.layout, *plain]
                with suppress(Exception):
                    steps, final = opened[plain[0]]
                    if not best and _takes_labels_for_codes(final, steps.run(sample[:1])):
                        forms = [*plain]
        failures = []
        for form in forms:
            try:
                steps, final = opened[form]
                if final.has_offset and spec.offset is None:
                    raise InvalidInput.at(["offset"], _NEEDS_OFFSET)
                with warnings.catch_warnings(action="ignore"), under(steps.settings):
                    inputs = steps.run(sample)
                    scales = infer_scales(final, inputs, spec)
                    if _takes_labels_for_codes(final, inputs):
                        reference = None
                    else:
                        self._check_copy(last, final, inputs, spec)
                return settings | _stored(form) | {"scales": asdict(scales)}, reference
            except (WhyserveError, OSError):
                raise
            except Exception as error:
                failures.append(error)
        raise InvalidInput(
            f"The model can't predict from this data. {describe_exception(failures[0])}",
            code="model_refused_input",
        ) from failures[0]

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        steps, final, example = self._open(folder, schema, settings)
        kind = ConfiguredPredictor if steps.settings else TabularPredictor
        scales = EstimatorOutputs.from_json(settings["scales"])
        predictor = kind(steps, final, scales, example, spec.derived)
        if final.has_offset and spec.offset is None:  # release 0.1 registered such models
            predictor.notices = (_LACKS_OFFSET,)
        return predictor

    def _open(
        self, folder: Path, schema: Schema, settings: FormatState
    ) -> tuple[Steps, FinalEstimator, Floats]:
        transformers = load_on_one_thread(folder / _STEPS) if settings["steps"] else []
        final = self.load_estimator(folder, settings["head"])
        width = getattr(transformers[0], "n_features_in_", None) if transformers else final.width
        # A step that knows its columns by name may do without one that it drops, such as an id.
        if transformers and set(schema.names) < set(fitted_names(transformers[0]) or ()):
            width = None
        if width not in (None, schema.width) and len(schema.tensor_shape or ()) < 2:
            raise InvalidInput.at(
                ["data"],
                f"the model takes {width} columns, but the data has {schema.width}. Give the "
                "columns that it was trained on, and name any column of labels as the target",
            )
        form = Layout(**settings["layout"]) if "layout" in settings else settings["form"]
        steps = Steps.fed_as(schema, form, transformers)
        example = np.load(folder / _EXAMPLE)
        inputs = steps.run(example)
        if (inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)) != len(example):
            raise ValueError("its steps change the number of rows")
        final.fit_to(inputs)
        return steps, final, example

    def _check_copy(self, last: Any, final: FinalEstimator, inputs: Any, spec: Spec) -> None:
        """Refuse a saved copy that predicts otherwise: a library's file may drop a setting."""
        try:
            own = self.own_scores(last, inputs, spec)
        except Exception:
            return  # it is strict about column types, which a CSV file loses
        if own is None:
            return
        if error := mismatch(final.scores(inputs, raw=own[1]), to_floats(own[0]), _COPY_TOLERANCE):
            raise InvalidInput(
                f"Once saved in its library's format, the {type(last).__name__} predicts "
                f"differently, by up to {error:.3g}. Check that it has no setting that changes "
                "predictions and that its save_model leaves out.",
                code="unsupported_model",
            )

    def _forms(self, model: Any, schema: Schema) -> list[Form]:
        """How the model may want its rows, likeliest first. Not every step remembers."""
        if schema.tensor_shape:
            return ["array"]
        if self.column_names(model):
            return ["frame"]
        first = unwrap(model)[0]
        unnamed = schema.names == tuple(f"x{at}" for at in range(schema.width))
        has_labels = any(c.kind == "text" or c.dtype == "category" for c in schema.columns)
        codes_labels = has_labels and self.estimator_codes_labels and len(unwrap(model)) == 1
        on_arrays = (unnamed or hasattr(first, "n_features_in_")) and not codes_labels
        forms: list[Form] = ["array", "frame"] if on_arrays else ["frame", "array"]
        return [*forms, "series"] if schema.width == 1 else forms


class _Opened:
    """The stored model as each form feeds it, opened once."""

    def __init__(
        self, open_: Callable[[Form | Layout], tuple[Steps, FinalEstimator, Floats]]
    ) -> None:
        self._open = open_
        self._by_form: dict[str, tuple[Steps, FinalEstimator]] = {}

    def __getitem__(self, form: Form | Layout) -> tuple[Steps, FinalEstimator]:
        if (key := repr(form)) not in self._by_form:
            with warnings.catch_warnings(action="ignore"):
                self._by_form[key] = self._open(form)[:2]
        return self._by_form[key]

    def scores(self, form: Form | Layout, rows: Floats, raw: bool) -> Floats:
        steps, final = self[form]
        with under(steps.settings):
            return final.scores(steps.run(rows), raw=raw)


def _stored(form: Form | Layout) -> FormatState:
    return {"layout": asdict(form)} if isinstance(form, Layout) else {"form": form}


def _takes_labels_for_codes(final: FinalEstimator, inputs: Any) -> bool:
    """Whether a booster's own library would read labels as category codes, as it does once a column
    has lost its category type.
    """
    return any(columns_of(inputs)[at].dtype != "category" for at in final.labels)


def fitted_names(estimator: Any) -> list[str] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else [str(name) for name in names]


def load_on_one_thread(path: Path) -> Any:
    """Our own copy of stored estimators, set to work quietly on one core."""
    loaded = load_object(path)
    for part in reachable(loaded):
        if hasattr(type(part), "get_params"):
            state = vars(part)
            state.update({k: v for k, v in (("n_jobs", 1), ("verbose", 0)) if state.get(k)})
    return loaded
