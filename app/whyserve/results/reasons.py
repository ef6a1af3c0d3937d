"""Reason codes: the features that pushed an output furthest in one direction."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from whyserve.core.errors import InvalidInput

if TYPE_CHECKING:
    from whyserve.model.spec import ReasonSpec
    from whyserve.results.terms import ModelTerms

Json = dict[str, Any]
Direction = Literal["increase", "decrease"]

_SIGNS = {"increase": 1, "decrease": -1}
_CARRIED = ("value", "attribution", "stderr", "features")
_Z_95 = 1.96
_ROUNDING = 1e-9  # an attribution this small beside the largest is a zero
# Not str.format, which reads attributes and fails on a stray brace. Examples: {value}, {Rate:.1%}.
_BLANK = re.compile(r"\{([^{}]*?)(?::(,?\.\d[f%]))?\}")


class ReasonsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    count: int = Field(4, ge=1, le=1000, description="The most reasons to give.")
    direction: Direction = Field(
        "increase",
        description="Which way a feature must have pushed the output. If this is left out and "
        "the model has a decision, towards that.",
    )
    exclude: list[str] = Field([], description="Features or groups that are never a reason.")
    one_per_code: bool = Field(True, description="Features that share a code give one reason.")


class Reasoner:
    """The reasons that one request asks of one version."""

    def __init__(self, asked: ReasonsRequest, terms: ModelTerms) -> None:
        self._asked, self._terms, self._wording = asked, terms, (wording := terms.reasons)
        self._decision = None if "direction" in asked.model_fields_set else terms.decision
        self.excludes = bool(asked.exclude)
        codes = [name if spec.code is None else spec.code for name, spec in wording.items()]
        unworded = set(terms.schema.names) - wording.keys()
        self._shares_codes = len(set(codes) | unworded) < len(codes) + len(unworded)

    def resolved(self) -> dict[str, Any]:
        """As a result echoes it. It has no direction where that follows each row's decision."""
        return self._asked.model_dump(exclude={"direction"} if self._decision else None)

    def reasons(self, explanation: Json) -> tuple[list[Json], list[str]]:
        """The reasons, and the excluded features that would have been among them."""
        if explanation["base_value"] is None:
            raise InvalidInput.at(
                ["reasons"], "this method's values are not contributions, so they give no reasons"
            )
        entries, excluded = explanation["attributions"], self._asked.exclude
        direction = self._direction(explanation)
        floor = _ROUNDING * max(abs(entry["attribution"]) for entry in entries)

        def strongest(some: list[Json]) -> tuple[list[Json], list[Json]]:
            ranked = self._ranked(some, _SIGNS[direction])
            pushing = [e for e in ranked if _SIGNS[direction] * e["attribution"] > floor]
            return pushing[: self._asked.count], ranked

        chosen, ranked = strongest([e for e in entries if e["feature"] not in excluded])
        withheld = [e["feature"] for e in strongest(entries)[0]] if excluded else []
        reasons = [
            {
                "feature": entry["feature"],
                **_worded(
                    entry, direction, explanation["output"], self._wording.get(entry["feature"])
                ),
                **{name: entry[name] for name in _CARRIED if name in entry},
                "uncertain": _is_uncertain(entry, ranked),
            }
            for entry in chosen
        ]
        return reasons, [name for name in withheld if name in excluded]

    def _direction(self, explanation: Json) -> Direction:
        decision, terms = self._decision, self._terms
        is_binary = terms.task == "classification" and len(terms.outputs) == 2
        if decision is None or not (is_binary or explanation["output"] == decision.output):
            return self._asked.direction
        is_above = explanation["decision"] == decision.above
        return "increase" if is_above == (explanation["output"] == decision.output) else "decrease"

    def _ranked(self, entries: list[Json], sign: int) -> list[Json]:
        def order(entry: Json) -> float:
            return float(-sign * entry["attribution"])

        ranked = sorted(entries, key=order)
        if not (self._shares_codes and self._asked.one_per_code):
            return ranked
        by_code: dict[str, list[Json]] = {}
        for entry in ranked:
            spec = self._wording.get(entry["feature"])
            by_code.setdefault(_code(entry["feature"], spec), []).append(entry)
        return sorted(map(_joined, by_code.values()), key=order)


def migrated_request(request: Json) -> Json:
    """A saved result's request. Reasons that were saved without `one_per_code` didn't use it."""
    if not isinstance(reasons := request.get("reasons"), dict):
        return request
    return request | {"reasons": {"one_per_code": False} | reasons}


def _joined(members: list[Json]) -> Json:
    if len(members) == 1:
        return members[0]
    errors = [member["stderr"] for member in members if member["stderr"] is not None]
    return members[0] | {
        "attribution": math.fsum(member["attribution"] for member in members),
        "stderr": sum(errors) if errors else None,
        "features": [{key: m[key] for key in ("feature", "attribution")} for m in members],
    }


def _code(feature: str, spec: ReasonSpec | None) -> str:
    return feature if spec is None or spec.code is None else spec.code


def _is_uncertain(entry: Json, ranked: list[Json]) -> bool:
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
    entry: Json, direction: Direction, output: str, spec: ReasonSpec | None
) -> dict[str, str]:
    feature, value = entry["feature"], entry["value"]
    code = _code(feature, spec)
    # A text such as "Income is too low" would be untrue of a missing value.
    template = None if spec is None else spec.if_missing if value is None else spec.text
    if template is None:
        verb = "raised" if direction == "increase" else "lowered"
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
