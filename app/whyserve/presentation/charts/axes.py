"""Attributions as a labelled grid: a tensor's along its named axes, or features by outputs."""

from collections.abc import Sequence

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.axes import Axes, cell_names, shape_of, windows_of
from whyserve.core.wording import Json, counted, drawable, number, quoted
from whyserve.presentation.charts.style import (
    INK,
    LOWERS,
    RAISES,
    ROW_HEIGHT,
    ROWS,
    TIP,
    WHITE,
    WIDTH,
    Spec,
    heading,
    row_keys,
)
from whyserve.presentation.wording import quantity, rows_drawn

_MOST_ROWS, _MOST_COLUMNS = 24, 56
_MOST_FIGURED_COLUMNS = 10  # with more, a cell is too narrow for its number
_SIGNS = "Orange raises the prediction and blue lowers it."


def row_grid(result: Json, explanation: Json, subject: str) -> Spec:
    base, values = explanation["base_value"], explanation["attributions"][0]["elements"]
    spec, note = _along_axes(result["axes"], np.array(values), quantity(result).capitalize())
    return spec | heading(
        "heatmap",
        f"What moved the prediction for {subject}",
        _SIGNS,
        "" if base is None else f"From {number(base)} to {number(explanation['prediction'])}.",
        note,
    )


def mean_grid(result: Json, explanations: Sequence[Json]) -> Spec:
    sizes = np.mean([np.abs(e["attributions"][0]["elements"]) for e in explanations], axis=0)
    title = f"Mean absolute {quantity(result)}"
    spec, note = _along_axes(result["axes"], sizes, title, signed=False)
    return spec | heading(
        "heatmap",
        f"Where the model looks for {quoted(explanations[0]['output'])}",
        f"Over {rows_drawn(result, len(explanations), len(explanations))}.",
        note,
    )


def outputs_grid(result: Json, explanations: Sequence[Json], features: Sequence[str]) -> Spec:
    """One row's features by its outputs, such as a forecast's horizons."""
    shown = explanations[:_MOST_COLUMNS]
    found = [{e["feature"]: e["attribution"] for e in each["attributions"]} for each in shown]
    names = [name for name in features if any(name in own for own in found)]
    values = np.array([[own.get(name, np.nan) for own in found] for name in names])
    outputs = [each["output"] for each in shown]
    spec, note = _grid(values, names, outputs, None, quantity(result).capitalize(), signed=True)
    return spec | heading(
        "outputs",
        "What moved each output",
        _SIGNS,
        note,
        f"The first {len(shown)} of {len(explanations):,} outputs."
        * (len(shown) < len(explanations)),
    )


def _along_axes(
    axes: Axes, values: Floats, legend: str, *, signed: bool = True
) -> tuple[Spec, str]:
    """The steps run across: the longest axis of numbers, or else the longest. The rest run down."""
    across = max(axes, key=lambda name: (not isinstance(axes[name][0], str), len(axes[name])))
    others = {name: labels for name, labels in axes.items() if name != across}
    values = np.moveaxis(values.reshape(shape_of(axes)), list(axes).index(across), -1)
    length = -(-len(axes[across]) // _MOST_COLUMNS)
    columns, of_label = windows_of(axes[across], length)
    starts = np.searchsorted(of_label, np.arange(len(columns)))
    values = np.add.reduceat(values.reshape(-1, len(of_label)), starts, axis=1)
    spec, note = _grid(values, cell_names(others), columns, across, legend, signed=signed)
    return spec, f"Each cell sums up to {length} steps. " * (length > 1) + note


def _grid(
    values: Floats,
    rows: Sequence[str],
    columns: Sequence[str],
    across: str | None,
    legend: str,
    *,
    signed: bool,
) -> tuple[Spec, str]:
    """`values` is (rows, columns), with NaN for a blank. Also says what was left out."""
    kept = np.sort(np.argsort(-np.nansum(np.abs(values), axis=1), kind="stable")[:_MOST_ROWS])
    note = f"The largest {len(kept)} of {counted(len(rows), 'line')}." * (len(kept) < len(rows))
    values, rows = values[kept], [rows[at] for at in kept]
    down, along, limit = row_keys(rows), row_keys(columns), float(np.nanmax(np.abs(values))) or 1.0
    decimals = max(2 - int(np.floor(np.log10(limit))), 0)
    cells = [
        {
            "row": down[y],
            "column": along[x],
            "value": value,
            "text": f"{value:{'+' * signed}z,.{decimals}f}".replace("-", "−"),
            "ink": "white" if abs(value) > 0.7 * limit else INK,
            "tip": drawable(f"{rows[y]}, {f'{across}=' * bool(across)}{columns[x]}", 400)
            + f": {number(value, 3, '+' * signed)}",
        }
        for (y, x), value in zip(np.ndindex(values.shape), values.ravel().tolist(), strict=True)
        if np.isfinite(value)
    ]
    scale = {"domain": [-limit, 0, limit], "range": [LOWERS, WHITE, RAISES], "interpolate": "lab"}
    if not signed:
        scale |= {"domain": [0, limit], "range": [WHITE, LOWERS]}
    color = {"field": "value", "type": "quantitative", "scale": scale}
    layers: list[Spec] = [
        {
            "mark": {"type": "rect", "stroke": "white", "strokeWidth": 0.5},
            "encoding": {"fill": color | {"legend": {"title": legend, "tickCount": 3}}, **TIP},
        }
    ]
    if len(columns) <= _MOST_FIGURED_COLUMNS and 1e-3 <= limit < 1e5:
        ink = {"field": "ink", "type": "nominal", "scale": None}
        text = {"text": {"field": "text"}, "color": ink}
        layers.append({"mark": {"type": "text", "aria": False}, "encoding": text})
    labels = {
        "labelExpr": "split(datum.value, '\\t')[2]",
        "labelAngle": 0,
        "labelOverlap": "greedy",
    }
    x = {"field": "column", "type": "ordinal", "title": across and drawable(across)}
    return {
        "width": WIDTH,
        "height": ROW_HEIGHT * len(rows),
        "data": {"values": cells},
        "encoding": {"x": x | {"axis": labels | {"labelSeparation": 6, "ticks": False}}, "y": ROWS},
        "layer": layers,
    }, note
