"""An image's attribution, pixel by pixel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, unpacked


def by_pixel(entry: Mapping[str, Any]) -> Floats:
    """An image's attribution as (height, width). A superpixel's value is spread evenly."""
    if "map" in entry:
        return unpacked(entry["map"]).astype(float)
    labels = unpacked(entry["segments"])
    values = np.array([part["attribution"] for part in entry["parts"]])
    return np.asarray(values / np.bincount(labels.ravel()))[labels]
