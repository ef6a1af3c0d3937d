"""Store and load a model with the spec's `offset`, through the format of its own library."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState
from whyserve.formats.layout import arrow_frame
from whyserve.formats.library_settings import under
from whyserve.formats.reference import Answers, Reference
from whyserve.formats.tabular.estimator import to_floats
from whyserve.formats.tabular.format import TabularFormat
from whyserve.formats.tabular.offset import Offset, OffsetPredictor
from whyserve.formats.tabular.pipeline import transformed, unwrap
from whyserve.formats.tabular.predictor import TabularPredictor
from whyserve.model.predictor import Predictor
from whyserve.model.spec import OffsetSpec, Spec


def with_offset(format_: Format, spec: Spec, schema: Schema) -> Format:
    """The format for a model with this spec: its own, unless the spec has an offset."""
    if spec.offset is None:
        return format_
    if not (isinstance(format_, TabularFormat) and format_.takes_offset):
        raise InvalidInput.at(
            ["offset"],
            "this is for statsmodels, XGBoost, LightGBM and CatBoost. For another model, register "
            "a function that adds the offset itself",
        )
    if not any(column.name == spec.offset.column and column.is_number for column in schema.columns):
        raise InvalidInput.at(
            ["offset"], f"the data has no column of numbers {spec.offset.column!r}"
        )
    return _WithOffset(format_, spec.offset, schema)


class _WithOffset(Format):
    def __init__(self, own: TabularFormat, spec: OffsetSpec, schema: Schema) -> None:
        self._own, self._spec, self._schema = own, spec, schema
        vars(self)["name"] = own.name

    def claims(self, model: Any) -> bool:
        return self._own.claims(model)

    def column_names(self, model: Any) -> list[str] | None:
        return self._own.column_names(model)

    def columns_fitted_on_none(self, model: Any) -> set[str]:
        return self._own.columns_fitted_on_none(model)

    def own_answers(self, model: Any, table: Any, spec: Spec) -> Answers:
        *transformers, last = unwrap(model)
        offset = self._placed(model, self._schema)
        terms = offset.terms(to_floats(_columns(table, [offset.position]))[:, 0])
        inputs = transformed(_columns(table, offset.inputs.tolist()), transformers)
        own = self._own.own_scores(last, inputs, spec, terms)
        return {} if own is None else {own[1]: to_floats(own[0])}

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
        offset = self._placed(model, schema)
        values, rows = sample[:, offset.position], sample[:, offset.inputs]
        self._own.check_offset(unwrap(model)[-1], offset.terms(values), values)
        given = reference and self._without_offset(reference, offset, model, spec)
        settings, held = self._own.save_like(given, model, folder, offset.input_schema, rows, spec)
        settings["offset_is_input"] = offset.is_input
        return settings, None if given and not held else reference

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        offset = Offset(self._spec, schema, settings["offset_is_input"])
        inner = self._own.load(folder, offset.input_schema, spec, settings)
        assert isinstance(inner, TabularPredictor)
        return OffsetPredictor(inner, offset)

    def _placed(self, model: Any, schema: Schema) -> Offset:
        """A model that doesn't name its columns takes the offset's too if it is that wide."""
        first, *rest = unwrap(model)
        if names := self._own.column_names(model):
            is_input = not {self._spec.column, self._spec.column.replace(" ", "_")}.isdisjoint(
                names
            )
        else:
            width = (
                getattr(first, "n_features_in_", 0) if rest else self._own.estimator_width(first)
            )
            is_input = width == schema.width
        return Offset(self._spec, schema, is_input)

    def _without_offset(
        self, reference: Reference, offset: Offset, model: Any, spec: Spec
    ) -> Reference | None:
        """What the model's own format must reproduce. None if the model refuses those rows."""
        layout, rows = reference.layout, reference.rows[:, offset.inputs]
        if not offset.is_input:
            layout = layout.without(offset.position, self._spec.column)
        with suppress(Exception), under(layout.settings):
            answers = self._own.own_answers(model, layout.table(offset.input_schema, rows), spec)
            return replace(reference, layout=layout, rows=rows, answers=answers)
        return None


def _columns(table: Any, positions: list[int]) -> Any:
    """Some columns of a caller's table, in its own container."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    if (frame := arrow_frame(table)) is not None:
        return frame[:, positions].to_native()
    return table[:, positions] if hasattr(table, "toarray") else np.asarray(table)[:, positions]
