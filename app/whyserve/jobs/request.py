"""The body of POST /jobs."""

from pydantic import Field, StrictStr

from whyserve.engine.request import ExplainRequest

MAX_KEPT = 1_000


class JobRequest(ExplainRequest):
    keep: list[StrictStr] = Field(
        [],
        max_length=MAX_KEPT,
        fail_fast=True,
        description="Columns of the rows to carry to the wide table. They needn't be features.",
    )
    source: StrictStr | None = Field(
        None,
        description="In place of rows: a Parquet file or folder under the server's `--data-roots`.",
    )
    destination: StrictStr | None = Field(
        None, description="With `source`: a new folder there, for the wide table as Parquet parts."
    )
