"""A tensor's attributions, laid out like the input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.wording import Json, number, quoted
from whyserve.presentation.charts.style import LOWERS, OWN_SCALES, RAISES, WHITE, Spec, heading
from whyserve.presentation.wording import quantity, rows_drawn

_CELLS_ALONG = 64
_MOST_CHANNELS = 4
_SIDE = 240


def row_heat_map(result: Json, explanation: Json, subject: str) -> Spec:
    (entry,) = explanation["attributions"]
    plane, note = _plane(entry["elements"])
    image = _plane(entry["value"])[0] / _plane(np.ones_like(entry["elements"]))[0]
    limit = float(np.abs(plane).max()) or 1.0
    diverging = {"domain": [-limit, 0, limit], "range": [LOWERS, WHITE, RAISES]}
    panels = [
        _panel(image, "Input", {"range": ["#000000", "#ffffff"]}),
        _panel(plane, quantity(result).capitalize(), diverging),
    ]
    base = explanation["base_value"]
    return {
        "hconcat" if plane.shape[1] < 2 * plane.shape[0] else "vconcat": panels,
        "resolve": OWN_SCALES,
    } | heading(
        "heatmap",
        f"What moved the prediction for {subject}",
        "Orange raises the prediction and blue lowers it.",
        "" if base is None else f"From {number(base)} to {number(explanation['prediction'])}.",
        note,
    )


def mean_heat_map(result: Json, explanations: Sequence[Json]) -> Spec:
    sizes = sum(np.abs(e["attributions"][0]["elements"]) for e in explanations)
    plane, note = _plane(sizes / len(explanations))
    scale = {"domainMin": 0, "range": [WHITE, LOWERS]}
    panel = _panel(plane, f"Mean absolute {quantity(result)}", scale)
    return {"hconcat": [panel]} | heading(
        "heatmap",
        f"Where the model looks for {quoted(explanations[0]['output'])}",
        f"Over {rows_drawn(result, len(explanations), len(explanations))}.",
        note,
    )


def _plane(tensor: Any) -> tuple[Floats, str]:
    """A tensor as a small 2-D grid with the same total: summed over channels, then blocks."""
    values = np.atleast_2d(np.squeeze(np.array(tensor, dtype=float)))
    notes = []
    if values.ndim > 2:
        channels_last = values.shape[-1] <= _MOST_CHANNELS < values.shape[0]
        values = np.moveaxis(values, -1, 0) if channels_last else values
        values = values.sum(axis=tuple(range(values.ndim - 2)))
        notes.append("Channels are summed.")
    steps = [-(-length // _CELLS_ALONG) for length in values.shape]
    for axis, step in enumerate(steps):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], step), axis=axis)
    if max(steps) > 1:
        notes.append(f"Each cell sums {steps[0]} × {steps[1]} elements.")
    return values, " ".join(notes)


def _panel(plane: Floats, title: str, scale: Spec) -> Spec:
    cells = [
        {"y": y, "x": x, "value": float(value)}
        for (y, x), value in np.ndenumerate(plane)
        if np.isfinite(value)
    ]
    rows, columns = plane.shape
    width = _SIDE if columns < 2 * rows else 2 * _SIDE
    color = {"field": "value", "type": "quantitative", "scale": scale | {"interpolate": "lab"}}
    return {
        "width": max(width * columns // max(rows, columns), 60),
        "height": max(width * rows // max(rows, columns), 30),
        "view": {"stroke": "#d5dae1"},
        "data": {"values": cells},
        "mark": {"type": "rect", "aria": False},
        "encoding": {
            "x": {"field": "x", "type": "ordinal", "axis": None, "scale": _places(columns)},
            "y": {"field": "y", "type": "ordinal", "axis": None, "scale": _places(rows)},
            "fill": color | {"legend": {"title": title, "tickCount": 3}},
            "tooltip": {"field": "value", "format": ".3~g"},
        },
    }


def _places(count: int) -> Spec:
    # Whole pixels, or hairlines show between neighbours.
    return {"domain": list(range(count)), "round": True}
