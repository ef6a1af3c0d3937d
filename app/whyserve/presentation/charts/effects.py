"""A column's effect as a curve or as bars, and a pair's as a surface."""

from statistics import median
from typing import Any

from whyserve.core.wording import Json, counted, drawable, number, quoted, said
from whyserve.presentation.charts.labels import shortened
from whyserve.presentation.charts.style import (
    LOWERS,
    NEUTRAL,
    RAISES,
    TIP,
    WIDTH,
    Spec,
    bar,
    bar_layers,
    heading,
    value_axis,
)
from whyserve.presentation.wording import units_name
from whyserve.results.effects import omitted_said

_CURVES_SHOWN = 50
_CATEGORIES_SHOWN = 30
_CELLS_ALONG = 40


def effect_chart(result: Json, entry: Json) -> Spec:
    is_local = result["method"] == "ale"
    measure = f"{'Accumulated effect' if is_local else 'Mean prediction'} ({units_name(result)})"
    draw = _surface if len(entry["features"]) > 1 else _bars if entry["categorical"][0] else _curve
    spec, note = draw(entry, measure)
    features = " and ".join(map(quoted, entry["features"]))
    about = {"feature": " × ".join(entry["features"]), "output": entry["output"]}
    return spec | heading(
        "effect",
        f"How {quoted(entry['output'])} responds to {features}",
        note,
        omitted_said(entry),
        **about,
    )


def _curve(entry: Json, measure: str) -> tuple[Spec, str]:
    grid, (feature,) = entry["grid"], entry["features"]
    points = [
        {
            "x": x,
            "y": y,
            "rows": rows,
            "tip": f"{said(x)}: {number(y)} ({counted(rows, 'row')} near)",
        }
        for x, y, rows in zip(grid, entry["values"], entry["counts"], strict=True)
    ]
    own = [
        {"x": x, "y": y, "row": row}
        for row, curve in enumerate(entry.get("ice", ())[:_CURVES_SHOWN])
        for x, y in zip(grid, curve, strict=True)
        if x is not None
    ]
    kind = "temporal" if any(isinstance(x, str) for x in grid) else "quantitative"
    scale = {"zero": False, "padding": 8}
    spec = {
        "width": WIDTH,
        "height": 240,
        "data": {"values": [point for point in points if point["x"] is not None]},
        "encoding": {
            "x": {
                "field": "x",
                "type": kind,
                "title": drawable(feature, 90),
                "scale": scale,
                "axis": value_axis(x for x in grid if x is not None),
            },
            "y": {"field": "y", "type": "quantitative", "title": measure, "scale": scale},
        },
        "layer": [
            {
                "data": {"values": own},
                "mark": {
                    "type": "line",
                    "color": NEUTRAL,
                    "opacity": 0.4,
                    "strokeWidth": 1,
                    "aria": False,
                },
                "encoding": {"detail": {"field": "row"}},
            },
            {"mark": {"type": "line", "color": LOWERS, "aria": False}},
            {
                "mark": {"type": "circle", "color": LOWERS, "opacity": 1},
                "encoding": {
                    "size": {
                        "field": "rows",
                        "type": "quantitative",
                        "legend": None,
                        "scale": {"range": [8, 110]},
                    },
                    **TIP,
                },
            },
        ],
    }
    notes = ["A larger dot has more rows near it.", "Grey lines are single rows." * bool(own)]
    notes += [f"Where it is missing: {number(p['y'])}." for p in points if p["x"] is None]
    return spec, " ".join(filter(None, notes))


def _bars(entry: Json, measure: str) -> tuple[Spec, str]:
    points = list(zip(entry["grid"], entry["values"], entry["counts"], strict=True))
    usual = median(entry["values"])
    furthest = sorted(range(len(points)), key=lambda at: -abs(points[at][1] - usual))
    shown = [points[at] for at in sorted(furthest[:_CATEGORIES_SHOWN])]
    bars = [
        bar(said(x), 0.0, y, None, f"{number(y)} ({counted(rows, 'row')})") for x, y, rows in shown
    ]
    note = f"The {len(shown)} of {len(points)} values that stand out most."
    return bar_layers(bars, measure), note * (len(shown) < len(points))


def _surface(entry: Json, measure: str) -> tuple[Spec, str]:
    steps = [-(-len(grid) // _CELLS_ALONG) for grid in entry["grid"]]
    labels = [shortened([said(x) for x in grid], 16) for grid in entry["grid"]]
    cells = [
        {
            "x": f"{i:04} {x}",
            "y": f"{j:04} {y}",
            "value": entry["values"][i][j],
            "tip": f"{x}, {y}: {number(entry['values'][i][j])} "
            f"({counted(entry['counts'][i][j], 'row')} near)",
        }
        for i, x in list(enumerate(labels[0]))[:: steps[0]]
        for j, y in list(enumerate(labels[1]))[:: steps[1]]
    ]

    def axis(name: str, at: int, **more: Any) -> Spec:
        shown = {"labelExpr": "slice(datum.value, 5)", "labelOverlap": True, "ticks": False}
        return {
            "field": name,
            "type": "ordinal",
            "title": drawable(entry["features"][at], 60),
            "axis": shown,
            **more,
        }

    scale = {"range": [LOWERS, "#fafafa", RAISES], "interpolate": "lab"}
    fill = {"field": "value", "type": "quantitative", "scale": scale, "legend": {"title": measure}}
    layer = {
        "mark": {"type": "rect"},
        "encoding": {"x": axis("x", 0), "y": axis("y", 1, sort="descending"), "fill": fill, **TIP},
    }
    spec = {"width": WIDTH, "height": 320, "data": {"values": cells}, "layer": [layer]}
    return spec, "Not every point is drawn." * (max(steps) > 1)
