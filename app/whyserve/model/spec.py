"""What a user may say about a model at registration. Every field is optional."""

import os
import re
from collections.abc import Callable
from types import ModuleType
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from whyserve.core.units import Units
from whyserve.model.actions import ActionsSpec
from whyserve.model.axes import AxesSpec
from whyserve.model.ranking import RankingSpec
from whyserve.model.remote import RemoteSpec

Task = Literal["regression", "classification", "multilabel", "generation"]
Side = Literal["low", "high"]

# An output's name, or the model's own label for it, such as 1.0 or true.
OutputName = Annotated[
    str,
    BeforeValidator(
        lambda label: str(label) if isinstance(label, int | float | np.generic) else label,
        json_schema_input_type=str | float | bool,
    ),
]

Tags = dict[
    Annotated[str, StringConstraints(min_length=1, max_length=100)],
    Annotated[str, StringConstraints(max_length=1_000)],
]


_Outcome = Annotated[str, StringConstraints(min_length=1, max_length=100, pattern=r"^[^\x00]*$")]
_SIDES_SAID: dict[Side, re.Pattern[str]] = {
    "low": re.compile(r"\b(too (low|few|little|small|short|young)|insufficient)\b", re.I),
    "high": re.compile(r"\b(too (high|many|much|large|big|long|old)|excessive)\b", re.I),
}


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
    text: str | None = Field(
        None,
        description="For the adverse outcome. For a number, only on the side of the median where "
        "it is usually adverse. `{value}` stands for the row's value.",
    )
    high: str | None = Field(None, description="For the adverse outcome, above the median.")
    low: str | None = Field(None, description="For the adverse outcome, below the median.")
    if_missing: str | None = Field(None, description="For the adverse outcome, with no value.")
    neutral: str | None = Field(None, description="Wherever none of the others applies.")

    @property
    def has_adverse_text(self) -> bool:
        return bool(self.text or self.high or self.low or self.if_missing)

    @property
    def side_said(self) -> Side | None:
        """The side that `text` names outright, as "too low" does."""
        said = [side for side, words in _SIDES_SAID.items() if words.search(self.text or "")]
        return said[0] if len(said) == 1 else None

    @property
    def has_sides(self) -> bool:
        return bool(self.high or self.low or self.side_said)


class GivenDecision(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    output: OutputName | None = Field(
        None, description="Default: the positive class, the only output, or each label for itself."
    )
    threshold: float | None = Field(
        None, description="A score equal to it is above. Default: the model's own, if it has one."
    )
    thresholds: dict[OutputName, float] | None = Field(
        None, description="A multi-label model's labels that have a threshold of their own."
    )
    above: _Outcome = "above"
    below: _Outcome = "below"
    units: Units | None = Field(None, description="Default: probability for a classifier.")
    adverse: Literal["above", "below"] | None = Field(
        None, description="The outcome that the reasons' texts are worded for."
    )


class DecisionSpec(GivenDecision):
    """A version's decision, with its defaults filled in."""

    threshold: float = Field(description="A score equal to it is above.")

    def threshold_of(self, output: str) -> float:
        """What an explanation of this output has its `decision_score` held against."""
        return (self.thresholds or {}).get(output, self.threshold)

    def on(self, label: str) -> Self:
        """One label's own decision, out of a decision that has no `output` and so is on each."""
        own = {"output": label, "threshold": self.threshold_of(label), "thresholds": None}
        return self.model_copy(update=own)


class OffsetSpec(BaseModel):
    """A column that is added to the model's margin."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    column: str
    log: bool = Field(False, description="Add its logarithm, as for an exposure.")


_Side = Annotated[int, Field(ge=1, le=2_048)]


class ImageSpec(BaseModel):
    """How an image becomes the tensor."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    size: tuple[_Side, _Side] = Field(description="Height and width.")
    mean: list[float] = Field([0.0] * 3, description="Of values from 0 to 1. One number for grey.")
    std: list[Annotated[float, Field(gt=0)]] = [1.0] * 3
    resize: _Side | tuple[_Side, _Side] | None = Field(
        None,
        description="Scale the shorter side to this, or the image to cover this height and width, "
        "and cut out the middle. Default: stretch.",
    )
    crop_mode: Literal["center", "squash", "border"] = Field(
        "center",
        description="`squash` stretches the image to `resize`. `border` fits all of it inside, "
        "with the mean colour around it.",
    )
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    channels_last: bool = False
    ground: Literal["white", "black"] = Field("white", description="Under a transparent image.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean):
            raise ValueError("mean and std each hold three numbers, or one for a grey image")
        box = (self.resize,) * 2 if isinstance(self.resize, int) else self.resize or self.size
        if box[0] < self.size[0] or box[1] < self.size[1]:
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
    task: Annotated[
        Task | None,
        BeforeValidator(
            lambda given: given, json_schema_input_type=Literal[Task, "ranking"] | None
        ),
    ] = None
    query_column: str | None = Field(None, description="Names each row's query, for a ranker.")
    ranking: RankingSpec | None = Field(None, description="How a ranker's order is measured.")
    axes: AxesSpec = Field({}, description="A name and labels for each axis of an instance.")
    outputs: list[str] | None = Field(None, description="Output or class names.")
    output_units: Literal["log_odds", "margin", "probability", "log_value", "value"] | None = None
    missing: float | None = Field(None, allow_inf_nan=False, description="XGBoost's sentinel.")
    inputs: dict[str, list[str]] | Literal["dict"] | None = None
    gates: GatesSpec | None = None
    reasons: dict[str, ReasonSpec] = Field({}, description="Wording by feature or group.")
    remote: RemoteSpec | None = None
    id_column: str | None = Field(None, description="A column that names the row, and no feature.")
    attributes: list[str] = Field(
        [], max_length=20, description="Columns such as a protected attribute, kept for `fairness`."
    )
    keep_columns: list[str] = Field([], description="Stored though the model doesn't read them.")
    decision: Annotated[
        GivenDecision | None,
        BeforeValidator(
            lambda given: given, json_schema_input_type=DecisionSpec | GivenDecision | None
        ),
    ] = Field(None, description="What is done with the score.")
    offset: Annotated[
        OffsetSpec | None,
        BeforeValidator(
            lambda given: {"column": given} if isinstance(given, str) else given,
            json_schema_input_type=str | OffsetSpec | None,
        ),
    ] = Field(None, description="A column that is added to the margin, or an exposure.")
    free_text: list[str] = Field([], description="Columns that are explained word by word.")
    image: ImageSpec | None = Field(None, description="Where the model doesn't carry this itself.")
    actions: ActionsSpec | None = Field(None, description="What a counterfactual may change.")
    prompt: str | None = Field(
        None, description="For generation: a template with `{sources}` and `{question}`."
    )
    system_prompt: str | None = Field(None, description="For a model with a chat template.")
    # These are no part of the stored spec, and so of the fingerprint.
    tags: Tags = Field({}, max_length=100, exclude=True, description="Shown with the version.")
    code: Annotated[list[str], BeforeValidator(_code_entries)] = Field(
        [], exclude=True, description="Modules, files or folders to store with the model."
    )
    transform: SkipJsonSchema[Callable[[Any], Any] | None] = Field(None, exclude=True)
    _labels: Any = PrivateAttr(None)
    _data: Any = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _ranking_is_no_kind_of_score(cls, given: Any) -> Any:
        """A ranker's scores are still those of a regression or of a classifier."""
        if isinstance(given, dict) and given.get("task") == "ranking":
            return given | {"task": None, "ranking": given.get("ranking") or {}}
        return given

    @model_validator(mode="after")
    def _query_is_its_own_column(self) -> Self:
        targets = [self.target] if isinstance(self.target, str) else self.target or ()
        if self.query_column and self.query_column in (self.id_column, *targets):
            raise ValueError("query_column must be another column than the id and the target")
        return self

    @field_validator("backgrounds", "groups", "reasons", "axes", mode="before")
    @classmethod
    def _none_is_empty(cls, given: Any) -> Any:
        """None drops what a version would inherit."""
        return {} if given is None else given

    @field_validator("prompt")
    @classmethod
    def _has_both_fields(cls, prompt: str | None) -> str | None:
        if prompt is not None and not ("{sources}" in prompt and "{question}" in prompt):
            raise ValueError("it must hold {sources} and {question}")
        return prompt

    @field_validator("attributes", mode="before")
    @classmethod
    def _none_is_no_names(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given or []

    @property
    def is_ranker(self) -> bool:
        return self.query_column is not None or self.ranking is not None

    @property
    def given_labels(self) -> Any:
        """While a model is being stored: its labels, which may show what its outputs mean."""
        return self._labels

    @property
    def given_data(self) -> Any:
        """While a model is being stored: data that is no table, as it was handed over."""
        return self._data

    def with_data(self, data: Any) -> Self:
        copy = self.model_copy()
        copy._data = data
        return copy

    def with_labels(self, labels: Any) -> Self:
        copy = self.model_copy()
        copy._labels = labels
        return copy
