"""Open uploads in a process of their own, since a file may crash a library or keep it busy."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from whyserve.backends.pool import ProcessPool
from whyserve.core.errors import InvalidInput, TimedOut, Unavailable
from whyserve.registry import Registry
from whyserve.registry.data import DataWarning
from whyserve.tables import Dialect

T = TypeVar("T")

UPLOAD_SECONDS = 600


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


async def run_apart(function: Callable[..., T], *arguments: Any) -> T:
    process = ProcessPool(1)
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            return await process.run(function, *arguments)
    except TimeoutError:
        raise TimedOut(
            f"Taking in the upload took more than {UPLOAD_SECONDS} s, and was stopped. "
            "The command line has no such limit with --registry."
        ) from None
    except Unavailable as error:
        if error.code not in ("worker_crashed", "worker_failed"):
            raise
        raise InvalidInput(
            "The upload crashed the process that opened it, so nothing was stored.",
            code="unreadable_upload",
        ) from error
    finally:
        await process.close()


def _register(folder: Path, upload: Upload) -> tuple[int, list[str]]:
    files = (upload.model_id, upload.model, upload.data)
    options = {"trust": upload.trust, "dialect": upload.dialect, **upload.spec}
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as guesses:
        version = Registry(folder).register(*files, **options)
    return version.version, [str(guess.message) for guess in guesses]
