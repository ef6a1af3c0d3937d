"""Named axes, such as lags and series, and the features that lie along them.

Axes label the positions of a row in row-major order: a tensor's elements, or a table's columns.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput

Axes = Mapping[str, Sequence[int | float | str]]
By = str | dict[str, int]  # an axis, or the length of the windows along each of some axes


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple(map(len, axes.values()))


def cell_names(axes: Axes) -> tuple[str, ...]:
    """A name for each position, such as `lag=-1, series=load`."""
    return features_by(axes, dict.fromkeys(axes, 1))[0]


def features_by(axes: Axes, by: By) -> tuple[tuple[str, ...], Ints]:
    """The features' names, such as `series=load` or `lag=-7..-1`, and each position's feature."""
    lengths = _window_lengths(axes, by)
    names, of_position = [], np.zeros(1, dtype=np.intp)
    for axis, labels in axes.items():
        windows, of_label = windows_of(labels, lengths.get(axis, len(labels)))
        of_position = np.add.outer(of_position * len(windows), of_label).ravel()
        if axis in lengths:
            names.append([f"{axis}={window}" for window in windows])
    return tuple(map(", ".join, product(*names))), of_position


def windows_of(labels: Sequence[int | float | str], length: int) -> tuple[list[str], Ints]:
    """The windows' names, and each label's window.

    They are counted from the end, where a sequence's latest steps are, so the first may be short.
    """
    length = min(length, len(labels))
    stops = range(len(labels), 0, -length)[::-1]
    ends = [(labels[max(stop - length, 0)], labels[stop - 1]) for stop in stops]
    names = [f"{first}" if first == last else f"{first}..{last}" for first, last in ends]
    return names, np.searchsorted(stops, np.arange(len(labels)), side="right")


def is_along(axes: Axes, feature: str) -> bool:
    """Whether a feature is named for one of the axes."""
    return "=" in feature and feature.partition("=")[0] in axes


def names_feature(axes: Axes, name: str) -> bool:
    """Whether this has the form of a feature along the axes, with labels that they have."""
    pattern = ""
    for axis, labels in axes.items():
        label = "|".join(re.escape(str(each)) for each in labels)
        pattern += rf"(, {re.escape(axis)}=({label})(\.\.({label}))?)?"
    return re.fullmatch(pattern, f", {name}") is not None


def _window_lengths(axes: Axes, by: By) -> dict[str, int]:
    lengths = {by: 1} if isinstance(by, str) else by
    if not axes:
        raise InvalidInput.at(
            ["by"],
            "this names an axis, and the model was registered with no `axes`. To sort rows into "
            "groups, give `by` in a method's `options`, or `group_by`",
        )
    if not lengths or lengths.keys() - axes.keys():
        raise InvalidInput.at(["by"], f"the model's axes are {', '.join(axes)}")
    return lengths
