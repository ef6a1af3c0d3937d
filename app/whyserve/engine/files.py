"""Read a data file as a request's inputs, a piece at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from whyserve.core.errors import InvalidInput
from whyserve.core.inputs import Inputs
from whyserve.engine.reading import InputReader
from whyserve.engine.request import ExplainRequest
from whyserve.readers import Dialect, read_chunks

Request = TypeVar("Request", bound=ExplainRequest)


@dataclass(frozen=True)
class DataFile:
    """A file of rows."""

    path: Path
    dialect: Dialect
    target: str | None  # the column that holds labels

    def request(self, request: Request) -> Request:
        """The request as planning must see it: with rows, and with labels if the file has them."""
        for field in ("instances", "labels"):
            if getattr(request, field):
                message = "with a file, these come from its columns; see target"
                raise InvalidInput.at([field], message)
        return request.model_copy(update={"instances": [], "labels": [] if self.target else None})


def read_inputs(
    reader: InputReader, file: DataFile, max_rows: int | None = None
) -> Iterator[Inputs]:
    start, target = 0, file.target
    for table in read_chunks(
        file.path,
        schema=reader.profile.schema,
        columns=[*filter(None, [target]), *reader.metadata.columns],
        as_written=[
            *filter(None, [reader.id_column, reader.group_by, reader.metadata.query_column])
        ],
        dialect=file.dialect,
        lenient=reader.skip,
        max_rows=max_rows,
        kept=reader.carried_names,
    ):
        notes = getattr(table, "attrs", {})  # an array has none
        reader.warn(notes.get("warnings", ()))
        reader.total_rows = notes.get("total_rows")
        if target and target not in getattr(table, "columns", ()):
            raise InvalidInput.at(["target"], f"the file has no column {target[:100]!r}")
        labels = table.pop(target) if target else None
        if labels is not None:
            reader.labels += labels.astype(object).where(labels.notna(), None).tolist()
        piece, lines = (
            reader.read(table, labels, start),
            np.frombuffer(notes.get("lines", b""), np.int64),
        )
        for row in piece.skipped if len(lines) else ():
            row["line"] = int(lines[row["instance"] - start])
        yield piece
        start += piece.count
    reader.check_id_count(start)
