"""From the base value to one prediction, a feature at a time."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from whyserve.core.wording import Json, counted, number, said
from whyserve.presentation.charts.style import INK, NEUTRAL, Spec, bar, bar_layers, heading
from whyserve.presentation.wording import (
    entry_label,
    feature_names,
    rival_of,
    rival_value,
    units_name,
    with_error,
)

_FEATURES_SHOWN = 12
_VISIBLE_RESIDUAL = 1e-3  # of the attributions' total size


class _Step(NamedTuple):
    label: str
    change: float
    stderr: float | None = None
    color: str | None = None


def waterfall(result: Json, explanation: Json, subject: str) -> Spec:
    rival = rival_of(result, explanation)
    steps = _steps(_contrasted(explanation, rival) if rival else explanation)
    level = explanation["base_value"]
    bars = [_level("The other row" if rival else "Base value", level)]
    for label, change, stderr, color in steps:
        record = bar(label, level, level + change, stderr, with_error(change, stderr))
        bars.append(record | {"color": color or record["color"]})
        level += change
    bars.append(_level("This row" if rival else "Prediction", explanation["prediction"]))
    spec = bar_layers(
        bars, f"Prediction ({units_name(result)})", zero=False, among=feature_names(result)
    )
    at_end = {"x": {"field": "end", "type": "quantitative"}}
    connectors = {
        "transform": [{"filter": "datum.below"}],
        "mark": {"type": "rule", "color": NEUTRAL, "aria": False},
        "encoding": at_end | {"y2": {"field": "below"}},
    }
    levels = {
        "transform": [{"filter": "datum.level"}],
        "mark": {"type": "circle", "size": 70, "color": INK, "opacity": 1, "aria": False},
        "encoding": at_end,
    }
    spec["layer"] = [connectors, *spec["layer"], levels]
    return spec | heading(
        "waterfall",
        f"What moved the prediction for {subject}",
        "Orange raises the prediction and blue lowers it.",
        "Whiskers are 95% intervals." * any(step.stderr for step in steps),
    )


def _contrasted(explanation: Json, rival: Json) -> Json:
    """With the features in which the rows differ, each labelled with both its values."""
    entries = []
    for entry in explanation["attributions"]:
        own, other = entry["value"], rival_value(rival, entry)
        if entry.get("condition") or (own != other and isinstance(own, Mapping | list)):
            entries.append(entry)
        elif own != other or entry["attribution"]:
            entries.append(
                entry | {"condition": f"{entry['feature']}: {said(other)} → {said(own)}"}
            )
    return {**explanation, "attributions": entries}


def _level(label: str, value: float) -> Spec:
    return bar(label, value, value, None, number(value)) | {"level": True}


def _steps(explanation: Json) -> list[_Step]:
    entries, rest = explanation["attributions"], explanation["rest"]
    shown = len(entries) if len(entries) <= _FEATURES_SHOWN + 1 else _FEATURES_SHOWN
    steps = [_Step(entry_label(e), e["attribution"], e["stderr"]) for e in entries[:shown]]
    others = [entry["attribution"] for entry in entries[shown:]]
    if others or rest:
        label = "Other features" if rest else counted(len(others), "other feature")
        steps.append(_Step(label, math.fsum([*others, rest])))
    size = sum(abs(step.change) for step in steps)
    if not explanation["exact"] and abs(explanation["residual"]) > _VISIBLE_RESIDUAL * size:
        steps.append(_Step("Not explained", explanation["residual"], color=NEUTRAL))
    return steps
