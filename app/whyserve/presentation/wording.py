"""Parts of a result as short text for people."""

import math
from collections.abc import Mapping
from typing import Any

from whyserve.core.wording import Json, counted, drawable, in_full, number, quoted, said

Z_95 = 1.96
GATES = "senet_gates"

_MOST_DECIMALS = 6
_UNITS = {
    "log_odds": "log-odds",
    "log_value": "log of the value",
    "log_probability": "log-probability",
    "value": "the model's units",
    "uncalibrated": "uncalibrated score",
}
_METRICS = {
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "ndcg": "NDCG",
    "map": "MAP",
    "mrr": "MRR",
    "favorable_rate": "Favourable rate",
}
_STATUSES = {
    "optimal": "The first plan is proved the cheapest way to get {goal}.",
    "found": "A search found how to get {goal}; a cheaper way may exist.",
    "impossible": "It is proved that no plan{within} gets {goal}.",
    "not_found": "A search found no plan{within} that gets {goal}; one may still exist.",
    "already": "The prediction is already {goal}.",
}
_LIMITS = {
    "max_changes": "with a higher max_changes",
    "mutable": "with more columns in mutable",
    "constraints": "without the request's constraints",
    "actions": "outside the model's registered actions",
}


def is_rounding(value: float, stderr: float | None) -> bool:
    """Whether an error is only that of floats, and so no interval to show."""
    return (stderr or 0.0) < max(1e-9 * abs(value), 1e-11)


def with_error(value: float, stderr: float | None, sign: str = "+") -> str:
    """With its 95% interval, if it has one, and then to the same decimal place as that."""
    if not stderr or is_rounding(value, stderr):
        return number(value, 3, sign)
    error = Z_95 * stderr
    decimals = max(1 - math.floor(math.log10(error)), 0)
    if decimals > _MOST_DECIMALS or max(abs(value), error) >= 1e15:
        return f"{number(value, 4, sign)} ± {number(error, 2)}"
    return f"{value:{sign}z,.{decimals}f} ± {error:,.{decimals}f}".replace("-", "−")


def with_interval(found: Json | None) -> str:
    """A metric's `value`, and in brackets its `low` and `high`, to digits that tell those apart."""
    if not found or found["value"] is None:
        return "–"
    if None in found.values() or not (width := found["high"] - found["low"]):
        return number(found["value"], 3)
    decimals = min(max(1 - math.floor(math.log10(width / 2)), 0), _MOST_DECIMALS)
    value, low, high = (f"{found[name]:z,.{decimals}f}" for name in ("value", "low", "high"))
    return f"{value} ({low} to {high})".replace("-", "−")


def metric_name(name: str, details: Json | None = None) -> str:
    """With the `details` of a ranker's result, it names the cut-off too."""
    return (_METRICS.get(name) or name.replace("_", " ").capitalize()) + cut_off(details or {})


def cut_off(details: Json) -> str:
    return f"@{k}" if (k := details.get("ranking", {}).get("k")) else ""


def ranking_facts(details: Json) -> dict[str, str]:
    """How a ranker was measured. Nothing for any other model."""
    if not (ranking := details.get("ranking")):
        return {}
    gain = "2^grade − 1" if ranking["gain"] == "exponential" else "the grade"
    relevant = f"{said(ranking['relevant'])} or more" if ranking["relevant"] else "above 0"
    queries = {"Queries": f"{details['queries']:,}"} if "queries" in details else {}
    return queries | {"Gain in NDCG": gain, "Relevant in MAP and MRR": f"a grade {relevant}"}


def entry_label(entry: Json) -> str:
    """A feature with its value in the row; a group or a tensor has no one value to show."""
    if entry.get("condition"):
        return str(entry["condition"])
    if isinstance(entry["value"], Mapping | list):
        return str(entry["feature"])
    return f"{entry['feature']} = {said(entry['value'])}"


def rival_of(result: Json, explanation: Json) -> Json | None:
    """The row in the request's `against` that this one is explained against."""
    rivals = result["request"].get("against") or [None]
    at = explanation["instance"] - result.get("page", {}).get("offset", 0)
    rival = rivals[0] if len(rivals) == 1 else rivals[at] if at < len(rivals) else None
    if not (rival and "by" in result["request"]):
        return rival
    from whyserve.presentation.features import values_by  # the client starts without numpy

    return {**rival, **values_by(result, rival)}


def rival_value(rival: Json, entry: Json) -> Any:
    """The rival's value of an attribution's feature. A group's has each of its columns."""
    if isinstance(entry["value"], Mapping):
        return {name: rival.get(name) for name in entry["value"]}
    return rival.get(entry["feature"])


def feature_names(result: Json) -> set[str]:
    """The names of all the model's features and columns, as far as a result shows them."""
    row = next(filter(None, result["request"].get("instances") or ()), None)
    entries = [*result["importances"]]
    for explanation in result["explanations"][:1]:
        entries += explanation["attributions"]
    return {*(row if isinstance(row, Mapping) else ()), *(entry["feature"] for entry in entries)}


def units_name(result: Json) -> str:
    units: str = result["units"]
    return _UNITS.get(units, units)


def quantity(result: Json) -> str:
    """What an attribution of this result measures."""
    if result["method"] == GATES:
        return "gate weight"
    slopes = result["options"].get("neighborhood") == "gaussian"
    return f"{'slope' if slopes else 'attribution'} ({units_name(result)})"


def rows_drawn(result: Json, drawn: int, given: int) -> str:
    """A chart of one page of a job must not pass for the whole job."""
    text = counted(drawn, "row") + f", out of {given:,}" * (drawn < given)
    if (page := result.get("page")) and (page["offset"] or page["next"]):
        text += f", from one page of the job's {page['total']:,}"
    return text


def row_name(entry: Json) -> str:
    named = entry.get("id") is not None
    return f"Row {entry['instance']}" + (f" ({drawable(str(entry['id']), 60)})" if named else "")


def rule(decision: Json) -> str:
    units = (_UNITS | {"value": "prediction"}).get(decision["units"], decision["units"])
    score = f"the {units} for {decision['output'] or 'a label'}"
    own = (decision.get("thresholds") or {}).items()
    others = "".join(f"; {number(threshold)} for {label}" for label, threshold in own)
    return (
        f"{decision['above']} if {score} is {number(decision['threshold'])} or more, "
        f"else {decision['below']}{others}"
    )


def compared_with(result: Json) -> str:
    background = result["background"]
    rows = f"{background['name'] or 'given in the request'}, {counted(background['rows'], 'row')}"
    return str(background.get("reference") or f"the background: {rows}")


def provenance(result: Json) -> str:
    model = result["model"]
    return f"{model['id']}, version {model['version']} · {result['method']}"


def changes_said(plan: Json) -> str:
    """With every digit, since a plan may pass its target by no more than the last one."""
    return "; ".join(
        f"{c['feature']}: {in_full(c['from'])} → {in_full(c['to'])}" for c in plan["changes"]
    )


def prediction_said(result: Json, prediction: float) -> str:
    """With enough digits to show on which side of the target's ends, or the threshold, it lies."""
    target = result["options"].get("target") or {}
    given = [target.get("min"), target.get("max"), (result.get("decision") or {}).get("threshold")]
    ends = [end for end in given if end is not None and end != prediction]
    digits = 4
    while digits < 17 and any(number(prediction, digits) == number(end, digits) for end in ends):
        digits += 1
    return number(prediction, digits)


def status_said(result: Json, entry: Json) -> str:
    most = counted(result["options"]["max_changes"], "change")
    text = _STATUSES[entry["status"]].format(goal=entry["goal"], within=f" of at most {most}")
    if needed := entry.get("changes_needed"):
        lifted = " and ".join(_LIMITS[limit] for limit in entry["limits"])
        return f"{text} There is one of {counted(needed, 'change')}, {lifted}."
    if entry.get("limits"):
        return f"{text} More changes didn't help, within the ranges of the registered data."
    return text


def reference_said(result: Json) -> str:
    """What a result of `drift` compares with."""
    name, count = result["options"].get("reference", "default"), result["details"]["reference_rows"]
    if isinstance(name, int) or "reference_until" in result["details"]:
        return counted(count, "earlier row")
    if name == "default":
        return counted(count, "stored row")
    return f"{counted(count, 'row')} of {quoted(name)}"
