"""A text's words and an image's regions, each as a reason of its own.

Their sum would hide them: words for and against an answer cancel out.
"""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np

from whyserve.core.arrays import unpacked

Json = dict[str, Any]

_PLACES = (
    ("top left", "top", "top right"),
    ("left", "middle", "right"),
    ("bottom left", "bottom", "bottom right"),
)
_QUOTED_CHARACTERS = 200


def as_parts(entry: Json, sign: int, *, once: bool) -> list[Json]:
    """An attribution's parts in its own form, with `part` to locate each and `subject` to name it.

    With `once`, only the one that pushes furthest towards `sign`. One with no parts stays whole.
    """
    parts = (
        _ninths(entry)
        if "map" in entry
        else _superpixels(entry)
        if "segments" in entry
        else _words(entry)
    )
    found = [{"feature": entry["feature"]} | part for part in parts] or [entry]
    return [max(found, key=lambda part: sign * part["attribution"])] if once else found


def _words(entry: Json) -> Iterator[Json]:
    for part in entry.get("parts", ()):
        text = part["text"]
        short = text[:_QUOTED_CHARACTERS] + "…" * (len(text) > _QUOTED_CHARACTERS)
        place = {name: part[name] for name in ("source", "start", "end") if name in part}
        where = f"source {part['source']}" if "source" in part else entry["feature"]
        yield _reason(part, text, f"“{short}” in {where}", place)


def _superpixels(entry: Json) -> Iterator[Json]:
    from scipy.ndimage import find_objects

    labels = unpacked(entry["segments"])
    height, width = labels.shape
    for part, (rows, columns) in zip(entry["parts"], find_objects(labels + 1), strict=True):
        down = 3 * (rows.start + rows.stop) // (2 * height)
        name = _PLACES[down][3 * (columns.start + columns.stop) // (2 * width)]
        box = [columns.start, rows.start, columns.stop, rows.stop]
        subject = f"Region {part['segment']} at the {name} of the image"
        yield _reason(part, name, subject, {"segment": part["segment"], "box": box})


def _ninths(entry: Json) -> Iterator[Json]:
    """A map has no parts, so it is cut in three each way."""
    pixels = unpacked(entry["map"])
    rows, columns = (
        pairwise(np.linspace(0, side, 4).round().astype(int).tolist()) for side in pixels.shape
    )
    names = (name for row in _PLACES for name in row)
    for name, ((top, bottom), (left, right)) in zip(names, product(rows, columns), strict=True):
        part = {"attribution": float(pixels[top:bottom, left:right].sum(dtype=float))}
        yield _reason(part, name, f"The {name} of the image", {"box": [left, top, right, bottom]})


def _reason(part: Json, value: str, subject: str, place: Json) -> Json:
    numbers = {"attribution": part["attribution"], "stderr": part.get("stderr")}
    return {"value": value, "subject": subject, "part": place} | numbers
