"""Metrics as points with their 95% intervals."""

from collections.abc import Sequence

from whyserve.core.wording import Json, drawable
from whyserve.presentation.charts.style import (
    INK,
    LOWERS,
    NEUTRAL,
    OWN_COLOR,
    ROWS,
    TIP,
    WIDTH,
    Spec,
    row_keys,
)
from whyserve.presentation.wording import with_interval

Point = tuple[str, Json, bool]  # a label, an interval, and whether it rests on few rows

_ROW_HEIGHT = 40  # with room for the figures above each point


def interval_rows(points: Sequence[Point], axis_title: str) -> Spec:
    """One line for each point, with its figures above it."""
    records = _records(points)
    for record, key in zip(records, row_keys([r["label"] for r in records]), strict=True):
        record["row"] = key
    figures = {
        "mark": {"type": "text", "dy": -13, "aria": False},
        "encoding": {**_axis("x", "value", axis_title), "text": {"field": "text"}},
    }
    return {
        "width": WIDTH,
        "height": _ROW_HEIGHT * max(len(records), 1),
        "data": {"values": records},
        "encoding": {"y": ROWS},
        "layer": [*_marks("x", axis_title), figures],
    }


def interval_series(points: Sequence[Point], axis_title: str) -> Spec:
    """The points from left to right, as for periods."""
    axis = {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 12}
    return {
        "width": WIDTH,
        "height": 180,
        "data": {"values": _records(points)},
        "encoding": {"x": {"field": "label", "type": "ordinal", "title": None, "axis": axis}},
        "layer": _marks("y", axis_title),
    }


def _records(points: Sequence[Point]) -> list[Spec]:
    return [
        {
            "label": drawable(label, 400),
            **{name: found["value"] if at is None else at for name, at in found.items()},
            "text": with_interval(found),
            "tip": f"{drawable(label, 400)}: {with_interval(found)}",
            "color": NEUTRAL if is_small else LOWERS,
        }
        for label, found, is_small in points
        if found["value"] is not None
    ]


def _marks(channel: str, title: str) -> list[Spec]:
    return [
        {
            "mark": {"type": "rule", "color": INK, "aria": False},
            "encoding": {**_axis(channel, "low", title), f"{channel}2": {"field": "high"}},
        },
        {
            "mark": {"type": "circle", "size": 90, "opacity": 1},
            "encoding": {**_axis(channel, "value", title), "color": OWN_COLOR, **TIP},
        },
    ]


def _axis(channel: str, field: str, title: str) -> Spec:
    scale = {"zero": False, "nice": False, "padding": 40 if channel == "x" else 8}
    return {channel: {"field": field, "type": "quantitative", "title": title, "scale": scale}}
