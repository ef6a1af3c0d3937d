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

    def instances(self, model: dict[str, Any], id_column: str | None) -> list[Any]:
        """All the rows as JSON, read for the model that has this description."""
        from whyserve.core.columns import Column
        from whyserve.core.python_values import as_instances
        from whyserve.core.schema import Schema
        from whyserve.engine.request import parse_body
        from whyserve.readers import Dialect, read_table

        columns = (
            Column(
                each["name"],
                each["kind"],
                "object",
                each["categories"] and tuple(each["categories"]),
                shape=tuple(each["shape"] or ()),
                free_text=each["free_text"],
            )
            for each in model["schema"]["columns"]
        )
        table = read_table(
            self.path,
            schema=Schema(tuple(columns)),
            dialect=parse_body(Dialect, self.dialect),
            as_written=[*filter(None, [id_column or model["id_column"]])],
        )
        return as_instances(table, self.location)
