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

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception
from whyserve.core.heavy import pd
from whyserve.core.schema import TEXT_NAME, Schema
from whyserve.core.spec import Spec
from whyserve.formats import format_of
from whyserve.formats.base import Format, Source
from whyserve.formats.layout import Layout
from whyserve.formats.library_settings import under
from whyserve.methods.auto import choose_method
from whyserve.modalities import modality_of, parse_rows, read_data
from whyserve.model.labels import parse_labels
from whyserve.model.profile import Profile
from whyserve.model.ranges import TrainingRanges
from whyserve.model.verified import Model
from whyserve.model.verify import describe_structure, settled, verify
from whyserve.registry.column_kinds import infer_schema
from whyserve.registry.data import (
    SAMPLE_ROWS,
    load_data,
    parse_backgrounds,
    sample_order,
    target_names,
    thinned,
)
from whyserve.registry.deciding import decision_for
from whyserve.registry.determinism import RESCORED_ROWS, check_filling, steady_predictions
from whyserve.registry.loading import LoadedModel, default_context, export_portable
from whyserve.registry.raw_input import as_handed
from whyserve.registry.reference import (
    Scored,
    check_markers,
    check_served,
    checked_rows,
    score_first,
    write_reference,
)
from whyserve.registry.unread import blanked, mark_unread
from whyserve.registry.version import (
    MODEL_FOLDER,
    ROWS,
    UNREGISTERED,
    Manifest,
    ModelVersion,
    StoredRows,
    hash_file,
)

_LIBRARIES = ("numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost", "torch", "onnx")


def parse_spec(fields: dict[str, Any]) -> Spec:
    try:
        return Spec.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error.errors(), "spec") from None


def build_version(
    folder: Path, source: Source, data: Any, labels: Any, spec: Spec, dialect: Any
) -> LoadedModel:
    """Write a version into `folder`, and return the stored model as it was loaded and checked."""
    try:
        return _build(folder, source, data, labels, spec, dialect)
    except (WhyserveError, OSError):
        raise
    except Exception as error:
        raise InvalidInput(
            f"The model doesn't run on this data. {describe_exception(error)}",
            code="model_refused_input",
        ) from error


def _build(
    folder: Path, source: Source, data: Any, labels: Any, spec: Spec, dialect: Any
) -> LoadedModel:
    own = read_data(data, labels, spec)
    format_ = format_of(source.model, own.schema if own else None)
    if own:
        schema, rows, labels = own
        kept = checked = sample_order(schema, len(rows))
        scored = None
    else:
        schema, rows, labels, spec, (kept, checked), scored = _read_table(
            format_, source, data, labels, spec, dialect
        )
    sample = rows.take(kept)
    backgrounds = parse_backgrounds(schema, rows, spec, dialect)
    texts = {k: v for part in (sample, *backgrounds.values()) for k, v in part.texts.items()}
    spec = spec.model_copy(update={"background": None, "backgrounds": {}})

    (folder / MODEL_FOLDER).mkdir(parents=True)
    decoding = schema.with_texts({**texts, **rows.take(checked).texts})
    with under({}):
        settings, reference = format_.save_like(
            scored.reference if scored else None,
            source.model,
            folder / MODEL_FOLDER,
            decoding,
            sample.values,
            spec,
        )
        # From here on it is the stored model that is tried, as a worker will load it.
        predictor = format_.load(folder / MODEL_FOLDER, decoding, spec, settings)
        model = Model.unparsed(predictor)
        predictions = steady_predictions(model, sample.values, remote=spec.remote is not None)
        if scored:
            check_filling(model, sample.values, predictions)
        model = settled(verify(predictor, sample.values), sample.values)
        if scored and reference:
            check_served(scored, model)
            check_markers(format_, source.model, spec, decoding, scored)
            write_reference(folder, predictions)
        for background in backgrounds.values():
            model.score_rows(background.values, predictor.units[0])
        decision = decision_for(spec.decision, source.model, predictor)
        spec = spec.model_copy(update={"decision": decision})
        profile = Profile(
            schema,
            predictor.task,
            predictor.outputs,
            predictor.units,
            dict(model.capabilities),
            _seconds_per_row(model, sample.values),
            remote=spec.remote is not None,
            classes=predictor.classes,
            structure=describe_structure(model, sample.values),
            probed=bool(model.probes),
            decision=decision,
            media=replace(predictor.media, slow=predictor.media.slow or bool(spec.remote))
            if modality_of(schema).masker.has_parts
            else None,
            seen=TrainingRanges.of(schema, rows.values),
        )
        if len(set(profile.outputs)) < len(profile.outputs):
            raise InvalidInput.at(["outputs"], "two outputs have the same name")
        StoredRows(
            sample.values,
            None if labels is None else parse_labels(profile, labels, len(rows))[kept],
            {name: background.values for name, background in backgrounds.items()},
            predictions[:RESCORED_ROWS],
        ).write(folder / ROWS)
        export_portable(folder, model, sample.values)
        files = sorted(path for path in folder.rglob("*") if path.is_file())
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
            files={path.relative_to(folder).as_posix(): hash_file(path) for path in files},
            origin=source.origin,
            libraries=_library_versions(),
            tags=spec.tags,
        )
        manifest.write(folder)
        # This compiles any kernels onto the disk, where running workers find them.
        loaded = LoadedModel(ModelVersion.read(*UNREGISTERED, folder), model)
        context = default_context(loaded)
        choose_method(context).prepare(context)
    return loaded


def _read_table(
    format_: Format, source: Source, data: Any, labels: Any, spec: Spec, dialect: Any
) -> tuple[Schema, Batch, Any, Spec, tuple[Ints, Ints], Scored | None]:
    """Also gives the rows that are kept and those that are checked, and the model's own answers."""
    columns = format_.column_names(source.model) or source.columns
    columns = columns and [name for name in columns if name != spec.id_column]
    data, labels = thinned(source.example if data is None else data, labels)
    is_text = isinstance(data, list) and bool(data) and all(isinstance(each, str) for each in data)
    given = pd.DataFrame({TEXT_NAME: pd.Series(data, dtype=object)}) if is_text else data
    table, labels = load_data(given, labels, spec, columns, dialect)
    if (is_text or format_.name == "transformers") and not spec.free_text:
        spec = spec.model_copy(update={"free_text": [*map(str, getattr(table, "columns", ()))]})
    schema = infer_schema(table, spec)
    rows = parse_rows(schema, table, ["data"])
    is_slow = format_.name in ("transformers", "remote")
    kept = modality_of(schema).affordable(
        rows, sample_order(schema, len(rows))[:SAMPLE_ROWS], is_slow=is_slow
    )
    checked = checked_rows(table, rows, kept)
    on_none = format_.columns_fitted_on_none(source.model) & set(schema.names)
    handed = as_handed(data, table, [*target_names(spec), *filter(None, [spec.id_column])], on_none)
    scored = score_first(format_, source.model, spec, handed, on_none, rows, [checked, kept])
    layout = scored.reference.layout if scored else Layout("frame")
    decoding = schema.with_texts(rows.texts)
    schema = replace(
        mark_unread(format_, source.model, spec, decoding, layout, rows.values, checked), texts={}
    )
    rows = replace(rows, values=blanked(schema, rows.values))
    scored = scored and scored.without_unread(schema)
    return schema, rows, labels, spec, (kept, checked), scored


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
