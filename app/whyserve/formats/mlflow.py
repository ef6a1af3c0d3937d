"""Open an MLflow model folder or URI as the model inside it.

The folder's files go through the same readers and trust rules as any other file. MLflow's own
loaders are not used, since they import whatever the folder names.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception, require
from whyserve.core.heavy import pd
from whyserve.formats.base import Source

Description = dict[str, Any]  # the contents of a folder's MLmodel file

_SCHEMES = ("models:/", "runs:/")
# The key under which each flavour names its model file or folder.
_FILE_KEYS = {
    "xgboost": "data",
    "lightgbm": "data",
    "catboost": "data",
    "sklearn": "pickled_model",
    "pytorch": "model_data",
    "onnx": "data",
}
_DTYPES = {"float": "float32", "double": "float64", "integer": "int32", "long": "int64"}


def is_mlflow(location: str | Path) -> bool:
    return str(location).startswith(_SCHEMES) or Path(location).is_dir()


def open_mlflow(location: str, read_file: Callable[..., Any], *, trust: bool) -> Source:
    try:
        if not location.startswith(_SCHEMES):
            folder = Path(location).resolve()
            return _open_folder(folder, {"folder": folder.name}, read_file, trust)
        with TemporaryDirectory() as scratch:
            folder, origin = _download(location, scratch)
            return _open_folder(folder, origin, read_file, trust)
    except WhyserveError:
        raise
    except Exception as error:
        hint = "Is MLFLOW_TRACKING_URI set to its registry? " * location.startswith(_SCHEMES)
        raise InvalidInput(
            f"The MLflow model {location!r} can't be read. {hint}{describe_exception(error)}",
            code="unreadable_model",
        ) from error


def _download(uri: str, scratch: str) -> tuple[Path, dict[str, Any]]:
    """An alias is resolved first, so that the recorded version is the one that is fetched."""
    mlflow = require("mlflow", "mlflow")
    origin: dict[str, Any] = {"uri": uri}
    if uri.startswith("models:/") and (version := _registered_version(mlflow.MlflowClient(), uri)):
        origin |= {"name": version.name, "version": int(version.version)}
        uri = f"models:/{version.name}/{version.version}"
    return Path(mlflow.artifacts.download_artifacts(uri, dst_path=scratch)).resolve(), origin


def _registered_version(client: Any, uri: str) -> Any:
    """None for a logged model's id, which is in no registry."""
    name, _, which = uri.removeprefix("models:/").partition("/")
    if "@" in name:
        return client.get_model_version_by_alias(*name.rsplit("@", 1))
    if not which:
        return None
    if which.isdecimal():
        return client.get_model_version(name, which)
    versions = client.get_latest_versions(name, None if which.lower() == "latest" else [which])
    if not versions:
        raise InvalidInput(f"The MLflow model {name!r} has no version at {which!r}.")
    return max(versions, key=lambda version: int(version.version))


def _open_folder(
    folder: Path, origin: dict[str, Any], read_file: Callable[..., Any], trust: bool
) -> Source:
    if not (folder / "MLmodel").is_file():
        raise InvalidInput(
            f"The folder {folder.name!r} has no MLmodel file. Give a model file, or the folder "
            "of an MLflow model.",
            code="unsupported_model",
        )
    description = require("yaml", "mlflow").safe_load((folder / "MLmodel").read_text("utf-8"))
    flavour = _flavour(description)
    settings = description["flavors"][flavour]
    with _importable(_inside(folder, settings["code"]) if trust and settings.get("code") else None):
        model = read_file(_model_file(folder, settings[_FILE_KEYS[flavour]]), trust=trust)
    inputs = json.loads((description.get("signature") or {}).get("inputs") or "[]")
    by_column = [entry for entry in inputs if "name" in entry and entry["type"] != "tensor"]
    known = ("run_id", "model_id", "model_uuid", "utc_time_created")
    facts = {key: str(description[key]) for key in known if description.get(key)}
    return Source(
        model,
        columns=[str(entry["name"]) for entry in by_column] or None,
        example=_example(folder, description, inputs),
        origin={"mlflow": {**origin, "flavor": flavour, **facts}},
    )


def _flavour(description: Description) -> str:
    for flavour in _FILE_KEYS:
        if flavour in description["flavors"]:
            return flavour
    raise InvalidInput(
        f"This MLflow model has the flavours {', '.join(description['flavors'])}, and whyserve "
        f"opens {', '.join(_FILE_KEYS)}. Start it with `mlflow models serve`, and register that "
        "URL with the remote spec.",
        code="unsupported_model",
    )


def _model_file(folder: Path, name: str) -> Path:
    path = _inside(folder, name)
    if not path.is_dir():
        return path
    return _inside(path, "model.pt2" if (path / "model.pt2").exists() else "model.pth")


def _inside(folder: Path, name: str) -> Path:
    path = folder / name
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InvalidInput(f"The MLmodel file names {name!r}, which is outside its folder.")
    return path


@contextmanager
def _importable(code: Path | None) -> Iterator[None]:
    """Let a pickle find the modules that were logged beside it."""
    added = [str(code)] if code else []
    sys.path[:0] = added
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)


def _example(folder: Path, description: Description, inputs: list[dict[str, Any]]) -> Any:
    """The input example as a table or an array, in the types of the signature."""
    info = description.get("saved_input_example_info")
    if not info:
        return None
    example = json.loads(_inside(folder, info["artifact_path"]).read_text("utf-8"))
    example = example["inputs"] if info.get("params") else example
    if info["type"] == "dataframe":
        return _typed(pd.DataFrame(example["data"], columns=example.get("columns")), inputs)
    if info["type"] == "ndarray" and isinstance(example, list):
        tensor = inputs[0].get("tensor-spec", {}) if inputs else {}
        return np.array(example, dtype=tensor.get("dtype"))
    if info["type"] == "json_object":
        rows = example if isinstance(example, list) else [example]
        if all(
            isinstance(row, dict) and all(map(pd.api.types.is_scalar, row.values())) for row in rows
        ):
            return _typed(pd.DataFrame(rows), inputs)
    return None


def _typed(frame: pd.DataFrame, inputs: list[dict[str, Any]]) -> pd.DataFrame:
    for entry in inputs:
        name, kind = entry.get("name"), entry["type"]
        if name not in frame:
            continue
        if kind == "datetime":
            frame[name] = pd.to_datetime(frame[name])
        elif kind == "string":
            frame[name] = frame[name].astype(object)
        elif kind in ("float", "double") or (kind in _DTYPES and frame[name].notna().all()):
            frame[name] = frame[name].astype(np.dtype(_DTYPES[kind]))
    return frame
