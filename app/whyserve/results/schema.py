"""The shape of a result, for the OpenAPI document. Results are built as plain JSON, for speed."""

from typing import Any

from pydantic import BaseModel, Field

from whyserve.core.model import Units


class ModelReference(BaseModel):
    id: str
    version: int
    fingerprint: str


class BackgroundReference(BaseModel):
    name: str | None = Field(description="Null for rows given in the request.")
    rows: int


class FeatureAttribution(BaseModel):
    feature: str
    value: Any = Field(description="The row's value; for a group, an object of its columns.")
    attribution: float
    stderr: float | None = Field(description="±1.96·stderr covers the truth 95% of the time.")
    elements: list[Any] | None = Field(None, description="For a tensor, in its own shape.")
    elements_stderr: list[Any] | None = None
    condition: str | None = Field(None, description="For LIME, such as `Age > 45`.")


class Reason(BaseModel):
    feature: str
    code: str
    text: str
    value: Any
    attribution: float
    stderr: float | None
    uncertain: bool = Field(description="Its place in the order is within sampling error.")


class Explanation(BaseModel):
    instance: int
    output: str
    prediction: float
    base_value: float | None
    attributions: list[FeatureAttribution]
    rest: float
    residual: float | None = Field(description="prediction − base_value − Σ attributions − rest")
    exact: bool
    cached: bool
    diagnostics: dict[str, Any]
    reasons: list[Reason] | None = None


class FeatureImportance(BaseModel):
    feature: str
    output: str | None = Field(description="Null for the model as a whole.")
    importance: float
    stderr: float | None
    elements: list[Any] | None = None


class ExplainResult(BaseModel):
    model: ModelReference
    method: str
    options: dict[str, Any]
    units: Units
    seed: int
    background: BackgroundReference
    explanations: list[Explanation]
    importances: list[FeatureImportance]
    details: dict[str, Any]
    warnings: list[str]
    cached: bool | None = Field(None, description="For dataset methods.")
    request: dict[str, Any] = Field(description="The resolved request. Post it to replay.")
