"""Load a stored version into a process that computes."""

from __future__ import annotations

import platform
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, digest
from whyserve.core.columns import knowing
from whyserve.core.errors import (
    Conflict,
    RemoteModelError,
    Unavailable,
    WhyserveError,
    describe_exception,
)
from whyserve.core.imports import importing
from whyserve.core.method import Context, Method, RowMethod, Scope
from whyserve.core.model import Capability, CapabilityName, Model
from whyserve.core.pacing import uninterrupted
from whyserve.formats import FORMATS
from whyserve.formats import portable as lasting
from whyserve.formats.pickling import holds_bytecode
from whyserve.modalities import modality_of
from whyserve.registry.data import DEFAULT_BACKGROUND
from whyserve.registry.reference import read_reference
from whyserve.registry.version import MODEL_FOLDER, ModelVersion
from whyserve.storage import STORE_DOWN
from whyserve.storage.copies import Hold
from whyserve.structure.affine import straight_scope
from whyserve.structure.checks import unlock_capabilities

# Float32 libraries round differently from one batch size or processor to the next.
SAME_PREDICTION_TOLERANCE = 1e-4
_FAILED = "failed_version"
_BLAMES_ROWS = ("model_refused_input", "non_finite_prediction")


@dataclass(frozen=True, eq=False)
class LoadedModel:
    version: ModelVersion
    model: Model
    offers: dict[CapabilityName, Capability]  # as checked in this process, with its libraries
    hold: Hold | None = None  # a model may open its files again at any time

    def context(self, scope: Scope, key: bytes, default_background: bool) -> Context:
        sample = self.version.rows.sample
        population = sample if default_background else scope.background
        return Context(
            **vars(scope),
            model=self.model,
            sample=sample,
            population=population,
            key=key,
            texts=self.version.manifest.unseen,
        )

    def require(self, method: Method[Any], scope: Scope) -> None:
        reads_mixed = isinstance(method, RowMethod) and method.needs in ("trees", "linear")
        if reads_mixed and straight_scope(scope, method.needs):
            return  # that form is checked when it is first used
        mixed = self.model.mixed_profile if reads_mixed else None
        offers = mixed.capabilities if mixed else self.offers
        if method.needs and (reason := offers[method.needs].reason):
            raise Conflict(
                f"This method passed its check at registration, but not here: {reason}. "
                f"{libraries_note(self.version)}",
                code="model_changed",
            )

    def check_unchanged(self) -> None:
        """Re-score the stored rows, so that a different model is never explained as this one."""
        if predicts_as_stored(self.version, self.model):
            return
        self.model.limit_prepared(self.model.prepared_bytes)  # it may come from the other model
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
        if stand_in := _lasting(version, prepared_bytes):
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


def keep_lasting(folder: Path, model: Model, sample: Floats) -> None:
    """A library's own file opens in its later releases. A pickle may not."""
    if any((folder / MODEL_FOLDER).glob("*.pkl")):
        lasting.write_lasting(folder / lasting.FILE, model, sample)


def _lasting(version: ModelVersion, prepared_bytes: int) -> LoadedModel | None:
    if lasting.FILE not in version.manifest.files:
        return None
    model = lasting.LastingModel(version.folder / lasting.FILE, version.profile)
    stored = read_reference(version)
    if not same_predictions(predict_sample(version, model, len(stored)), stored):
        return None
    return load_unchecked(version, prepared_bytes, model)


def load_unchecked(
    version: ModelVersion, prepared_bytes: int | None = None, model: Model | None = None
) -> LoadedModel:
    with knowing(version.manifest.unseen), uninterrupted():
        model = model or open_model(version)
        if prepared_bytes is not None:
            model.limit_prepared(prepared_bytes)
        return LoadedModel(version, model, unlock_capabilities(model, version.rows.sample))


def open_model(version: ModelVersion) -> Model:
    manifest = version.manifest
    _check_python(version)
    with knowing(manifest.unseen), importing():
        return FORMATS[manifest.format].load(
            version.folder / MODEL_FOLDER, version.profile.schema, manifest.spec, manifest.settings
        )


def _check_python(version: ModelVersion) -> None:
    """Another release's bytecode may crash, or compute something else."""
    then, here = version.manifest.python, platform.python_version()
    pickles = (version.folder / name for name in version.manifest.files if name.endswith(".pkl"))
    if then.split(".")[:2] != here.split(".")[:2] and any(map(holds_bytecode, pickles)):
        raise RuntimeError(f"it holds functions compiled by Python {then}, and this is {here}")


def predicts_as_stored(version: ModelVersion, model: Model) -> bool:
    stored = version.rows.predictions
    return same_predictions(predict_sample(version, model, len(stored)), stored)


def predict_sample(version: ModelVersion, model: Model, count: int | None = None) -> Floats:
    """For the first stored rows; by default, as many as take about a second."""
    count = count or 1 + int(1 / max(version.profile.seconds_per_row, 1e-9))
    with knowing(version.manifest.unseen):
        return model.predict(version.rows.sample[:count], model.units[0])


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


def same_predictions(first: Floats, second: Floats) -> bool:
    if first.shape != second.shape:
        return False
    # Measured against the spread, so that a large offset hides no change.
    spread = float(np.ptp(second, axis=0).max())
    return np.allclose(first, second, rtol=1e-5, atol=SAME_PREDICTION_TOLERANCE * spread + 1e-9)


def default_scope(version: ModelVersion) -> Scope:
    profile = version.profile
    background = version.rows.backgrounds[DEFAULT_BACKGROUND]
    players = modality_of(profile.schema).players(profile.schema.groups)
    return Scope(profile, profile.units[0], players, background, seed=0)


def scope_key(scope: Scope, default_background: bool) -> bytes:
    """Identifies what a method may have prepared for a model."""
    background = b"" if default_background else scope.background.tobytes()
    return digest(scope.units.encode(), scope.players.of_position.tobytes(), background)


def default_context(loaded: LoadedModel) -> Context:
    scope = default_scope(loaded.version)
    return loaded.context(scope, scope_key(scope, True), default_background=True)
