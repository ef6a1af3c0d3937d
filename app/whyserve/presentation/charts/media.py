"""A text's strongest words as bars, and an image under its attributions."""

import base64
import io
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, unpacked
from whyserve.core.pixel_maps import by_pixel
from whyserve.core.wording import Json, drawable, number
from whyserve.presentation.charts.style import LOWERS, RAISES, TIP, Spec, heading
from whyserve.presentation.wording import quantity, with_error
from whyserve.results.media import seen_image

_SIDE = 300
_REGIONS_NUMBERED = 60
_MIDDLE_GREY = "#c4c4c4"
_SMOOTHING = 1 / 100  # of a side; single pixels' values are speckle to the eye
_STRONGEST = 0.85
_QUOTED_CHARACTERS = 28  # of a source


def overlay(result: Json, explanation: Json, subject: str) -> Spec:
    (entry,) = explanation["attributions"]
    image = seen_image(entry).convert("RGB")
    scale = _SIDE / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)

    def panel(shown: Any, description: str) -> Spec:
        shown.save(file := io.BytesIO(), "JPEG", quality=92)
        url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        mark = {"type": "image", "width": width, "height": height, "description": description}
        mark |= {"x": 0, "y": 0, "align": "left", "baseline": "top"}
        return {
            "data": {"values": [{"url": url}]},
            "mark": mark,
            "encoding": {"url": {"field": "url"}},
        }

    base, prediction = explanation["base_value"], explanation["prediction"]
    sharp, values = image.resize((2 * width, 2 * height)), _values(entry)
    largest = float(np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1.0)
    if "parts" in entry:
        largest = max(abs(part["attribution"]) for part in entry["parts"]) or 1.0
    measure = "Activation" if base is None else quantity(result).capitalize()
    layers = [
        panel(_tinted(sharp, entry, values / largest), "Its attributions"),
        _colour_scale(largest, f"{measure} of a {'region' if 'parts' in entry else 'pixel'}"),
        *(_region_numbers(explanation, width, height) if "parts" in entry else ()),
    ]
    size = {"width": width, "height": height}
    return {
        "hconcat": [size | panel(sharp, "The image"), size | {"layer": layers}],
        "resolve": {"legend": {"fill": "independent"}},
    } | heading(
        "overlay",
        f"What moved the prediction for {subject}",
        "Orange raises the prediction and blue lowers it.",
        "The map shows where, and doesn't add up to it."
        if base is None
        else f"From {number(base)} to {number(prediction)}.",
        "The image is as the model saw it.",
        f"The strongest {_REGIONS_NUMBERED} regions are numbered."
        * (len(entry.get("parts", ())) > _REGIONS_NUMBERED),
    )


def _values(entry: Json) -> Floats:
    """What each pixel is coloured by: its region's attribution, or its own, smoothed."""
    from scipy.ndimage import gaussian_filter

    if "parts" in entry:
        return np.array([part["attribution"] for part in entry["parts"]])[
            unpacked(entry["segments"])
        ]
    values = by_pixel(entry)
    return gaussian_filter(values, max(values.shape) * _SMOOTHING)


def _colour_scale(largest: float, title: str) -> Spec:
    """A layer that draws only its legend."""
    ends = [-largest, 0, largest]
    scale = {"domain": ends, "range": [LOWERS, _MIDDLE_GREY, RAISES], "interpolate": "rgb"}
    legend = {
        "title": title,
        "values": ends,
        "format": "+.2~g",
        "labelExpr": "datum.value ? datum.label : '0'",
        "gradientLength": _SIDE - 40,
    }
    return {
        "data": {"values": [{"value": 0}]},
        "mark": {"type": "square", "size": 0, "opacity": 1, "aria": False},
        "encoding": {
            "fill": {"field": "value", "type": "quantitative", "scale": scale, "legend": legend}
        },
    }


def _region_numbers(explanation: Json, width: int, height: int) -> list[Spec]:
    """Layers that write a region's number where it is widest. A reason's region always has one."""
    from scipy.ndimage import distance_transform_edt, find_objects

    (entry,) = explanation["attributions"]
    labels, records = unpacked(entry["segments"]), []
    named = {reason.get("part", {}).get("segment") for reason in explanation.get("reasons", ())}
    parts = sorted(
        entry["parts"], key=lambda p: (p["segment"] not in named, -abs(p["attribution"]))
    )
    boxes = find_objects(labels + 1)
    for part in parts[:_REGIONS_NUMBERED]:
        rows, columns = box = boxes[part["segment"]]
        depth = distance_transform_edt(np.pad(labels[box] == part["segment"], 1))[1:-1, 1:-1]
        deepest = np.argwhere(depth == depth.max())
        y, x = deepest[len(deepest) // 2].tolist()
        figure = with_error(part["attribution"], part["stderr"])
        records.append(
            {
                "x": (columns.start + x + 0.5) * width / labels.shape[1],
                "y": (rows.start + y + 0.5) * height / labels.shape[0],
                "segment": part["segment"],
                "tip": f"Region {part['segment']}: {figure}",
            }
        )
    place = {name: {"field": name, "type": "quantitative", "scale": None} for name in "xy"}
    layer = {"data": {"values": records}, "encoding": place | {"text": {"field": "segment"}, **TIP}}
    text = {"type": "text", "fontSize": 11}
    halo = {"stroke": "white", "strokeWidth": 2.5, "strokeJoin": "round", "aria": False}
    return [layer | {"mark": text | halo}, layer | {"mark": text}]


def _tinted(image: Any, entry: Json, values: Floats) -> Any:
    """`values` has each pixel's strength, which is full at −1 and 1."""
    from PIL import Image, ImageColor

    grey = np.asarray(image.convert("L"), dtype=float)[..., None] * 0.6 + 90
    rows, columns = (
        np.arange(side) * own // side for side, own in zip(grey.shape, values.shape, strict=False)
    )
    strength = values.clip(-1, 1)[rows][:, columns, None]
    colours = np.where(strength > 0, *(ImageColor.getrgb(each) for each in (RAISES, LOWERS)))
    mixed = grey + _STRONGEST * np.abs(strength) * (colours - grey)
    if "segments" in entry:
        labels = unpacked(entry["segments"])[rows][:, columns]
        mixed[1:, 1:][(labels[1:, 1:] != labels[:-1, 1:]) | (labels[1:, 1:] != labels[1:, :-1])] = (
            255
        )
    return Image.fromarray(mixed.astype(np.uint8))


def _label(part: Json) -> str:
    if "source" in part:
        return f"[{part['source']}] {drawable(part['text'], _QUOTED_CHARACTERS)}"
    return f"“{part['text']}”"


def with_words_as_features(explanation: Json) -> Json:
    """An explanation in which each word of a text is a feature, for the usual charts to draw."""
    entries = []
    for entry in explanation["attributions"]:
        words = [
            part | {"feature": entry["feature"], "value": part["text"], "condition": _label(part)}
            for part in entry.get("parts", ())
        ]
        entries += words or [entry]
    return {
        **explanation,
        "attributions": sorted(entries, key=lambda entry: -abs(entry["attribution"])),
    }
