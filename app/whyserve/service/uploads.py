"""Register an uploaded model in a process of its own, since its file may crash a library."""

from __future__ import annotations

import asyncio
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyserve.backends.pool import ProcessPool
from whyserve.core.errors import InvalidInput, TimedOut, Unavailable
from whyserve.registry import Registry
from whyserve.registry.data import DataWarning
from whyserve.tables import Dialect

REGISTRATION_SECONDS = 600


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
    process = ProcessPool(1)
    try:
        async with asyncio.timeout(REGISTRATION_SECONDS):
            return await process.run(_register, registry.path, upload)
    except TimeoutError:
        raise TimedOut(
            f"Registration took more than {REGISTRATION_SECONDS} s and was stopped. "
            "Use `whyserve register --registry`, which has no limit."
        ) from None
    except Unavailable as error:
        if error.code not in ("worker_crashed", "worker_failed"):
            raise
        raise InvalidInput(
            "Loading or running this model crashed its process, so it was not registered.",
            code="unreadable_model",
        ) from error
    finally:
        await process.close()
        registry.forget()


def _register(folder: Path, upload: Upload) -> tuple[int, list[str]]:
    files = (upload.model_id, upload.model, upload.data)
    options = {"trust": upload.trust, "dialect": upload.dialect, **upload.spec}
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as guesses:
        version = Registry(folder).register(*files, **options)
    return version.version, [str(guess.message) for guess in guesses]
