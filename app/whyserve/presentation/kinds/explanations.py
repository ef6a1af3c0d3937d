"""Explanations as charts, and as a table with one row for each attribution."""

from __future__ import annotations

import math

from whyserve.core.wording import Json
from whyserve.presentation.charts import charts_of
from whyserve.presentation.charts.style import Spec
from whyserve.presentation.columns import Columns, columns_of, repeated
from whyserve.presentation.kinds.base import Presenter
from whyserve.results.tensors import as_cells, with_named_cells

_OF_EXPLANATION = {
    "instance": int,
    "output": str,
    "prediction": float,
    "base_value": float,
    "rest": float,
    "residual": float,
    "exact": bool,
}
_OF_ATTRIBUTION = {"feature": str, "value": object, "attribution": float, "stderr": float}
# A table has no place for warnings, so it carries what they would be about.
_OF_DIAGNOSTICS: dict[str, dict[str, type]] = {
    "kernel_shap": {"converged": bool},
    "lime": {"r2": float},
}
_OF_REASON = {
    "reason": int,
    "reason_code": str,
    "reason_text": str,
    "reason_uncertain": bool,
}
_OF_PART = {"text": str, "start": int, "end": int, "segment": int}
_OF_SOURCE = {"source": int, "start": int, "end": int}
_FIRST = ("instance", "output", "feature", "value", "attribution", "stderr")


class ExplanationsPresenter(Presenter):
    section = "explanations"
    noun = "explanation"

    def columns(self, result: Json) -> Columns:
        explanations, types = result["explanations"], dict(_OF_ATTRIBUTION)
        if axes := result.get("axes"):
            explanations = [
                {**each, "attributions": with_named_cells(each["attributions"], axes)}
                for each in explanations
            ]
        if result["method"] == "lime":
            types["condition"] = str
        if result["units"] == "log_probability":
            types |= _OF_SOURCE
        elif "absent" in result["options"] or any(
            "parts" in e for x in explanations for e in x["attributions"]
        ):
            types |= _OF_PART
        if result["request"].get("reasons"):
            explanations = [_with_reasons_marked(explanation) for explanation in explanations]
            types |= _OF_REASON
        listed = [_entries(explanation["attributions"]) for explanation in explanations]
        columns = columns_of(explanations, _OF_EXPLANATION | _added_fields(result))
        if checks := _OF_DIAGNOSTICS.get(result["method"]):
            columns |= columns_of([each["diagnostics"] for each in explanations], checks)
        columns = repeated(columns, [len(some) for some in listed])
        columns |= columns_of([entry for some in listed for entry in some], types)
        return {name: columns[name] for name in _FIRST} | columns

    def charts(self, result: Json, *, dependences: bool = False) -> list[Spec]:
        return charts_of(result, dependences=dependences)


def _added_fields(result: Json) -> dict[str, type]:
    fields: dict[str, type] = {}
    if result["units"] == "log_probability":
        fields |= {"answer": str, "supported": bool}
    if "decision" in result:
        fields |= {"decision": str, "decision_score": float}
    if result.get("recorded"):
        fields |= {"record_id": str, "created_at": str}
    return fields


def _with_reasons_marked(explanation: Json) -> Json:
    """A reason that `top_k` cut off gets its row back, and leaves `rest`."""
    entries: dict[object, Json] = {entry["feature"]: entry for entry in explanation["attributions"]}
    shown, restored = set(entries), []
    for rank, reason in enumerate(explanation["reasons"], 1):
        marks = {f"reason_{key}": reason[key] for key in ("code", "text", "uncertain")}
        marks["reason"] = rank
        if (name := reason["feature"]) not in shown:
            own = reason | reason.get("features", [{}])[0] | marks
            if "against" in reason:  # it is no part of this explanation's sum
                own |= {"attribution": None, "stderr": None}
            entries[name, rank] = own
            restored.append(own["attribution"] or 0.0)
        elif parts := "part" in reason and entries[name].get("parts"):
            place = {key: at for key, at in reason["part"].items() if key != "box"}.items()
            parts = [part | marks if place <= part.items() else part for part in parts]
            entries[name] = {**entries[name], "parts": parts}
        else:  # a map has one row, for its first reason
            entries[name] = {**entries[name], **({} if "reason" in entries[name] else marks)}
    rest = explanation["rest"] - math.fsum(restored)
    return {**explanation, "attributions": list(entries.values()), "rest": rest}


def _entries(attributions: list[Json]) -> list[Json]:
    """A tensor takes one row per element, and a text or an image one per part."""
    if "elements" in attributions[0]:
        return as_cells(attributions[0], None)
    return [
        {**entry, "value": part.get("text"), **part} if part else entry
        for entry in attributions
        for part in entry.get("parts") or [{}]
    ]
