"""What all charts share. Users' text reaches a spec as data or a title, never as an expression."""

import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from whyserve.core.wording import drawable
from whyserve.presentation.charts.labels import shortened, wrapped
from whyserve.presentation.wording import Z_95, is_rounding

Spec = dict[str, Any]

# From the Okabe-Ito palette, which stays distinct under the common colour blindnesses.
RAISES, LOWERS = "#d55e00", "#0072b2"
NEUTRAL, INK, MUTED, WHITE = "#9aa3ad", "#1b2430", "#56616e", "#fafafa"
WIDTH = 560
ROW_HEIGHT = 26
_TWO_LINES_HIGH = 34
_LINE_LENGTHS = (38, 24)  # of a label, which may take two lines
_LABEL = "split(datum.value, '\\t')[1]"

TIP = {"tooltip": {"field": "tip"}, "description": {"field": "tip"}}
OWN_COLOR = {"field": "color", "type": "nominal", "scale": None}
OWN_SCALES = {"scale": dict.fromkeys(["color", "fill", "stroke", "yOffset"], "independent")}
ROWS = {
    "field": "row",
    "type": "ordinal",
    "title": None,
    "axis": {
        "labelExpr": f"split({_LABEL}, '\\n')",
        "labelOffset": {"expr": f"indexof({_LABEL}, '\\n') < 0 ? 0 : -6"},
        "labelLineHeight": 12,
        "labelLimit": 0,
        "labelColor": INK,
        "ticks": False,
    },
}
_CONFIG = {
    "font": "Helvetica Neue, Arial, Liberation Sans, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "gridColor": "#e9ecf0",
        "tickColor": "#d5dae1",
        "labelColor": MUTED,
        "labelFontSize": 12,
        "labelLimit": 280,
        "labelPadding": 6,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisQuantitative": {"tickCount": 5, "labelSeparation": 6},
    "legend": {
        "orient": "bottom",
        "gradientLength": 140,
        "gradientThickness": 8,
        "labelColor": MUTED,
        "titleColor": MUTED,
        "titleFontWeight": "normal",
        "titleLimit": 260,
    },
    "text": {"color": INK, "fontSize": 12},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 15,
        "offset": 12,
        "subtitleColor": MUTED,
        "subtitleFontSize": 12,
    },
}


def standalone(spec: Spec) -> Spec:
    schema = "https://vega.github.io/schema/vega-lite/v6.json"
    return {"$schema": schema, "config": _CONFIG, "padding": 12, **spec}


def heading(kind: str, title: str, *notes: str, **about: str) -> Spec:
    """A chart's title. `kind` and `about` let a page choose among a result's charts."""
    lines = textwrap.wrap(drawable(" ".join(filter(None, notes)), 600), 100)
    return {
        "usermeta": {"kind": kind, **about},
        "title": {"text": drawable(title, 110), "subtitle": lines},
    }


def row_keys(labels: Sequence[str], among: Collection[str] = ()) -> list[str]:
    """Axis keys that sort in the labels' order. Each holds a label, and a short one for phones.

    `among` are the names that a shortened label must not be taken for.
    """
    forms = [
        [wrapped(drawable(label, 3 * line), line) for label in shortened(labels, 2 * line, among)]
        for line in _LINE_LENGTHS
    ]
    return ["\t".join([f"{at:03}", *each]) for at, each in enumerate(zip(*forms, strict=True))]


def rows_height(keys: Collection[str]) -> int:
    """Of the rows that have these keys."""
    is_wrapped = any("\n" in key.split("\t")[1] for key in keys)
    return (_TWO_LINES_HIGH if is_wrapped else ROW_HEIGHT) * len(keys)


def value_axis(values: Iterable[Any]) -> Spec:
    """For a column's own values. Small ones may be years, which take no comma."""
    is_small = all(isinstance(value, int | float) and abs(value) < 10_000 for value in values)
    return {"format": "~f"} if is_small else {}


def side_color(value: float) -> str:
    return RAISES if value > 0 else LOWERS


def bar(label: str, start: float, end: float, stderr: float | None, text: str) -> Spec:
    """One record for `bar_layers`. Its error bar is the 95% interval of its length."""
    error = Z_95 * (stderr or 0.0) * (not is_rounding(end - start, stderr))
    return {
        "label": drawable(label, 400),
        "start": start,
        "end": end,
        "low": end - error,
        "high": end + error,
        "right": max(start, end + error),
        "text": text,
        "tip": f"{drawable(label, 400)}: {text}",
        "color": side_color(end - start),
    }


def bar_layers(
    bars: Sequence[Spec], axis_title: str, *, zero: bool = True, among: Collection[str] = ()
) -> Spec:
    def x(field: str) -> Spec:
        scale = {"zero": zero, "nice": False, "padding": 8}
        return {"field": field, "type": "quantitative", "title": axis_title, "scale": scale}

    keys = row_keys([record["label"] for record in bars], among)
    for at, record in enumerate(bars):
        record["row"], record["below"] = keys[at], keys[at + 1] if at + 1 < len(keys) else None
    erring = [{"filter": "datum.high > datum.low"}]
    whisker = {"type": "tick", "color": INK, "size": 7, "opacity": 1, "aria": False}
    return {
        "width": WIDTH,
        "height": rows_height(keys),
        "data": {"values": list(bars)},
        "encoding": {"y": ROWS},
        "layer": [
            {
                "mark": {"type": "bar", "size": 17, "cornerRadius": 2},
                "encoding": {"x": x("start"), "x2": {"field": "end"}, "color": OWN_COLOR, **TIP},
            },
            {
                "transform": erring,
                "mark": {"type": "rule", "color": INK, "aria": False},
                "encoding": {"x": x("low"), "x2": {"field": "high"}},
            },
            {"transform": erring, "mark": whisker, "encoding": {"x": x("low")}},
            {"transform": erring, "mark": whisker, "encoding": {"x": x("high")}},
            {
                "mark": {"type": "text", "align": "left", "dx": 7, "aria": False},
                "encoding": {"x": x("right"), "text": {"field": "text"}},
            },
        ],
    }
