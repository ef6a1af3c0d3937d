"""The shape of an explanation."""

from typing import Any

from pydantic import BaseModel, Field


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
