"""Reason codes: the features that pushed an output furthest in one direction."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from whyserve.core.errors import InvalidInput

if TYPE_CHECKING:
    from whyserve.core.spec import ReasonSpec

_Z_95 = 1.96
_ROUNDING = 1e-9  # an attribution this small beside the largest is a zero
# Not str.format, which reads attributes and fails on a stray brace. Examples: {value}, {Rate:.1%}.
_BLANK = re.compile(r"\{([^{}]*?)(?::(,?\.\d[f%]))?\}")


class ReasonsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    count: int = Field(4, ge=1, le=1000, description="The most reasons to give.")
    direction: Literal["increase", "decrease"] = Field(
        "increase", description="Which way a feature must have pushed the output."
    )


def reasons_for(
    explanation: dict[str, Any], asked: ReasonsRequest, wording: Mapping[str, ReasonSpec]
) -> list[dict[str, Any]]:
    if explanation["base_value"] is None:
        raise InvalidInput.at(
            ["reasons"], "this method's values are not contributions, so they give no reasons"
        )
    sign = 1 if asked.direction == "increase" else -1
    ranked = sorted(explanation["attributions"], key=lambda entry: -sign * entry["attribution"])
    floor = _ROUNDING * max(abs(entry["attribution"]) for entry in ranked)
    return [
        {
            "feature": entry["feature"],
            **_worded(entry, asked, explanation["output"], wording.get(entry["feature"])),
            "value": entry["value"],
            "attribution": entry["attribution"],
            "stderr": entry["stderr"],
            "uncertain": _is_uncertain(entry, ranked),
        }
        for entry in ranked[: asked.count]
        if sign * entry["attribution"] > floor
    ]


def _is_uncertain(entry: dict[str, Any], ranked: list[dict[str, Any]]) -> bool:
    """Whether its error bar reaches zero, or that of any other feature, listed or not.

    Sampled values add up to a fixed total, so their errors may be opposed: they are added
    whole, and not in quadrature.
    """
    value, error = entry["attribution"], entry["stderr"] or 0.0
    return abs(value) < _Z_95 * error or any(
        abs(value - other["attribution"]) < _Z_95 * (error + (other["stderr"] or 0.0))
        for other in ranked
        if other is not entry
    )


def _worded(
    entry: dict[str, Any], asked: ReasonsRequest, output: str, spec: ReasonSpec | None
) -> dict[str, str]:
    feature, value = entry["feature"], entry["value"]
    code = feature if spec is None or spec.code is None else spec.code
    # A text such as "Income is too low" would be untrue of a missing value.
    template = None if spec is None else spec.if_missing if value is None else spec.text
    if template is None:
        verb = "raised" if asked.direction == "increase" else "lowered"
        return {"code": code, "text": f"{feature} ({_said(value)}) {verb} the score for {output}"}
    fields = (value if isinstance(value, dict) else {}) | {"feature": feature, "value": value}

    def filled(blank: re.Match[str]) -> str:
        return _said(fields[blank[1]], blank[2]) if blank[1] in fields else blank[0]

    return {"code": code, "text": _BLANK.sub(filled, template)}


def _said(value: Any, number_format: str | None = None) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_said(member)}" for name, member in value.items())
    if isinstance(value, list):
        return "tensor"
    if type(value) in (int, float) and number_format:
        return format(value, number_format)
    if isinstance(value, float):
        return f"{value:.12g}"
    return "missing" if value is None else str(value)
