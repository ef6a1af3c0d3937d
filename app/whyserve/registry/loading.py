"""Load a stored version into a process that computes."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, digest
from whyserve.core.batch import Batch
from whyserve.core.errors import (
    Conflict,
    RemoteModelError,
    Unavailable,
    WhyserveError,
    describe_exception,
)
from whyserve.core.imports import importing
from whyserve.core.pacing import uninterrupted
from whyserve.formats import FORMATS, portable
from whyserve.formats.offsets import with_offset
from whyserve.formats.pickling import holds_bytecode
from whyserve.modalities import modality_of
from whyserve.model.method import Context, Method, Scope
from whyserve.model.predictor import Predictor
from whyserve.model.verified import DEFAULT_PREPARED_BYTES, Model, Workspace
from whyserve.model.verify import PASSING_ERRORS, verify
from whyserve.registry.data import DEFAULT_BACKGROUND
from whyserve.registry.reference import read_reference
from whyserve.registry.version import MODEL_FOLDER, ModelVersion
from whyserve.storage import STORE_DOWN
from whyserve.storage.copies import Hold

# Float32 libraries round differently from one batch size or processor to the next.
SAME_PREDICTION_TOLERANCE = 1e-4
_LONGEST_PAUSE = 600  # seconds, between attempts to parse a model whose parser keeps failing
_FAILED = "failed_version"
_BLAMES_ROWS = ("model_refused_input", "non_finite_prediction")


@dataclass(eq=False)
class LoadedModel:
    """A version with its model, in a process that computes."""

    version: ModelVersion
    model: Model  # as checked in this process, with its libraries
    hold: Hold | None = None  # a model may open its files again at any time
    _retries: int = 0
    _next_retry: float = 0.0

    def context(self, scope: Scope, key: bytes, default_background: bool) -> Context:
        sample = self.version.rows.sample
        population = sample if default_background else scope.background
        return Context(
            scope.profile,
            scope.units,
            scope.players,
            scope.background,
            scope.seed,
            by_default=scope.by_default,
            backgrounds=scope.backgrounds,
            has_rivals=scope.has_rivals,
            model=self.model,
            sample=sample,
            population=population,
            key=key,
        )

    def require(self, method: Method[Any], scope: Scope) -> None:
        """Call this before `context`. It raises if the model lacks here what the method needs."""
        if self.model.parse_errors:
            self._parse_again(method.missing_from(self.model.capabilities, scope.units) is not None)
        if (reason := method.missing_from(self.model.capabilities, scope.units)) is None:
            return
        detail = f"This method passed its check at registration, but not here: {reason}."
        if any(issubclass(error, PASSING_ERRORS) for error in self.model.parse_errors):
            raise Unavailable(f"{detail} Try again.", code="model_not_loadable")
        raise Conflict(f"{detail} {libraries_note(self.version)}", code="model_changed")

    def _parse_again(self, is_needed: bool) -> None:
        """Run a parser that raised again, ever less often. An error that keeps coming is the
        model's own, and is left alone, unless it tells of the machine or blocks a request.
        """
        errors = self.model.parse_errors
        is_passing = any(issubclass(error, PASSING_ERRORS) for error in errors)
        if monotonic() < self._next_retry or not (self._retries < 2 or is_passing or is_needed):
            return
        self._next_retry = monotonic() + min(2**self._retries - 1, _LONGEST_PAUSE)
        self._retries += 1
        model = _verified(self.version, self.model.predictor, self.model.workspace)
        if len(model.parse_errors) < len(errors):  # else what was prepared for it stays of use
            self.model = model

    def check_unchanged(self) -> None:
        """Re-score the stored rows, so that a different model is never explained as this one."""
        if predicts_as_stored(self.version, self.model.predictor):
            return
        self.model.workspace.reset(self.model.prepared_bytes)  # it may come from the other model
        changed = f"{self.version.model_id!r} no longer predicts what it did when it was registered"
        if self.version.profile.remote:
            raise RemoteModelError(
                f"The model behind the URL has changed: {changed}. Register it again.",
                code="remote_model_changed",
            )
        raise Conflict(f"{changed}. {libraries_note(self.version)}", code="model_changed")


def load(version: ModelVersion, prepared_bytes: int) -> LoadedModel:
    try:
        hold = Hold(version.folder) if version.source else None
        return replace(_load(version, prepared_bytes), hold=hold)
    except WhyserveError as error:
        if not (version.profile.remote or error.code == STORE_DOWN):
            vars(error)[_FAILED] = version.model_id, version.version
        raise


def failed_version(error: WhyserveError) -> tuple[str, int] | None:
    """The model id and number, if this error came from loading a version in any process."""
    return vars(error).get(_FAILED)


def _load(version: ModelVersion, prepared_bytes: int) -> LoadedModel:
    version.check_files(*version.manifest.files)
    try:
        loaded = load_unchecked(version, prepared_bytes)
        if not version.profile.remote:  # a remote one is checked at every request
            loaded.check_unchanged()
    except Exception as error:
        if stand_in := _load_portable(version, prepared_bytes):
            return stand_in
        # A model that refuses its own stored rows is no fault of the request.
        if isinstance(error, WhyserveError) and error.code not in _BLAMES_ROWS:
            raise
        raise Unavailable(
            f"Version {version.version} of {version.model_id!r} can't be loaded. "
            f"{describe_exception(error)}. {libraries_note(version)}",
            code="model_not_loadable",
        ) from error
    return loaded


def export_portable(folder: Path, model: Model, sample: Floats) -> None:
    """Export a model that is stored as a pickle, which a later library may not open."""
    if any((folder / MODEL_FOLDER).glob("*.pkl")):
        portable.export(folder / portable.FILE, model, sample)


def _load_portable(version: ModelVersion, prepared_bytes: int) -> LoadedModel | None:
    if portable.FILE not in version.manifest.files:
        return None
    model = portable.PortablePredictor(
        version.folder / portable.FILE, version.profile, version.manifest.unseen
    )
    stored = read_reference(version)
    if not same_predictions(predict_sample(version, model, len(stored)), stored):
        return None
    return load_unchecked(version, prepared_bytes, model)


def load_unchecked(
    version: ModelVersion,
    prepared_bytes: int = DEFAULT_PREPARED_BYTES,
    predictor: Predictor | None = None,
) -> LoadedModel:
    with uninterrupted():
        predictor = predictor or open_model(version)
        return LoadedModel(version, _verified(version, predictor, Workspace(prepared_bytes)))


def _verified(version: ModelVersion, predictor: Predictor, workspace: Workspace) -> Model:
    structure = version.profile.structure
    with_structure = bool(structure.tree_size or structure.has_weights)
    return verify(predictor, version.rows.sample, workspace, with_structure=with_structure)


def open_model(version: ModelVersion) -> Predictor:
    manifest = version.manifest
    _check_python(version)
    with importing():
        schema = version.profile.schema.with_texts(manifest.unseen)
        format_ = with_offset(FORMATS[manifest.format], manifest.spec, schema)
        return format_.load(version.folder / MODEL_FOLDER, schema, manifest.spec, manifest.settings)


def _check_python(version: ModelVersion) -> None:
    """Refuse functions that another Python compiled: they may crash, or compute otherwise."""
    then, here = version.manifest.python, platform.python_version()
    pickles = (version.folder / name for name in version.manifest.files if name.endswith(".pkl"))
    if then.split(".")[:2] != here.split(".")[:2] and any(map(holds_bytecode, pickles)):
        raise RuntimeError(f"it holds functions compiled by Python {then}, and this is {here}")


def predicts_as_stored(version: ModelVersion, model: Predictor) -> bool:
    stored = version.rows.predictions
    return same_predictions(predict_sample(version, model, len(stored)), stored, model.rounding)


def predict_sample(version: ModelVersion, model: Predictor, count: int | None = None) -> Floats:
    """Predictions for the first stored rows; by default, as many as take about a second."""
    count = count or 1 + int(1 / max(version.profile.seconds_per_row, 1e-9))
    return model.predict(Batch(version.rows.sample[:count]), model.units[0])


def libraries_note(version: ModelVersion) -> str:
    then = version.manifest.libraries
    here = {name: getattr(sys.modules.get(name), "__version__", then[name]) for name in then}
    named = {name: "scikit-learn" if name == "sklearn" else name for name in then}
    changes = "".join(
        f"It was registered with {named[name]} {then[name]}, and this is {here[name]}. "
        for name in then
        if str(here[name]) != then[name]
    )
    libraries = ", ".join(f"{named[name]} {number}" for name, number in then.items())
    return (
        f"{changes}Register it again, or serve it with the libraries it was registered with: "
        f"{libraries}."
    )


def same_predictions(first: Floats, second: Floats, rounding: float = 0.0) -> bool:
    if first.shape != second.shape:
        return False
    # Measured against the spread, so that a large offset hides no change.
    spread = float(np.ptp(second, axis=0).max())
    return np.allclose(first, second, 1e-5, SAME_PREDICTION_TOLERANCE * spread + rounding + 1e-9)


def default_scope(version: ModelVersion) -> Scope:
    profile = version.profile
    background = version.rows.backgrounds[DEFAULT_BACKGROUND]
    players = modality_of(profile.schema).players(profile.schema.groups)
    return Scope(profile, profile.units[0], players, background, seed=0)


def scope_key(scope: Scope, default_background: bool) -> bytes:
    """Identifies what a method may have prepared for a model."""
    background = b"" if default_background else scope.background.tobytes()
    background += b"rivals" * scope.has_rivals
    return digest(scope.units.encode(), scope.players.of_position.tobytes(), background)


def default_context(loaded: LoadedModel) -> Context:
    scope = default_scope(loaded.version)
    return loaded.context(scope, scope_key(scope, True), default_background=True)
