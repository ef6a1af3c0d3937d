"""The body of POST /explain and POST /jobs."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    StrictStr,
    ValidationError,
    WithJsonSchema,
)

from whyserve.core.errors import InvalidInput
from whyserve.core.ids import checked_id
from whyserve.core.units import Units
from whyserve.methods import METHODS
from whyserve.methods.auto import AUTO
from whyserve.model.axes import ByAxes
from whyserve.model.spec import OutputName
from whyserve.results.reasons import ReasonsRequest

DEFAULT_TIMEOUT_SECONDS = 60.0
MAX_TIMEOUT_SECONDS = 86_400

Body = TypeVar("Body", bound=BaseModel)
Label = bool | int | float | str | None
RowId = Annotated[Any, AfterValidator(checked_id), WithJsonSchema({"type": ["string", "integer"]})]
Instances = Annotated[
    list[Any],
    Field(json_schema_extra={"items": {"anyOf": [{"type": "object"}, {"type": "array"}]}}),
]


class ExplainRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    model_id: StrictStr
    model_version: StrictInt | StrictStr | None = Field(
        None, description="A number or an alias. Default: `default`, or else the newest."
    )
    instances: Instances | None = Field(
        None,
        description="Objects by column name, or arrays in schema order. `null` is missing. "
        "Default: the stored sample, for dataset methods and `summarize`.",
    )
    labels: list[Label | list[Label]] | None = Field(
        None, fail_fast=True, description="One per instance, for dataset methods."
    )
    ids: list[RowId] | None = Field(
        None, fail_fast=True, description="One per instance. Each entry of the result gets its own."
    )
    id_column: str | None = Field(
        None, description="Read the ids from this column. Default: the registered one."
    )
    times: list[StrictStr | float] | None = Field(
        None,
        fail_fast=True,
        description="When each row was decided, in ISO 8601 or Unix time. A row with the same id "
        "and time is recorded once. Default: now.",
    )
    time_column: str | None = Field(None, description="Read the times from this column.")
    score_column: str | None = Field(
        None, description="The score that was really served. Rows where ours differs are warned of."
    )
    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`skip` lists bad rows in `skipped`, and explains the others."
    )
    record: bool | None = Field(
        None, description="Keep each decision in the log. Default: the server's `--record`."
    )
    method: str = Field(AUTO, json_schema_extra={"enum": [AUTO, *METHODS]})
    options: dict[str, Any] = Field({}, description="The method's options; see GET /methods.")
    outputs: list[OutputName] | None = Field(
        None,
        min_length=1,
        fail_fast=True,
        description="Output names or class labels. Default: all (regression), the positive "
        "class (binary), or each row's predicted class.",
    )
    units: Units | None = Field(None, description="Default: the model's additive scale.")
    background: StrictStr | Instances | None = Field(
        None, description="A registered background's name, or rows. Default: `default`."
    )
    against: Instances | None = Field(
        None,
        description="One row for each instance, which is its whole background: why this row "
        "scores as it does, and not as that one.",
    )
    groups: dict[str, list[str]] | None = Field(
        None, description="Columns explained as one player. Default: the registered groups."
    )
    by: ByAxes | None = Field(
        None,
        description="One of the model's `axes`, whose labels become the features; or the length "
        'of the windows along some, such as `{"lag": 7}`.',
    )
    top_k: int | None = Field(None, ge=1, le=2**31, description="The others are summed in `rest`.")
    summarize: bool = Field(False, description="Also give the mean absolute attributions.")
    group_by: str | None = Field(
        None,
        description="With `summarize`: a column, a feature or not. The result then "
        "has `cohorts`, and no explanations.",
    )
    reasons: ReasonsRequest | None = Field(None, description="Also give reason codes.")
    seed: int = Field(0, ge=0, le=2**53)
    timeout_s: float | None = Field(
        None,
        gt=0,
        le=MAX_TIMEOUT_SECONDS,
        description="Default: 60 on /explain, and none for a job.",
    )


def parse_body(kind: type[Body], fields: Any, *loc: str | int) -> Body:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InvalidInput.from_pydantic(error.errors(include_input=False), *loc) from None
