"""Parse labels: class positions for a classifier, one column per output for a regressor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.model import Profile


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
    if (gaps := pd.isna(given).any(axis=1)).any():
        raise InvalidInput.at(["labels", int(gaps.argmax())], "a label can't be missing")
    width = 1 if profile.task == "classification" else len(profile.outputs)
    if given.shape[1] != width:
        raise InvalidInput.at(["labels"], f"each row takes {width}, not {given.shape[1]}")
    if profile.task == "classification":
        return _class_positions(profile.outputs, given[:, 0].tolist())
    try:
        numbers = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InvalidInput.at(["labels"], "a regression's labels must be finite numbers")
    return numbers


def _class_positions(classes: Sequence[str], labels: list[Any]) -> Floats:
    position = {name: at for at, name in enumerate(classes)}
    if set(classes) in ({"0", "1"}, {"False", "True"}):
        true = position.get("1", position.get("True", 1))
        position |= {"True": true, "1": true, "False": 1 - true, "0": 1 - true}
    names = [class_name(label) for label in labels]
    # Networks and boosters are trained on class positions, and named only at registration.
    if not any(name.lstrip("-").isdigit() for name in classes):
        position |= {str(at): at for at in range(len(classes))}
    for row, name in enumerate(names):
        if name not in position:
            known = ", ".join(classes[:20])
            raise InvalidInput.at(
                ["labels", row], f"unknown class {name[:80]!r}; the model's classes are {known}"
            )
    return np.array([position[name] for name in names], dtype=np.float64)
