"""The shape of a result, for the OpenAPI document. Results are built as plain JSON, for speed."""

from types import GenericAlias
from typing import Any

from pydantic import BaseModel, Field, create_model

from whyserve.core.units import Units
from whyserve.model.spec import DecisionSpec
from whyserve.results import KINDS
from whyserve.results.kind import ResultKind


class ModelReference(BaseModel):
    id: str
    version: int
    fingerprint: str


class BackgroundReference(BaseModel):
    name: str | None = Field(description="Null for rows given in the request.")
    rows: int
    reference: str | None = Field(None, description="What was used in their place, if anything.")


class _Resolved(BaseModel):
    model: ModelReference
    method: str
    revision: dict[str, int] | None = Field(
        None, description="Of the method, and of those that it may hand work to."
    )
    options: dict[str, Any]
    units: Units
    seed: int
    background: BackgroundReference


def _section(kind: ResultKind) -> Any:
    entries: Any = GenericAlias(list, kind.entry)
    return (entries, ...) if kind.in_every_result else (entries | None, None)


_Sections: Any = create_model(
    "Sections", __base__=_Resolved, **{name: _section(kind) for name, kind in KINDS.items()}
)


class Skipped(BaseModel):
    instance: int
    id: int | str | None
    message: str
    line: int | None = Field(None, description="In its file, counted from 1 with the header.")


class ExplainResult(_Sections):
    decision: DecisionSpec | None = Field(None, description="The rule behind each `decision`.")
    axes: dict[str, list[int | float | str]] | None = Field(None, description="The model's.")
    versions: list[ModelReference] | None = Field(
        None, description="Those that `changes` compares."
    )
    recorded: bool | None = Field(None, description="Whether its rows are in the decision log.")
    attributes: dict[str, Any] | None = Field(None, description="A record's, that are no inputs.")
    skipped: list[Skipped] | None = Field(None, description="With `on_error: skip`.")
    details: dict[str, Any]
    warnings: list[str]
    cached: bool | None = Field(None, description="For dataset methods.")
    request: dict[str, Any] = Field(description="The resolved request. Post it to replay.")
