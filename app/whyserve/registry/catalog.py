"""What GET /models and GET /methods say."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from whyserve.core.arrays import Floats
from whyserve.core.batch import Batch
from whyserve.core.columns import Column, Kind
from whyserve.core.errors import WhyserveError
from whyserve.core.units import Units
from whyserve.formats import portable
from whyserve.methods import METHODS, methods_for
from whyserve.methods.advice import advice_for
from whyserve.methods.auto import AUTO, choose_method
from whyserve.methods.choices import takes_against, unusable_options
from whyserve.modalities import modality_of
from whyserve.model.actions import ActionsSpec
from whyserve.model.labels import shown_labels
from whyserve.model.method import Method, Scope
from whyserve.model.ranking import RankingSpec
from whyserve.model.spec import DecisionSpec, ReasonSpec, Task
from whyserve.registry import Registry
from whyserve.registry.listings import Listing
from whyserve.registry.loading import default_scope
from whyserve.registry.unread import columns_named_in
from whyserve.registry.version import ModelVersion

_SAMPLES_SHOWN = 20
_SAMPLE_VALUES_SHOWN = 50_000
_CATEGORIES_SHOWN = 1_000

Errors = Mapping[Hashable, str]  # why a version can't be loaded, by model id and number


class MethodInfo(BaseModel):
    name: str
    summary: str
    fills: str = Field(
        json_schema_extra={
            "enum": [*dict.fromkeys(method.result_kind for method in METHODS.values())]
        }
    )
    needs: str | None = Field(description="What it must be able to read from a model.")
    options: dict[str, Any] = Field(description="The JSON Schema of its options.")


class MethodList(BaseModel):
    methods: list[MethodInfo]


class ModelSummary(BaseModel):
    id: str
    version: int = Field(description="The version that the other fields describe.")
    versions: list[int]
    aliases: dict[str, int]
    fingerprint: str | None = None
    format: str | None = None
    task: Literal[Task, "ranking"] | None = None
    created_at: str | None = None
    tags: dict[str, str] = {}
    error: str | None = Field(None, description="Why this version can't be read or loaded.")
    errors: dict[str, str] = Field({}, description="By number, each version that failed to load.")


class ModelList(BaseModel):
    models: list[ModelSummary]


class ColumnInfo(BaseModel):
    name: str
    kind: Kind
    categories: list[Any] | None
    shape: list[int] | None
    free_text: bool = False
    min: Any = Field(description="Of the stored sample.")
    max: Any


class SchemaInfo(BaseModel):
    columns: list[ColumnInfo]
    groups: dict[str, list[str]]
    axes: dict[str, list[int | float | str]]


class Usability(BaseModel):
    usable: bool
    reason: str | None
    units: list[Units] | None = Field(None, description="Those in which it is usable.")
    needs_labels: bool = False
    takes_against: bool = Field(True, description="Whether it can explain a row against another.")
    unusable_options: dict[str, list[Any]] = Field(
        {}, description="By option, the listed values that are refused on the stored sample."
    )
    options: dict[str, Any] | None = Field(
        None, description="Where they aren't those of GET /methods."
    )


class ModelInfo(ModelSummary):
    schema_: SchemaInfo = Field(alias="schema")
    outputs: list[str]
    units: list[Units]
    backgrounds: dict[str, int] = Field(description="The rows in each.")
    reasons: dict[str, ReasonSpec]
    decision: DecisionSpec | None = None
    id_column: str | None = None
    attributes: list[str] = []
    query_column: str | None = None
    ranking: RankingSpec | None = None
    inherited: list[str] = Field([], description="The spec fields that its predecessor gave it.")
    actions: ActionsSpec | None = None
    methods: dict[str, Usability] = Field(description="With default options and units.")
    auto: str = Field(description="The method that `auto` picks by default.")
    shapley_distance: float | None = Field(
        None, description="How far deep_shap was from the Shapley values at registration."
    )
    advice: list[str] = Field([], description="What would make it quicker, or exact.")
    sample_rows: int
    has_labels: bool
    origin: dict[str, Any]
    samples: list[dict[str, Any]] = Field(description="A few rows of the stored sample.")
    example: dict[str, Any] = Field(description="A request that works.")


class Sample(BaseModel):
    instances: list[dict[str, Any]]
    labels: list[Any] | None


def list_methods() -> dict[str, Any]:
    auto = MethodInfo(
        name=AUTO,
        summary="The best way to get this model's SHAP values: exact ones if it allows them.",
        fills="explanations",
        needs=None,
        options={"type": "object", "description": "Those of the method that it picks."},
    )
    methods = [
        MethodInfo(
            name=method.name,
            summary=method.summary,
            fills=method.result_kind,
            needs=method.needs,
            options=method.options.model_json_schema(),
        )
        for method in METHODS.values()
    ]
    return MethodList(methods=[auto, *methods]).model_dump()


def list_models(registry: Registry, errors: Errors | None = None) -> dict[str, Any]:
    """A damaged model is listed with its error, and hides no other."""
    models = []
    for model_id, listing in registry.listings().items():
        try:
            models.append(_summary(listing, registry.get(model_id), errors or {}))
        except WhyserveError as error:
            versions = list(listing.versions)
            fields = {"versions": versions, "aliases": listing.aliases, "error": error.detail}
            models.append({"id": model_id, "version": versions[-1]} | fields)
    return ModelList.model_validate({"models": models}).model_dump()


def describe_model(
    registry: Registry,
    model_id: str,
    version: int | str | None = None,
    errors: Errors | None = None,
) -> dict[str, Any]:
    found = registry.get(model_id, version)
    manifest, profile, sample = found.manifest, found.profile, found.rows.sample
    schema, scope = profile.schema, default_scope(found)
    shown = max(1, min(_SAMPLES_SHOWN, _SAMPLE_VALUES_SHOWN // schema.width))
    samples = sample_of(found, shown)["instances"]
    methods = {
        name: _usability(scope, method, found.rows.labels)
        for name, method in methods_for(profile).items()
    }
    columns = [
        _column(column, sample if schema.tensor_shape else sample[:, at])
        for at, column in enumerate(schema.columns)
    ]
    fields = _summary(Listing(registry.storage, model_id), found, errors or {}) | {
        "schema": {"columns": columns, "groups": schema.groups, "axes": schema.axes},
        "outputs": profile.outputs,
        "units": profile.units,
        "backgrounds": manifest.backgrounds,
        "reasons": manifest.spec.reasons,
        "decision": profile.decision,
        "id_column": manifest.spec.id_column,
        "attributes": profile.attributes,
        "query_column": profile.query_column,
        "ranking": profile.ranking,
        "inherited": found.inherited,
        "actions": profile.actions,
        "methods": {AUTO: Usability(usable=True, reason=None)} | methods,
        "auto": choose_method(scope).name,
        "shapley_distance": profile.shapley_distance(scope.units),
        "advice": advice_for(scope),
        "sample_rows": manifest.sample_rows,
        "has_labels": manifest.has_labels,
        "origin": manifest.origin,
        "samples": samples,
        "example": {"model_id": model_id, "model_version": found.version, "instances": samples[:1]},
    }
    return ModelInfo.model_validate(fields).model_dump(by_alias=True)


def sample_of(version: ModelVersion, limit: int, *, is_admin: bool = False) -> dict[str, Any]:
    profile, stored = version.profile, version.rows
    rows = Batch(stored.sample[:limit], version.manifest.unseen)
    instances = modality_of(profile.schema).show(rows)
    if hidden := _unread_identifiers(version):
        instances = [instance | dict.fromkeys(hidden) for instance in instances]
    # A part of the sample has only parts of queries, which must not pass for whole ones.
    name, is_whole = profile.query_column, limit >= len(stored.sample)
    if name and name not in profile.schema.read_names and stored.queries is not None and is_whole:
        instances = [
            row | {name: at} for row, at in zip(instances, stored.queries.tolist(), strict=True)
        ]
    if is_admin and stored.attributes:
        instances = [row | more for row, more in zip(instances, stored.attributes, strict=False)]
    labels = None if stored.labels is None else shown_labels(profile, stored.labels[:limit])
    return {"instances": instances, "labels": labels}


def _unread_identifiers(version: ModelVersion) -> list[str]:
    """Older formats stored these too. Their portable export tells which columns are read."""
    named = columns_named_in(version.manifest.spec)
    suspects = {
        at: column.name
        for at, column in enumerate(version.profile.schema.columns)
        if column.open_ended and not column.unread and column.name not in named
    }
    if not suspects or portable.FILE not in version.manifest.files:
        return []
    version.check_files(portable.FILE)
    read = portable.positions_read(version.folder / portable.FILE)
    return [name for at, name in suspects.items() if at not in read]


def _usability(scope: Scope, method: Method[Any], labels: Floats | None) -> Usability:
    def unsupported_reason(units: Units) -> str | None:
        reason = method.unsupported_reason(replace(scope, units=units), method.options())
        failure = scope.profile.failures.get(method.name)
        return failure.reason if failure else reason

    reason, is_usual = (
        unsupported_reason(scope.units),
        method.options is METHODS[method.name].options,
    )
    usable_in = [units for units in scope.profile.units if not unsupported_reason(units)]
    own = replace(scope, units=usable_in[0]) if usable_in else None
    return Usability(
        usable=reason is None,
        reason=reason,
        units=usable_in,
        takes_against=bool(own) and takes_against(scope, method),
        unusable_options=unusable_options(own, method, labels) if own else {},
        needs_labels=method.needs_labels,
        options=None if is_usual else method.options.model_json_schema(),
    )


def _summary(listing: Listing, version: ModelVersion, errors: Errors) -> dict[str, Any]:
    numbers = list(listing.versions)
    failed = {at: errors[key] for at in numbers if (key := (version.model_id, at)) in errors}
    return {
        "id": version.model_id,
        "version": version.version,
        "versions": numbers,
        "error": failed.get(version.version),
        "errors": {str(number): error for number, error in failed.items()},
        "tags": version.tags,
        "aliases": listing.aliases,
        "fingerprint": version.fingerprint,
        "format": version.manifest.format,
        "task": version.profile.public_task,
        "created_at": version.manifest.created_at,
    }


def _column(column: Column, values: Floats) -> ColumnInfo:
    present = values[~np.isnan(values)]
    ranged = len(present) > 0 and not column.discrete
    listed = column.categories is not None and not column.open_ended
    return ColumnInfo(
        name=column.name,
        kind=column.kind,
        categories=list(column.categories or ())[:_CATEGORIES_SHOWN] if listed else None,
        free_text=column.free_text,
        shape=list(column.shape) or None,
        min=column.display(float(present.min())) if ranged else None,
        max=column.display(float(present.max())) if ranged else None,
    )
