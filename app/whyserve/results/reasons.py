"""Reason codes: the features that pushed an output furthest in one direction."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from whyserve.core.axes import is_along
from whyserve.core.errors import InvalidInput
from whyserve.results.parts import as_parts
from whyserve.results.tensors import numbers_in, with_named_cells

if TYPE_CHECKING:
    from whyserve.core.arrays import Bools, Floats
    from whyserve.core.axes import Axes
    from whyserve.model.spec import ReasonSpec
    from whyserve.results.terms import ModelTerms

Json = dict[str, Any]
Direction = Literal["increase", "decrease"]
TextName = Literal["text", "low", "high", "neutral"]  # a field of `ReasonSpec`

GROUNDS = "grounds"  # their key in a row's note
PLAIN_EFFECT = "counted towards this decision"

_SIGNS = {"increase": 1, "decrease": -1}
_CARRIED = ("value", "attribution", "stderr", "features", "part")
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


class Grounds(TypedDict, total=False):
    """What the engine found out for one row's reasons, besides its attributions."""

    # Only for an adverse row: the text to use, for each column where that depends on the value.
    texts: dict[str, TextName]
    # Only for a row that nothing pushes towards its decision: its attributions against rows of the
    # other outcome, shape (outputs, players).
    values: list[list[float]]
    stderr: list[list[float | None]]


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

    def for_plan(self) -> Json | None:
        """What of the request the engine's `Grounds` depend on. None if it needs none."""
        if self._terms.decision or any(spec.has_sides for spec in self._wording.values()):
            return self.resolved() | {"count": 1}
        return None

    def sign_towards_above(self, output: str) -> int:
        """1 if a rise in this output leads to the upper outcome, -1 if a fall does, and else 0."""
        decision, terms = self._terms.decision, self._terms
        if decision and decision.output in (output, None):
            return 1
        return -1 if decision and terms.task == "classification" and len(terms.outputs) == 2 else 0

    def has_any(self, features: Sequence[str], pushes: Floats) -> Bools:
        """Whether `reasons` finds one, for attributions along the last axis, positive if they push.

        It is always true where the reasons don't follow the decision.
        """
        import numpy as np

        merges = self._asked.one_per_code
        codes = [_code(name, self._wording.get(name)) if merges else name for name in features]
        totals = np.zeros_like(pushes)
        kept = pushes * ~np.isin(features, self._asked.exclude)
        np.add.at(totals.T, np.unique(codes, return_inverse=True)[1], kept.T)
        has_any = totals.max(axis=-1) > _ROUNDING * np.abs(pushes).max(axis=-1)
        return np.asarray(has_any | (self._decision is None))

    def reasons(
        self, explanation: Json, grounds: Grounds, from_others: list[Json] | None = None
    ) -> tuple[list[Json], list[str]]:
        """The reasons, and the excluded features that would have been among them.

        `from_others` are the attributions in `grounds`, in the form of the explanation's own.
        """
        if explanation["base_value"] is None:
            raise InvalidInput.at(
                ["reasons"], "this method's values are not contributions, so they give no reasons"
            )
        decision, excluded = self._terms.decision, self._asked.exclude
        towards = self.sign_towards_above(explanation["output"])
        is_above = bool(decision and explanation["decision"] == decision.above)
        towards *= 1 if is_above else -1
        sign = towards if towards and self._decision else _SIGNS[self._asked.direction]

        axes = self._terms.schema.axes
        entries, fields = with_named_cells(explanation["attributions"], axes), {}
        withheld = self._strongest(entries, sign)[0] if excluded else []
        chosen, ranked = self._strongest(entries, sign, excluded)
        if decision and from_others and not chosen and sign == towards:
            chosen, ranked = self._strongest(with_named_cells(from_others, axes), sign, excluded)
            fields = {"against": decision.below if is_above else decision.above}

        # With no decision there is no other outcome, so the texts are for every reason.
        texts = grounds.get("texts") if sign == towards else None
        texts = texts if decision else grounds.get("texts", {})
        if decision and decision.adverse and sign == towards:
            effect = PLAIN_EFFECT
        else:
            effect = score_effect(sign, explanation["output"])
        reasons = [
            {
                "feature": entry["feature"],
                **_worded(entry, self._wording.get(entry["feature"]), texts, effect, axes),
                **{name: entry[name] for name in _CARRIED if name in entry},
                "uncertain": _is_uncertain(entry, ranked),
                **fields,
            }
            for entry in chosen
        ]
        return reasons, [each["feature"] for each in withheld if each["feature"] in excluded]

    def _strongest(
        self, entries: list[Json], sign: int, excluded: Sequence[str] = ()
    ) -> tuple[list[Json], list[Json]]:
        """Those that are reasons, and all the candidates in order."""
        # A column that has a code of its own gives one reason, by its strongest part.
        once = self._wording if self._asked.one_per_code else ()
        entries = [part for e in entries for part in as_parts(e, sign, once=e["feature"] in once)]
        floor = _ROUNDING * max(abs(entry["attribution"]) for entry in entries)
        ranked = self._ranked([e for e in entries if e["feature"] not in excluded], sign)
        pushing = [entry for entry in ranked if sign * entry["attribution"] > floor]
        return pushing[: self._asked.count], ranked

    def _ranked(self, entries: list[Json], sign: int) -> list[Json]:
        def order(entry: Json) -> float:
            return float(-sign * entry["attribution"])

        ranked = sorted(entries, key=order)
        if not (self._shares_codes and self._asked.one_per_code):
            return ranked
        by_code: dict[str | int, list[Json]] = {}
        for at, entry in enumerate(ranked):
            spec = self._wording.get(entry["feature"])
            is_apart = "part" in entry and spec is None
            by_code.setdefault(at if is_apart else _code(entry["feature"], spec), []).append(entry)
        return sorted(map(_joined, by_code.values()), key=order)


def score_effect(sign: float, output: str) -> str:
    """How a reason with no text of its own ends, unless with `PLAIN_EFFECT`."""
    return f"{'raised' if sign > 0 else 'lowered'} the score for {output}"


def with_present_wording(saved: Any, replayed: Any) -> list[Json]:
    """The explanations of a result from release 0.1, with their reasons as they are now worded.

    That release used one text for both outcomes, and left some decisions with no reason. It gave
    a whole text or image as one.
    """
    if len(saved) != len(replayed):
        return list(saved)

    def reworded(before: list[Json], now: list[Json]) -> list[Json]:
        is_by_part = any("part" in reason for reason in now)
        if is_by_part or (not before and all("against" in reason for reason in now)):
            return now
        texts = {reason["feature"]: {"text": reason["text"]} for reason in now}
        return [reason | texts.get(reason["feature"], {}) for reason in before]

    return [
        entry | {"reasons": reworded(entry["reasons"], now.get("reasons", []))}
        if entry.get("reasons") is not None
        else entry
        for entry, now in zip(saved, replayed, strict=True)
    ]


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
    entry: Json, spec: ReasonSpec | None, texts: dict[str, TextName] | None, effect: str, axes: Axes
) -> dict[str, str]:
    """`texts` is as in `Grounds`, and None unless the reason is for the adverse outcome."""
    feature, value = entry["feature"], entry["value"]
    if (
        axes
        and (isinstance(value, list) or is_along(axes, feature))
        and (held := numbers_in(value))
    ):
        value = tuple(sorted({min(held), max(held)}))
    code, template = _code(feature, spec), None
    if spec and value is None:  # "Income is too low" would be untrue of a missing value
        template = None if texts is None else spec.if_missing
    elif spec:
        name = "neutral" if texts is None else texts.get(feature, "text")
        template = getattr(spec, name) or spec.neutral
    if template is None:
        subject = entry.get("subject") or f"{feature} ({_said(value)})"
        return {"code": code, "text": f"{subject} {effect}"}
    fields = (value if isinstance(value, dict) else {}) | {"feature": feature, "value": value}

    def filled(blank: re.Match[str]) -> str:
        return _said(fields[blank[1]], blank[2]) if blank[1] in fields else blank[0]

    return {"code": code, "text": _BLANK.sub(filled, template)}


def _said(value: Any, number_format: str | None = None) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_said(member)}" for name, member in value.items())
    if isinstance(value, tuple):
        return " to ".join(_said(end, number_format) for end in value)
    if isinstance(value, list):
        return "tensor"
    if type(value) in (int, float) and number_format:
        return format(value, number_format)
    if isinstance(value, float):
        return f"{value:.12g}"
    return "missing" if value is None else str(value)
