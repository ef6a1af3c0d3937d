"""The body and the result of POST /compare."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, field_validator

from whyserve.core.units import Units
from whyserve.engine.request import MAX_TIMEOUT_SECONDS, ExplainRequest, Instances, Label, RowId
from whyserve.methods import METHODS
from whyserve.methods.auto import AUTO
from whyserve.model.axes import ByAxes
from whyserve.model.method import RowMethod
from whyserve.model.spec import OutputName
from whyserve.results.explanations.schema import Explanation
from whyserve.results.schema import BackgroundReference, ModelReference

MAX_METHODS = 8
DEFAULT_TOP = 4
COMPARABLE = (AUTO, *(name for name, method in METHODS.items() if isinstance(method, RowMethod)))

_AS_IN_EXPLAIN: dict[str, Any] = ExplainRequest.model_fields


class MethodChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    method: StrictStr = Field(json_schema_extra={"enum": [*COMPARABLE]})
    options: dict[str, Any] = _AS_IN_EXPLAIN["options"]


class CompareRequest(BaseModel):
    model_config = ExplainRequest.model_config

    model_id: StrictStr
    model_version: StrictInt | StrictStr | None = _AS_IN_EXPLAIN["model_version"]
    instances: Instances = Field(
        [], description="Objects by column name, or arrays in schema order."
    )
    methods: list[MethodChoice] | None = Field(
        None,
        min_length=1,
        max_length=MAX_METHODS,
        fail_fast=True,
        description="Names, or objects with options. Default: the one that `auto` picks, "
        "kernel_shap and lime, and integrated_gradients for a network.",
    )
    versions: list[StrictInt | StrictStr] | None = Field(
        None,
        min_length=2,
        max_length=2,
        description="Compare these two, by number or alias, in place of methods. The answer is "
        "then a result with `changes`.",
    )
    labels: list[Label | list[Label]] | None = Field(
        None,
        fail_fast=True,
        description="With `versions`: what happened to each row, or null where that isn't known. "
        "`details` then has each version's performance, and their differences.",
    )
    recorded: bool = Field(
        False, description="With `versions`: take the rows and labels from the decision log."
    )
    since: str | None = Field(None, description="The same, from this date or time on.")
    until: str | None = Field(None, description="The same, up to this date or time.")
    ids: list[RowId] | None = _AS_IN_EXPLAIN["ids"]
    id_column: str | None = _AS_IN_EXPLAIN["id_column"]
    outputs: list[OutputName] | None = _AS_IN_EXPLAIN["outputs"]
    units: Units | None = _AS_IN_EXPLAIN["units"]
    background: StrictStr | Instances | None = _AS_IN_EXPLAIN["background"]
    groups: dict[str, list[str]] | None = _AS_IN_EXPLAIN["groups"]
    by: ByAxes | None = _AS_IN_EXPLAIN["by"]
    top_k: int | None = Field(
        None,
        ge=1,
        le=2**31,
        description="The attributions to list, and the features that `top_overlap` is of. "
        f"Default: all, and {DEFAULT_TOP}.",
    )
    seed: int = _AS_IN_EXPLAIN["seed"]
    timeout_s: float | None = Field(
        None, gt=0, le=MAX_TIMEOUT_SECONDS, description="For all the methods together. Default: 60."
    )

    @field_validator(
        "methods", mode="before", json_schema_input_type=list[StrictStr | MethodChoice] | None
    )
    @classmethod
    def _names_as_choices(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return [{"method": entry} if isinstance(entry, str) else entry for entry in given]


class Deletion(BaseModel):
    predictions: list[list[float]] = Field(
        description="For each explanation, at each count in `masked`: from the row's own "
        "prediction to the background's mean."
    )
    curve: list[float] = Field(
        description="The mean distance still to go to the base value. Negative once past it."
    )
    area: float = Field(description="The curve's mean height. Lower is more faithful.")
    stderr: float | None = Field(description="Of the area, for the random order.")


class ComparedMethod(BaseModel):
    label: str = Field(description="The name as asked, with any options given. It is unique.")
    method: str
    options: dict[str, Any]
    seconds: float = Field(description="In the workers, for all rows, with no cache.")
    evaluations: int = Field(description="Model rows scored in that time.")
    one_off_evaluations: int = Field(description="Model rows scored once, for all later requests.")
    background: BackgroundReference
    explanations: list[Explanation]
    deletion: Deletion
    details: dict[str, Any]
    warnings: list[str]


class Agreement(BaseModel):
    methods: tuple[str, str] = Field(description="Their labels.")
    spearman: float | None = Field(
        description="The mean rank correlation of the attributions' sizes. Null if one of the "
        "methods gives all features the same size."
    )
    top_overlap: float | None = Field(description="The mean share of top features in common.")


class Comparison(BaseModel):
    model: ModelReference
    units: Units
    seed: int
    background: BackgroundReference
    masked: list[int] = Field(description="How many features are masked at each point of a curve.")
    masked_unit: Literal["features", "percent"] = Field(
        description="Percent is of words or superpixels."
    )
    methods: list[ComparedMethod]
    random: Deletion = Field(description="Features masked in random order.")
    agreement: list[Agreement] = Field(description="For each pair of methods.")
    warnings: list[str]
