"""The metric against the number of features kept."""

from whyserve.core.wording import Json, counted, number
from whyserve.presentation.charts.style import (
    INK,
    LOWERS,
    NEUTRAL,
    RAISES,
    TIP,
    WIDTH,
    Spec,
    heading,
)
from whyserve.presentation.wording import cut_off


def selection_curve(details: Json) -> Spec:
    kept, metric = len(details["selected"]), details["metric"] + cut_off(details)
    total = kept + len(details["dropped"])
    points = [
        {
            "features": point["features"],
            "score": point["score"],
            "tip": f"{counted(point['features'], 'feature')}: {number(point['score'])}",
        }
        for point in details["curve"]
    ]
    x = {"field": "features", "type": "quantitative", "title": "Features kept"}
    y = {"field": "score", "type": "quantitative", "title": metric}
    position = {
        "x": x | {"axis": {"tickMinStep": 1, "format": "d"}, "scale": {"nice": False}},
        "y": y | {"scale": {"zero": False, "padding": 14}},
    }
    chosen = {"transform": [{"filter": {"field": "features", "equal": kept}}], "encoding": position}
    return {
        "width": WIDTH,
        "height": 240,
        "data": {"values": points},
        "layer": [
            {
                "data": {"values": [{}]},
                "mark": {"type": "rule", "color": NEUTRAL, "strokeDash": [4, 4], "aria": False},
                "encoding": {"y": {"datum": details["full_score"]}},
            },
            {"mark": {"type": "line", "color": LOWERS, "aria": False}, "encoding": position},
            {"mark": {"type": "circle", "color": LOWERS, "opacity": 1}, "encoding": position | TIP},
            chosen | {"mark": {"type": "point", "size": 160, "color": RAISES, "aria": False}},
            chosen
            | {"mark": {"type": "text", "text": "selected", "dy": 20, "color": INK, "aria": False}},
        ],
    } | heading(
        "selection",
        f"{kept:,} of {counted(total, 'feature')} selected",
        f"They give {metric} {number(details['selected_score'])};",
        f"all features give {number(details['full_score'])} (the dashed line).",
    )
