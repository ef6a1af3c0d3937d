"""Reason codes: the features that pushed an output furthest in one direction."""

import math
import re
from collections.abc import Mapping
from typing import Any

from whyserve.core.errors import InvalidInput
from whyserve.core.spec import ReasonSpec
from whyserve.service.request import ReasonsRequest

_Z_95 = 1.96
_ROUNDING = 1e-9  # an attribution this small beside the largest is a zero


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
    """Whether sampling error could swap it with any other feature, listed or not, or flip it."""
    value, error = entry["attribution"], entry["stderr"] or 0.0
    return abs(value) < _Z_95 * error or any(
        abs(value - other["attribution"]) < _Z_95 * math.hypot(error, other["stderr"] or 0.0)
        for other in ranked
        if other is not entry
    )


def _worded(
    entry: dict[str, Any], asked: ReasonsRequest, output: str, spec: ReasonSpec | None
) -> dict[str, str]:
    feature, value = entry["feature"], entry["value"]
    code = spec.code if spec and spec.code is not None else feature
    if not spec or spec.text is None:
        verb = "raised" if asked.direction == "increase" else "lowered"
        return {"code": code, "text": f"{feature} ({_said(value)}) {verb} the score for {output}"}
    # Not str.format: wording and values are text, and a stray brace in them stays a brace.
    fields = (value if isinstance(value, dict) else {}) | {"feature": feature, "value": value}
    text = re.sub(
        r"\{([^{}]*)\}", lambda at: _said(fields[at[1]]) if at[1] in fields else at[0], spec.text
    )
    return {"code": code, "text": text}


def _said(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_said(member)}" for name, member in value.items())
    if isinstance(value, list):
        return "tensor"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "missing" if value is None else str(value)
