"""The wide table of a caller's rows, from a job. The kept columns never leave this process."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from whyserve.client.connection import Connection
from whyserve.client.jobs import Job
from whyserve.core.errors import DataWarning
from whyserve.core.heavy import is_frame
from whyserve.core.python_values import as_instances, flat_rows
from whyserve.presentation.frames import Source
from whyserve.presentation.progress import OnProgress


def transform(
    connection: Connection,
    model: dict[str, Any],
    rows: Any,
    keep: Sequence[str],
    fields: dict[str, Any],
    fresh: bool,
    on_progress: OnProgress,
) -> Any:
    """`model` is the version's description."""
    columns = model["schema"]["columns"]
    source = Source(rows, keep, fields.get("id_column") or model.get("id_column"))
    names = [column["name"] for column in columns]
    names += filter(None, map(fields.get, ("time_column", "score_column")))
    if fields.get("record"):
        names += filter(None, [*model.get("attributes", []), model.get("query_column")])
    given = [] if source.is_empty else source.features(names)
    fields = fields | {"model_id": model["id"], "model_version": model["version"]}
    if (content := _as_parquet(given)) is None:
        instances = as_instances(flat_rows(given, lambda: columns))
        job = Job.of_body(connection, fields | {"instances": instances}, fresh)
    else:
        job = Job.of_file(connection, fields, ("rows.parquet", content), {}, fresh)
    summary = job.download(file := io.BytesIO(), "parquet", "wide", on_progress)
    for text in summary["warnings"]:
        warnings.warn(text, DataWarning, stacklevel=3)
    table = pq.read_table(file).replace_schema_metadata()
    table = table.select(table.column_names[table.column_names.index("output") :])
    outputs = len(summary["request"]["outputs"] or [None])
    shares = np.where(table["output"].is_null(), outputs, 1)  # a skipped row has only one
    return source.joined(table, (shares.cumsum() - 1) // outputs, fields.get("ids"))


def _as_parquet(rows: Any) -> bytes | None:
    """A table of plain columns. Anything else goes as JSON, which is far slower."""
    is_table = is_frame(rows) or hasattr(rows, "to_pandas")
    if not is_table or (is_frame(rows) and not all(isinstance(name, str) for name in rows)):
        return None
    try:
        table = (
            pa.Table.from_pandas(rows, preserve_index=False) if is_frame(rows) else pa.table(rows)
        )
    except (pa.ArrowException, ValueError):  # the server will say which cell is at fault
        return None
    if any(sign in str(table.schema.types) for sign in ("struct", "extension", "binary")):
        return None
    pq.write_table(table, file := io.BytesIO(), use_dictionary=False)
    return file.getvalue()
