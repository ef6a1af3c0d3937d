"""What a user may say about a model at registration. Every field is optional."""

import os
from types import ModuleType
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    model_validator,
)

from whyserve.core.units import Units
from whyserve.model.actions import ActionsSpec
from whyserve.model.remote import RemoteSpec

Task = Literal["regression", "classification", "multilabel"]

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


_Side = Annotated[int, Field(ge=1, le=2_048)]


class ImageSpec(BaseModel):
    """How an image becomes the tensor."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    size: tuple[_Side, _Side] = Field(description="Height and width.")
    mean: list[float] = Field([0.0] * 3, description="Of values from 0 to 1. One number for grey.")
    std: list[Annotated[float, Field(gt=0)]] = [1.0] * 3
    resize: _Side | None = Field(
        None,
        description="Scale the shorter side to this, and cut out the middle. Default: stretch.",
    )
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    channels_last: bool = False

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean):
            raise ValueError("mean and std each hold three numbers, or one for a grey image")
        if self.resize and self.resize < max(self.size):
            raise ValueError("resize must be at least as large as size")
        return self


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
    keep_columns: list[str] = Field([], description="Stored though the model doesn't read them.")
    decision: DecisionSpec | None = Field(None, description="What is done with the score.")
    free_text: list[str] = Field([], description="Columns that are explained word by word.")
    image: ImageSpec | None = Field(None, description="Where the model doesn't carry this itself.")
    actions: ActionsSpec | None = Field(None, description="What a counterfactual may change.")
    # These two are no part of the stored spec, and so of the fingerprint.
    tags: Tags = Field({}, max_length=100, exclude=True, description="Shown with the version.")
    code: Annotated[list[str], BeforeValidator(_code_entries)] = Field(
        [], exclude=True, description="Modules, files or folders to store with the model."
    )
    _labels: Any = PrivateAttr(None)

    @property
    def given_labels(self) -> Any:
        """While a model is being stored: its labels, which may show what its outputs mean."""
        return self._labels

    def with_labels(self, labels: Any) -> Self:
        copy = self.model_copy()
        copy._labels = labels
        return copy
