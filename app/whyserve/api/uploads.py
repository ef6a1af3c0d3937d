"""Register an uploaded model."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyserve.core.errors import DataWarning
from whyserve.readers import Dialect
from whyserve.registry import Registry, bundle
from whyserve.registry.version import ModelVersion
from whyserve.storage import StoreDown
from whyserve.storage.files import storing
from whyserve.workers.isolated import run_in_subprocess


@dataclass(frozen=True)
class Upload:
    model_id: str
    model: Path | None
    data: Path | None
    spec: dict[str, Any]
    dialect: Dialect
    trust: bool
    if_changed: bool

    @property
    def is_bundle(self) -> bool:
        return self.model is not None and self.model.suffix == bundle.SUFFIX


async def register_upload(registry: Registry, upload: Upload) -> tuple[int, list[str]]:
    """Register in a subprocess. Returns the version's number, and warnings about its data file."""
    try:
        return await run_in_subprocess(_register, registry.storage.location, upload)
    finally:
        with suppress(StoreDown):
            await registry.storage.call(registry.forget)


def _register(location: str, upload: Upload) -> tuple[int, list[str]]:
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
        version = _store(Registry(location), upload)
    return version.version, [str(w.message) for w in caught if w.category is DataWarning]


def _store(registry: Registry, upload: Upload) -> ModelVersion:
    if upload.model and upload.is_bundle:
        with storing("The model"), registry.staging() as staging:
            bundle.unpack(upload.model, built := staging / "version", trust=upload.trust)
            return registry.publish(upload.model_id, built, if_changed=upload.if_changed)
    options: dict[str, Any] = {
        "trust": upload.trust,
        "dialect": upload.dialect,
        "if_changed": upload.if_changed,
    }
    return registry.register(upload.model_id, upload.model, upload.data, **options, **upload.spec)
