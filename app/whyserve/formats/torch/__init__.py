"""PyTorch modules and exported programs. Only the other files here import torch."""

import zipfile
from pathlib import Path
from typing import Any

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput, require
from whyserve.core.schema import Schema
from whyserve.formats.base import Format, FormatState, comes_from
from whyserve.model.predictor import Predictor
from whyserve.model.spec import Spec


class TorchFormat(Format):
    name = "torch"

    def claims(self, model: Any) -> bool:
        if not comes_from(model, "torch"):
            return False
        torch = require("torch", "torch")
        return isinstance(model, torch.nn.Module | torch.export.ExportedProgram)

    def id_columns(self, model: Any, schema: Schema, sample: Floats, spec: Spec) -> list[str]:
        from whyserve.formats.torch.id_columns import id_columns

        return id_columns(model, schema, sample, spec)

    def save(
        self, model: Any, folder: Path, schema: Schema, sample: Floats, spec: Spec
    ) -> FormatState:
        from whyserve.formats.torch.saving import save

        return save(model, folder, schema, sample, spec)

    def load(self, folder: Path, schema: Schema, spec: Spec, settings: FormatState) -> Predictor:
        require("torch", "torch")
        from whyserve.formats.torch.model import TorchModel

        return TorchModel(folder, schema, settings)


def read_exported(path: Path) -> Any:
    return require("torch", "torch").export.load(path)


def read_pickled_module(path: Path) -> Any:
    """A file from `torch.save(module)` or `torch.jit.save`."""
    torch = require("torch", "torch")
    if _is_torchscript(path):
        return torch.jit.load(path, map_location="cpu")
    way_out = "Register the live module, or a .pt2 file from torch.export.save."
    try:
        module = torch.load(path, map_location="cpu", weights_only=False)
    except (AttributeError, ModuleNotFoundError) as error:
        raise InvalidInput(
            f"{path.name!r} needs the model's class, which can't be imported here ({error}). "
            f"{way_out}",
            code="unreadable_model",
        ) from error
    if not isinstance(module, torch.nn.Module):
        raise InvalidInput(
            f"{path.name!r} holds weights (a {type(module).__name__}) without the code that uses "
            f"them. {way_out}",
            code="unsupported_model",
        )
    return module


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())
