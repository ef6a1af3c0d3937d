"""Build one version's folder, and refuse a model that can't be explained."""

from __future__ import annotations

import importlib.metadata
import sys
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception
from whyserve.formats.base import Format, Source
from whyserve.formats.library_settings import under
from whyserve.methods.auto import choose_method
from whyserve.methods.trials import tried_profile
from whyserve.modalities import modality_of
from whyserve.model.axes import with_axes
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Profile
from whyserve.model.ranges import TrainingRanges
from whyserve.model.spec import Spec
from whyserve.model.verified import Model
from whyserve.model.verify import describe_structure, settled, verify
from whyserve.registry.actions import checked_actions, enforced_actions
from whyserve.registry.data import (
    parse_backgrounds,
)
from whyserve.registry.deciding import check_wording, decision_for
from whyserve.registry.determinism import RESCORED_ROWS, check_filling, deterministic_predictions
from whyserve.registry.generation import settle_generation
from whyserve.registry.intake import ParsedData, parse_data
from whyserve.registry.loading import LoadedModel, default_context, export_portable
from whyserve.registry.queries import naming_query_column, ranking_of
from whyserve.registry.reference import (
    check_markers,
    check_served,
    write_reference,
)
from whyserve.registry.version import (
    MODEL_FOLDER,
    ROWS,
    UNREGISTERED,
    Lineage,
    Manifest,
    ModelVersion,
    StoredRows,
    hash_files,
)

_LIBRARIES = ("numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost", "torch", "onnx")


def parse_spec(fields: dict[str, Any]) -> Spec:
    try:
        return Spec.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error.errors(), "spec") from None


def build_version(
    folder: Path,
    source: Source,
    data: Any,
    labels: Any,
    spec: Spec,
    dialect: Any,
    lineage: Lineage | None = None,
) -> LoadedModel:
    """Write a version into `folder`, and return the stored model as it was loaded and checked."""
    try:
        data, spec = settle_generation(source.model, data, spec, dialect)
        format_, parsed = parse_data(source, data, labels, spec, dialect)
        with under({}), naming_query_column(spec, parsed.schema):
            return _build(folder, source, format_, parsed, dialect, lineage)
    except (WhyserveError, OSError):
        raise
    except Exception as error:
        raise InvalidInput(
            f"The model doesn't run on this data. {describe_exception(error)}",
            code="model_refused_input",
        ) from error


def _build(
    folder: Path,
    source: Source,
    format_: Format,
    data: ParsedData,
    dialect: Any,
    lineage: Lineage | None,
) -> LoadedModel:
    data = replace(data, schema=with_axes(data.schema, data.spec.axes, data.spec.groups))
    check_wording(data.spec, data.schema)
    sample = data.rows.take(data.kept)
    backgrounds = parse_backgrounds(data.schema, data.rows, data.spec, dialect)
    texts = {k: v for part in (sample, *backgrounds.values()) for k, v in part.texts.items()}
    actions = checked_actions(data.spec, data.schema, data.rows.values)
    spec = data.spec.model_copy(update={"background": None, "backgrounds": {}, "actions": actions})
    schema = data.schema.with_texts({**texts, **data.rows.take(data.checked).texts})

    (folder / MODEL_FOLDER).mkdir(parents=True)
    given = data.scored.reference if data.scored else None
    settings, reference = format_.save_like(
        given,
        source.model,
        folder / MODEL_FOLDER,
        schema,
        sample.values,
        spec.with_labels(None if spec.is_ranker else data.labels),  # grades show nothing of scores
    )
    # From here on it is the stored model that is tried, as a worker will load it.
    predictor = format_.load(folder / MODEL_FOLDER, schema, spec, settings)
    model = Model.unparsed(predictor)
    predictions = deterministic_predictions(model, sample.values, remote=spec.remote is not None)
    if data.scored:
        check_filling(model, sample.values, predictions)
    model = settled(verify(predictor, sample.values), sample.values)
    if data.scored and reference:
        check_served(replace(data.scored, reference=reference), model)
        check_markers(format_, source.model, spec, schema, data.scored)
        write_reference(folder, predictions)
    for background in backgrounds.values():
        model.score_rows(background.values, predictor.units[0])

    decision = decision_for(spec, source.model, predictor, lineage.inherited if lineage else ())
    spec = spec.model_copy(update={"decision": decision})
    ranking = ranking_of(spec, source.model, predictor, format_.name, folder / MODEL_FOLDER)
    profile = _profile(model, data, spec, sample.values)
    profile = replace(profile, decision=decision, ranking=ranking)
    labels = None if data.labels is None else parse_labels(profile, data.labels, len(data.rows))
    StoredRows(
        sample.values,
        None if labels is None else labels[data.kept],
        {name: background.values for name, background in backgrounds.items()},
        predictions[:RESCORED_ROWS],
        data.attributes,
        data.queries,
    ).write(folder / ROWS)
    export_portable(folder, model, sample.values)
    manifest = Manifest(
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        format=format_.name,
        settings=settings,
        spec=spec,
        profile=profile,
        backgrounds={name: len(background) for name, background in backgrounds.items()},
        sample_rows=len(sample),
        has_labels=labels is not None,
        unseen=texts,
        files=hash_files(folder),
        origin=source.origin,
        libraries=_library_versions(),
        tags=spec.tags,
        lineage=lineage,
    )
    loaded = _written(manifest, folder, model)
    tried = tried_profile(default_context(loaded))
    if tried.failures or tried.deep_shap:
        manifest.profile = tried
        loaded = _written(manifest, folder, model)
    # This compiles any kernels onto the disk, where running workers find them.
    context = default_context(loaded)
    choose_method(context).prepare(context)
    return loaded


def _written(manifest: Manifest, folder: Path, model: Model) -> LoadedModel:
    manifest.write(folder)
    return LoadedModel(ModelVersion.read(*UNREGISTERED, folder), model)


def _profile(model: Model, data: ParsedData, spec: Spec, sample: Floats) -> Profile:
    predictor, schema, is_remote = model.predictor, data.schema, spec.remote is not None
    if len(set(predictor.outputs)) < len(predictor.outputs):
        raise InvalidInput.at(["outputs"], "two outputs have the same name")
    actions = enforced_actions(spec, schema)
    media = replace(predictor.media, slow=predictor.media.slow or is_remote)
    return Profile(
        schema,
        predictor.task,
        predictor.outputs,
        predictor.units,
        dict(model.capabilities),
        _seconds_per_row(model, sample),
        remote=is_remote,
        classes=predictor.classes,
        structure=describe_structure(model, sample),
        probed=bool(model.probes),
        media=media if modality_of(schema).masker.has_parts else None,
        seen=TrainingRanges.of(schema, data.rows.values, actions),
        actions=actions,
        attributes=tuple(dict.fromkeys(spec.attributes)),
    )


def _seconds_per_row(model: Model, sample: Floats) -> float:
    count = 4 if model.predictor.media.slow else min(512, max(32, 8 * len(sample)))
    encoded = model.encode(sample[np.arange(count) % len(sample)])
    start = time.perf_counter()
    model.score(encoded, model.units[0])
    return (time.perf_counter() - start) / len(encoded)


def _library_versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"whyserve": importlib.metadata.version("whyserve")} | {
        name: str(number) for name, number in loaded.items()
    }
