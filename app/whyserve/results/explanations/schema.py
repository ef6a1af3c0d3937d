"""The shape of an explanation."""

from typing import Any

from pydantic import BaseModel, Field

from whyserve.results.kind import RowEntry


class WordPart(BaseModel):
    text: str
    start: int = Field(description="In code points of the string as it was sent.")
    end: int
    attribution: float
    stderr: float | None


class SourcePart(WordPart):
    source: int = Field(description="Its place in `sources`, from 0. The span lies in that one.")


class SegmentPart(BaseModel):
    segment: int
    attribution: float
    stderr: float | None


class File(BaseModel):
    b64: str


class FeatureAttribution(BaseModel):
    feature: str
    value: Any = Field(description="The row's value; for a group, an object of its columns.")
    attribution: float
    stderr: float | None = Field(description="±1.96·stderr covers the truth 95% of the time.")
    elements: list[Any] | None = Field(None, description="For a tensor, in its own shape.")
    elements_stderr: list[Any] | None = None
    condition: str | None = Field(None, description="For LIME, such as `Age > 45`.")
    parts: list[SourcePart] | list[WordPart] | list[SegmentPart] | None = Field(
        None, description="They add up to it."
    )
    segments: File | None = Field(None, description="A .npy array of each pixel's segment.")
    map: File | None = Field(None, description="A .npy array of each pixel's attribution.")
    picture: File | None = Field(None, description="A JPEG of the pixels that the model saw.")


class SharedReason(BaseModel):
    feature: str
    attribution: float


class Reason(BaseModel):
    feature: str = Field(description="Of those that share its code, the one that pushed most.")
    code: str
    text: str
    value: Any
    attribution: float
    stderr: float | None
    uncertain: bool = Field(description="Its place in the order is within sampling error.")
    features: list[SharedReason] | None = Field(
        None, description="Where several share the code. `attribution` is then their sum."
    )
    part: dict[str, Any] | None = Field(
        None,
        description="For a text, its `start` and `end`, and any `source`. For a region, its `box` "
        "in pixels (left, top, right, bottom), and any `segment`.",
    )
    against: str | None = Field(
        None, description="Measured from stored rows of this outcome, and not the background."
    )


class Explanation(RowEntry):
    prediction: float
    base_value: float | None
    attributions: list[FeatureAttribution]
    rest: float
    residual: float | None = Field(description="prediction − base_value − Σ attributions − rest")
    exact: bool
    diagnostics: dict[str, Any]
    reasons: list[Reason] | None = None
    answer: str | None = Field(None, description="For generation: the answer, or one sentence.")
    start: int | None = Field(None, description="Where that lies in the whole answer.")
    end: int | None = None
    supported: bool | None = Field(None, description="Whether the sources make it much likelier.")
