"""Turn what a user hands over (an object, a file, a folder or a URI) into a live model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyserve.core.errors import Forbidden, InvalidInput, WhyserveError, describe_exception
from whyserve.core.heavy import joblib
from whyserve.formats.base import Source
from whyserve.formats.catboost import read_catboost
from whyserve.formats.lightgbm import read_lightgbm
from whyserve.formats.mlflow import is_mlflow, open_mlflow
from whyserve.formats.onnx import read_onnx, read_trusted_onnx
from whyserve.formats.sklearn import read_skops, read_trusted_skops
from whyserve.formats.torch import read_exported, read_pickled_module
from whyserve.formats.transformers import is_saved_pipeline, open_pipeline
from whyserve.formats.xgboost import read_xgboost
from whyserve.model.spec import Spec


@dataclass(frozen=True)
class Reader:
    suffixes: tuple[str, ...]
    read: Callable[[Path], Any]
    runs_code: bool = False
    read_trusted: Callable[[Path], Any] | None = None  # takes files that `read` refuses


def _read_booster(path: Path) -> Any:
    """All three libraries' users give their files these endings."""
    with path.open("rb") as file:
        start = file.read(4)
    return {b"tree": read_lightgbm, b"CBM1": read_catboost}.get(start, read_xgboost)(path)


READERS: list[Reader] = [
    Reader((".skops",), read_skops, read_trusted=read_trusted_skops),
    Reader((".json", ".ubj", ".xgb"), read_xgboost),
    Reader((".bst", ".model"), _read_booster),
    Reader((".txt", ".lgb"), read_lightgbm),
    Reader((".cbm", ".cb"), read_catboost),
    Reader((".onnx",), read_onnx, read_trusted=read_trusted_onnx),
    Reader((".joblib", ".pkl", ".pickle"), lambda path: joblib.load(path), runs_code=True),
    Reader((".pt2",), read_exported, runs_code=True),
    Reader((".pt", ".pth"), read_pickled_module, runs_code=True),
]


def check_source(model: Any, spec: Spec, *, trust: bool) -> None:
    """Refuse what can be refused without opening a file."""
    if spec.remote is not None and model is not None:
        raise InvalidInput("Give a model or the remote spec, not both.")
    if spec.remote is None and model is None:
        raise InvalidInput("Give a model, or the remote spec for one behind a URL.")
    if isinstance(model, str | Path) and not (is_mlflow(model) or is_saved_pipeline(model)):
        _reader_for(Path(model), trust=trust)


def open_source(model: Any, spec: Spec, *, trust: bool) -> Source:
    """`trust` allows files that run code when they are loaded."""
    check_source(model, spec, trust=trust)
    if spec.remote is not None:
        return Source(spec.remote)
    if not isinstance(model, str | Path):
        return Source(model)
    path = Path(model)
    if is_saved_pipeline(path):
        return Source(_reading(open_pipeline, path), origin={"file": path.name})
    if is_mlflow(model):
        return open_mlflow(str(model), read_file, trust=trust)
    return Source(read_file(path, trust=trust), origin={"file": path.name})


def _reader_for(path: Path, *, trust: bool) -> Reader:
    if not path.is_file():
        raise InvalidInput(f"There is no model file {str(path)!r}.")
    reader = next((r for r in READERS if path.suffix.lower() in r.suffixes), None)
    if reader is None:
        known = ", ".join(suffix for r in READERS for suffix in r.suffixes)
        raise InvalidInput(
            f"The model file {path.name!r} must end in one of: {known}.", code="unsupported_model"
        )
    if reader.runs_code and not trust:
        raise Forbidden(
            f"Loading {path.name!r} runs code from the file. If you trust it, pass --trust "
            "(trust=True in Python); for uploads, the operator starts the server with "
            "--trust-uploads. Or save the model in a format that holds only data, such as skops.",
            code="untrusted_model_file",
        )
    return reader


def read_file(path: Path, *, trust: bool) -> Any:
    reader = _reader_for(path, trust=trust)
    return _reading(reader.read_trusted if trust and reader.read_trusted else reader.read, path)


def _reading(read: Callable[[Path], Any], path: Path) -> Any:
    try:
        return read(path)
    except WhyserveError:
        raise
    except Exception as error:
        raise InvalidInput(
            f"The model file {path.name!r} can't be read. {describe_exception(error)}",
            code="unreadable_model",
        ) from error
