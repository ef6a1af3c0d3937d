"""What a user may say about a model at registration. Every field is optional."""

import os
from types import ModuleType
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from whyserve.core.remote import RemoteSpec
from whyserve.core.units import Units

Task = Literal["regression", "classification"]

Tags = dict[
    Annotated[str, StringConstraints(min_length=1, max_length=100)],
    Annotated[str, StringConstraints(max_length=1_000)],
]


_Outcome = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00]*$")]


def _code_entries(given: Any) -> Any:
    """One or several, each a name, a path or a module."""
    entries = given if isinstance(given, list | tuple) else [given]
    entries = [entry.__name__ if isinstance(entry, ModuleType) else entry for entry in entries]
    return [os.fspath(entry) if isinstance(entry, os.PathLike) else entry for entry in entries]


class GatesSpec(BaseModel):
    model_config = ConfigDict(extra="forbid")

    module: str = Field(description="The submodule that outputs the weights.")
    fields: list[str] | None = Field(None, description="The field of each weight.")


class ReasonSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    code: str | None = None
    text: str | None = Field(None, description="`{value}` stands for the row's value.")
    if_missing: str | None = Field(None, description="The text when the value is missing.")


class DecisionSpec(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    output: str | None = Field(None, description="Default: the positive class, or the only output.")
    threshold: float = Field(description="A score equal to it is above.")
    above: _Outcome = "above"
    below: _Outcome = "below"
    units: Units | None = Field(None, description="Default: probability for a classifier.")


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    target: str | list[str] | None = Field(None, description="The column that holds labels.")
    background: Any = Field(None, description="Rows, or how many to sample (default 100).")
    backgrounds: dict[str, Any] = Field({}, description="More backgrounds, by name.")
    groups: dict[str, list[str]] = Field({}, description="Columns explained as one player.")
    categorical: list[str] = Field([], description="Number-coded columns that are categories.")
    derived: dict[str, list[str]] = Field(
        {}, description="The raw columns that each column made by your own step reads."
    )
    task: Task | None = None
    outputs: list[str] | None = Field(None, description="Output or class names.")
    output_units: Literal["log_odds", "margin", "probability", "log_value", "value"] | None = None
    missing: float | None = Field(None, allow_inf_nan=False, description="XGBoost's sentinel.")
    inputs: dict[str, list[str]] | Literal["dict"] | None = None
    gates: GatesSpec | None = None
    reasons: dict[str, ReasonSpec] = Field({}, description="Wording by feature or group.")
    remote: RemoteSpec | None = None
    id_column: str | None = Field(None, description="A column that names the row, and no feature.")
    decision: DecisionSpec | None = Field(None, description="What is done with the score.")
    # These two are no part of the stored spec, and so of the fingerprint.
    tags: Tags = Field({}, max_length=100, exclude=True, description="Shown with the version.")
    code: Annotated[list[str], BeforeValidator(_code_entries)] = Field(
        [], exclude=True, description="Modules, files or folders to store with the model."
    )
