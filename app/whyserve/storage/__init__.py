"""Where versions and jobs are kept. `open_storage` picks the member for a location."""

import os
import re
from pathlib import Path

from whyserve.core.errors import InvalidInput
from whyserve.storage.base import Storage
from whyserve.storage.folder import FolderStorage

__all__ = ["Storage", "open_storage"]

_URL = r"[A-Za-z][A-Za-z0-9+.-]+:/"  # a Path keeps only one of the two slashes


def open_storage(location: str | os.PathLike[str]) -> Storage:
    if scheme := re.match(_URL, os.fspath(location)):
        raise InvalidInput.at(
            ["registry"],
            f"a registry is a folder, and not a URL such as {scheme[0]}/… "
            "To reach a server, use Client or --url",
        )
    return FolderStorage(Path(location).absolute())
