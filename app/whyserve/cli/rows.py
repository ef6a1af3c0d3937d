"""The rows that a command is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.storage.data import is_in_bucket, real_location


@dataclass(frozen=True)
class Rows:
    location: str  # a file or a folder, local or in a bucket
    target: str | None
    dialect: dict[str, Any]
    keep: list[str]

    @property
    def is_in_bucket(self) -> bool:
        return is_in_bucket(real_location(self.location))

    @property
    def path(self) -> Path:
        if self.is_in_bucket:
            raise InvalidInput(
                "Rows in a bucket give a table: add -o FOLDER/, or a .parquet or .csv."
            )
        return Path(self.location)
