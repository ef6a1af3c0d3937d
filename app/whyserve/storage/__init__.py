"""Where versions and jobs are kept. `open_storage` picks the member for a location."""

import os
import re
from pathlib import Path

from whyserve.core.errors import InvalidInput, require
from whyserve.storage.base import STORE_DOWN, Storage, StoreDown
from whyserve.storage.folder import FolderStorage

__all__ = ["STORE_DOWN", "Storage", "StoreDown", "open_storage"]

URL = r"[A-Za-z][A-Za-z0-9+.-]+:/"  # a Path keeps only one of the two slashes
BUCKET_URL = r"(?i:(s3|gs|az))://?([A-Za-z0-9][\w.-]*)((?:/[^/?#]+)*)/?"


def open_storage(location: str | os.PathLike[str]) -> Storage:
    if bucket := re.fullmatch(BUCKET_URL, os.fspath(location)):
        require("obstore", "cloud")
        from whyserve.storage.bucket import BucketStorage

        return BucketStorage(f"{bucket[1].lower()}://{bucket[2]}", bucket[3].strip("/"))
    if scheme := re.match(URL, os.fspath(location)):
        raise InvalidInput.at(
            ["registry"],
            f"a registry is a folder, or s3://BUCKET/PREFIX, gs://… or az://…, and not this URL "
            f"({scheme[0]}/…). To reach a server, use Client or --url",
        )
    return FolderStorage(Path(location).absolute())
