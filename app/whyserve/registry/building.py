"""Build one version's folder, and refuse a model that can't be explained."""

from __future__ import annotations

import importlib.metadata
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.checks import unlock_capabilities
from whyserve.core.columns import knowing
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception
from whyserve.core.labels import parse_labels
from whyserve.core.model import Model, Profile
from whyserve.core.rows import parse_rows
from whyserve.core.spec import Spec
from whyserve.formats import format_of
from whyserve.formats.base import Source
from whyserve.methods.auto import choose_method
from whyserve.registry.column_kinds import infer_schema
from whyserve.registry.data import SAMPLE_ROWS, load_data, parse_backgrounds, sample_order
from whyserve.registry.loading import LoadedModel, default_context, same_predictions
from whyserve.registry.version import (
    MANIFEST,
    MODEL_FOLDER,
    ROWS,
    Manifest,
    ModelVersion,
    StoredRows,
    hash_file,
)

RESCORED_ROWS = 16

_LIBRARIES = ("numpy", "pandas", "sklearn", "xgboost", "lightgbm", "catboost", "torch", "onnx")


def build_version(
    folder: Path, source: Source, data: Any, labels: Any, spec: Spec, dialect: Any
) -> None:
    try:
        _build(folder, source, data, labels, spec, dialect)
    except (WhyserveError, OSError):
        raise
    except Exception as error:
        raise InvalidInput(
            f"The model doesn't run on this data. {describe_exception(error)}",
            code="model_refused_input",
        ) from error


def _build(folder: Path, source: Source, data: Any, labels: Any, spec: Spec, dialect: Any) -> None:
    format_ = format_of(source.model)
    columns = format_.column_names(source.model) or source.columns
    data = source.example if data is None else data
    table, labels = load_data(data, labels, spec, columns, dialect)
    schema = infer_schema(table, spec)
    rows = parse_rows(schema, table, ["data"])
    kept = sample_order(schema, len(rows))[:SAMPLE_ROWS]
    sample = rows.take(kept)
    backgrounds = parse_backgrounds(schema, rows, spec, dialect)
    unseen = {k: v for part in (sample, *backgrounds.values()) for k, v in part.unseen.items()}
    spec = spec.model_copy(update={"background": None, "backgrounds": {}})

    (folder / MODEL_FOLDER).mkdir(parents=True)
    with knowing(unseen):
        settings = format_.save(source.model, folder / MODEL_FOLDER, schema, sample.values, spec)
        # From here on it is the stored model that is tried, as a worker will load it.
        model = format_.load(folder / MODEL_FOLDER, schema, spec, settings)
        predictions = _steady_predictions(model, sample.values)
        offers = unlock_capabilities(model, sample.values)
        for background in backgrounds.values():
            model.score_rows(background.values, model.units[0])
        profile = Profile(
            schema,
            model.task,
            model.outputs,
            model.units,
            offers,
            _seconds_per_row(model, sample.values),
            remote=spec.remote is not None,
            tree_size=model.trees.size() if model.trees else None,
            classes=model.classes,
        )
        if len(set(profile.outputs)) < len(profile.outputs):
            raise InvalidInput.at(["outputs"], "two outputs have the same name")
        StoredRows(
            sample.values,
            None if labels is None else parse_labels(profile, labels, len(rows))[kept],
            {name: background.values for name, background in backgrounds.items()},
            predictions,
        ).write(folder / ROWS)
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
            unseen=unseen,
            files={path.relative_to(folder).as_posix(): hash_file(path) for path in files},
            origin=source.origin,
            libraries=_library_versions(),
        )
        (folder / MANIFEST).write_bytes(manifest.sealed())
        # This compiles any kernels onto the disk, where running workers find them.
        context = default_context(LoadedModel(ModelVersion.read("", 0, folder), model, offers))
        choose_method(context).prepare(context)


def _steady_predictions(model: Model, sample: Floats) -> Floats:
    """Predictions for the first rows, which must not depend on chance or on the batch."""
    units = model.units[0]
    predictions = model.score_rows(sample, units)
    first = sample[:RESCORED_ROWS]
    alone = model.score_rows(first[::-1].copy(), units)[::-1]
    if not same_predictions(np.concatenate([alone, predictions[len(first) :]]), predictions):
        raise InvalidInput(
            "The model's prediction for a row changes from call to call, or with the other rows "
            "of the batch, so no explanation of it would hold. Fix its random seed, and take "
            "out steps that compute statistics over the batch.",
            code="unsteady_model",
        )
    return predictions[:RESCORED_ROWS]


def _seconds_per_row(model: Model, sample: Floats) -> float:
    encoded = model.encode(sample[np.arange(min(512, max(32, 8 * len(sample)))) % len(sample)])
    start = time.perf_counter()
    model.score(encoded, model.units[0])
    return (time.perf_counter() - start) / len(encoded)


def _library_versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"whyserve": importlib.metadata.version("whyserve")} | {
        name: str(number) for name, number in loaded.items()
    }
