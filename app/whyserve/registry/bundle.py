"""A version that was built and checked beside the caller's model, as one file to upload.

A data file would lose what the caller's rows were like, such as sparseness or a missing marker.
"""

from __future__ import annotations

import errno
import platform
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import (
    Forbidden,
    InvalidInput,
    TooLarge,
    WhyserveError,
    describe_exception,
)
from whyserve.formats.as_data import read_as_data, write_as_data
from whyserve.formats.sklearn.files import MAX_UNPACKED_BYTES
from whyserve.methods.auto import choose_method
from whyserve.model.verify import describe_structure, settled
from whyserve.registry.data import check_background_size
from whyserve.registry.loading import (
    default_context,
    export_portable,
    libraries_note,
    load_unchecked,
    open_model,
    predict_sample,
    same_predictions,
)
from whyserve.registry.reference import REFERENCE
from whyserve.registry.version import (
    MANIFEST,
    MODEL_FOLDER,
    ROWS,
    Manifest,
    ModelVersion,
    hash_files,
)

SUFFIX = ".whyserve"

_EXPECTED = "expected.npy"  # the sender's predictions for the stored sample
_AS_DATA = "as-data"  # marks a bundle that claims to run no code


def pack(version: ModelVersion, path: Path) -> None:
    """Write a version as one file, in formats that run no code if it can be unpacked from those."""
    expected = predict_sample(version, open_model(version))
    try:
        _pack(version, expected, path, as_data=True)
        with TemporaryDirectory() as scratch:
            unpack(path, Path(scratch), trust=False)
    except Exception:  # skops and the allow-list each have their ways to refuse
        _pack(version, expected, path, as_data=False)


def _pack(version: ModelVersion, expected: Floats, path: Path, *, as_data: bool) -> None:
    with TemporaryDirectory() as scratch, ZipFile(path, "w", strict_timestamps=False) as archive:
        folder = shutil.copytree(version.folder, Path(scratch, "version"))
        np.save(folder / _EXPECTED, expected)
        if as_data:
            write_as_data(folder / MODEL_FOLDER)
            (folder / _AS_DATA).touch()
        for file in sorted(filter(Path.is_file, folder.rglob("*"))):
            archive.write(file, file.relative_to(folder))


def unpack(path: Path, folder: Path, *, trust: bool) -> None:
    """Make `folder` a version that loads here and predicts as it did for the sender."""
    try:
        with ZipFile(path) as archive:
            _check_size(archive)
            archive.extractall(folder)
        with ZipFile(folder / ROWS) as arrays:
            _check_size(arrays)
        expected = np.load(folder / _EXPECTED)
        _make_loadable(folder, trust).write(folder)
        _check_and_prepare(folder, expected)
    except WhyserveError as error:
        if isinstance(error, InvalidInput | Forbidden | TooLarge):
            raise
        raise InvalidInput(error.detail, code=error.code) from error  # no retry would help
    except Exception as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise InvalidInput(
            f"The upload is not a whole version, as Client.register sends it. "
            f"{describe_exception(error).replace(f'{folder}/', '')}",
            code="unreadable_model",
        ) from error


def _check_size(archive: ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise TooLarge(f"An upload may unpack to {MAX_UNPACKED_BYTES // 2**30} GB at most.")


def _make_loadable(folder: Path, trust: bool) -> Manifest:
    manifest = Manifest.parse((folder / MANIFEST).read_bytes(), "The upload", check=False)
    if manifest.spec.remote or manifest.profile.remote or manifest.format == "remote":
        raise InvalidInput("A model behind a URL is registered with the remote spec and its data.")
    if (folder / _AS_DATA).exists() or not trust:
        read_as_data(folder / MODEL_FOLDER, manifest.format)
        manifest = manifest.model_copy(update={"python": platform.python_version()})
    for path in list(folder.iterdir()):
        if path.name not in (ROWS, REFERENCE, MODEL_FOLDER):
            path.unlink()
    files = hash_files(folder)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return manifest.model_copy(update={"files": files, "created_at": now})


def _check_and_prepare(folder: Path, expected: Floats) -> None:
    version = ModelVersion.read("upload", 0, folder)
    profile, rows = version.profile, version.rows
    for part in (rows.sample, *rows.backgrounds.values()):
        check_background_size(profile.schema, len(part))
        if part.dtype != np.float64 or part.shape[1:] != (profile.schema.width,) or not len(part):
            raise ValueError("its rows don't fit its schema")
    try:
        loaded = load_unchecked(version)
        predictions = predict_sample(version, loaded.model.predictor, len(expected))
        if not same_predictions(predictions, expected, loaded.model.predictor.rounding):
            raise ValueError("it predicts otherwise than it did for the sender")
        loaded.check_unchanged()
    except Exception as error:
        raise InvalidInput(
            f"The server can't serve this model. {describe_exception(error)}. "
            f"{libraries_note(version)}",
            code="model_not_loadable",
        ) from error
    own = loaded.model.predictor
    if (own.task, own.outputs, own.units) != (profile.task, profile.outputs, profile.units):
        raise ValueError("its outputs are not those that it lists")
    # The profile is made here, since an upload's can't be trusted.
    loaded.model = model = settled(loaded.model, rows.sample)
    structure, capabilities = describe_structure(model, rows.sample), dict(model.capabilities)
    profile = replace(
        profile, capabilities=capabilities, structure=structure, probed=bool(model.probes)
    )
    export_portable(folder, model, rows.sample)
    files = hash_files(folder)
    version.manifest.model_copy(update={"profile": profile, "files": files}).write(folder)
    context = default_context(replace(loaded, version=ModelVersion.read("upload", 0, folder)))
    choose_method(context).prepare(context)
