"""A text's strongest words as bars, and an image under its attributions."""

import base64
import io
from typing import Any

import numpy as np

from whyserve.core.arrays import unpacked
from whyserve.core.pixel_maps import by_pixel
from whyserve.core.wording import Json, number
from whyserve.presentation.charts.style import LOWERS, RAISES, Spec, heading
from whyserve.results.media import seen_image

_SIDE = 260
_SMOOTHING = 1 / 100  # of a side; single pixels' values are speckle to the eye
_STRONGEST = 0.85


def overlay(explanation: Json, subject: str) -> Spec:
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
            "width": width,
            "height": height,
            "data": {"values": [{"url": url}]},
            "mark": mark,
            "encoding": {"url": {"field": "url"}},
        }

    base, prediction = explanation["base_value"], explanation["prediction"]
    sharp = image.resize((2 * width, 2 * height))
    return {
        "hconcat": [panel(sharp, "The image"), panel(_tinted(sharp, entry), "Its attributions")]
    } | heading(
        "overlay",
        f"What moved the prediction for {subject}",
        "Orange raises the prediction and blue lowers it.",
        "The map shows where, and doesn't add up to it."
        if base is None
        else f"From {number(base)} to {number(prediction)}.",
        "The image is as the model saw it.",
    )


def _tinted(image: Any, entry: Json) -> Any:
    from PIL import Image, ImageColor
    from scipy.ndimage import gaussian_filter

    values = by_pixel(entry)
    if "map" in entry:
        values = gaussian_filter(values, max(values.shape) * _SMOOTHING)
    grey = np.asarray(image.convert("L"), dtype=float)[..., None] * 0.6 + 90
    rows, columns = (
        np.arange(side) * own // side for side, own in zip(grey.shape, values.shape, strict=False)
    )
    largest = np.quantile(np.abs(values), 0.995) or np.abs(values).max() or 1.0
    strength = (values / largest).clip(-1, 1)[rows][:, columns, None]
    colours = np.where(strength > 0, *(ImageColor.getrgb(each) for each in (RAISES, LOWERS)))
    mixed = grey + _STRONGEST * np.abs(strength) * (colours - grey)
    if "segments" in entry:
        labels = unpacked(entry["segments"])[rows][:, columns]
        mixed[1:, 1:][(labels[1:, 1:] != labels[:-1, 1:]) | (labels[1:, 1:] != labels[1:, :-1])] = (
            255
        )
    return Image.fromarray(mixed.astype(np.uint8))


def with_words_as_features(explanation: Json) -> Json:
    """An explanation in which each word of a text is a feature, for the usual charts to draw."""
    entries = []
    for entry in explanation["attributions"]:
        words = [
            part
            | {"feature": entry["feature"], "value": part["text"], "condition": f"“{part['text']}”"}
            for part in entry.get("parts", ())
        ]
        entries += words or [entry]
    return {
        **explanation,
        "attributions": sorted(entries, key=lambda entry: -abs(entry["attribution"])),
    }
