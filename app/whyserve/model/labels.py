"""Parse labels: class positions for a classifier, one column per output for a regressor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.model.profile import Profile


def class_name(label: Any) -> str:
    """The output name of a class. 1, 1.0 and "1" are one class."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def parse_labels(profile: Profile, labels: Any, row_count: int) -> Floats:
    """Shape (rows,) of positions in `profile.outputs`, or (rows, outputs) of numbers."""
    given = np.asarray(labels, dtype=object)
    if given.ndim == 0 or len(given) != row_count:
        count = len(given) if given.ndim else 1
        raise InvalidInput.at(["labels"], f"there are {count} labels for {row_count} rows")
    given = given.reshape(row_count, -1)
    if (missing := pd.isna(given).any(axis=1)).any():
        raise InvalidInput.at(["labels", int(missing.argmax())], "a label can't be missing")
    width = 1 if profile.task == "classification" else len(profile.outputs)
    if given.shape[1] != width:
        raise InvalidInput.at(["labels"], f"each row takes {width}, not {given.shape[1]}")
    if profile.task == "classification":
        return _class_positions(profile, given[:, 0].tolist())
    try:
        numbers = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.vectorize(_number, otypes=[float])(given)
    if (wrong := ~np.isfinite(numbers).all(axis=1)).any():
        message = "a regression's label must be a finite number"
        raise InvalidInput.at(["labels", int(wrong.argmax())], message)
    return numbers


def _class_positions(profile: Profile, labels: list[Any]) -> Floats:
    """A label is an output's name, or the model's own label for it. It is never a bare position."""
    named = {name: at for at, name in enumerate(profile.outputs)}
    own = {name: at for at, name in enumerate(profile.classes)}
    names = [class_name(label) for label in labels]
    position = {}
    for name in dict.fromkeys(names):
        found = next((at for known in (named, own) if (at := _find(name, known)) is not None), None)
        if found is None:
            known = ", ".join(profile.outputs[:20])
            message = f"unknown class {name[:80]!r}; the model's classes are {known}"
            raise InvalidInput.at(["labels", names.index(name)], message)
        position[name] = found
    return np.array([position[name] for name in names], dtype=np.float64)


def _find(name: str, known: dict[str, int]) -> int | None:
    if name in known:
        return known[name]
    alike = [at for other, at in known.items() if _meaning(other) == _meaning(name)]
    return alike[0] if len(alike) == 1 else None


def _meaning(name: str) -> str | float:
    """What stays of a label whatever its case and padding, or its spelling as a number."""
    text = name.strip().casefold()
    number = _number({"false": 0, "true": 1}.get(text, text))
    return number if math.isfinite(number) else text


def _number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError, OverflowError):
        return math.nan
