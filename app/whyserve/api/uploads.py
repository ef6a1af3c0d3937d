"""Register an uploaded model."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyserve.backends.apart import run_apart
from whyserve.registry import Registry
from whyserve.registry.data import DataWarning
from whyserve.tables import Dialect


@dataclass(frozen=True)
class Upload:
    model_id: str
    model: Path | None
    data: Path | None
    spec: dict[str, Any]
    dialect: Dialect
    trust: bool


async def register_upload(registry: Registry, upload: Upload) -> tuple[int, list[str]]:
    """The new version's number, and what had to be guessed about its data file."""
    try:
        return await run_apart(_register, registry.path, upload)
    finally:
        registry.forget()


def _register(folder: Path, upload: Upload) -> tuple[int, list[str]]:
    files = (upload.model_id, upload.model, upload.data)
    options = {"trust": upload.trust, "dialect": upload.dialect, **upload.spec}
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as guesses:
        version = Registry(folder).register(*files, **options)
    return version.version, [str(guess.message) for guess in guesses]
