"""Where a remote model lives, and how to call it."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class RemoteSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    url: str
    protocol: Literal["v1", "v2", "mlflow"]
    revision: str | None = None
