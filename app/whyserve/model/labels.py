"""Parse labels: class positions for a classifier, and otherwise columns of numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.errors import InvalidInput
from whyserve.core.heavy import pd
from whyserve.model.predictor import Predictor
from whyserve.model.profile import Outputs, Profile
from whyserve.model.spec import Task

_LOOKED_AT = 2_000  # labels, for what kind they are


def class_name(label: Any) -> str:
    """The output name of a class. 1, 1.0 and "1" are one class."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def task_of_labels(labels: Any, width: int) -> Task | None:
    """What labels show of a model with so many scores. `multilabel` is a 0 or 1 for each score."""
    if not (given := _as_array(labels)).ndim or not given.size:
        return None
    if given.shape[1:] != (1,) and _are_sets(given := given[:_LOOKED_AT]):
        return "multilabel"
    given = given.reshape(len(given), -1)[:_LOOKED_AT]
    distinct = {meaning_of(str(label)) for label in given[~pd.isna(given)]}
    if given.shape[1] == width and distinct <= {0, 1}:
        return "multilabel"
    if given.shape[1] == width and any(isinstance(each, float) and each % 1 for each in distinct):
        return "regression"
    has_names = any(isinstance(each, str) for each in distinct)
    return "classification" if given.shape[1] == 1 and (width > 1 or has_names) else None


def parse_labels(profile: Profile | Outputs, labels: Any, row_count: int) -> Floats:
    """Shape (rows,) of positions in `profile.outputs`, or (rows, outputs) of numbers.

    A multi-label model's are 0 or 1, and may come as the names of each row's labels. A ranker's
    are relevance grades, and one column of them may serve all its outputs.
    """
    given = _as_array(labels)
    if given.ndim == 0 or len(given) != row_count:
        count = len(given) if given.ndim else 1
        raise InvalidInput.at(["labels"], f"there are {count} labels for {row_count} rows")
    if profile.task == "multilabel" and not profile.ranking and _are_sets(given):
        return _from_sets(profile, given)
    given = given.reshape(row_count, -1)
    if (missing := pd.isna(given).any(axis=1)).any():
        raise InvalidInput.at(["labels", int(missing.argmax())], "a label can't be missing")
    if profile.ranking:
        return _grades(profile, given)
    has_each_output = given.shape[1] == len(profile.outputs)
    if profile.task == "classification" and has_each_output:
        return _from_one_hot(_indicators(given))
    width = 1 if profile.task == "classification" else len(profile.outputs)
    if given.shape[1] != width:
        raise InvalidInput.at(["labels"], f"each row takes {width}, not {given.shape[1]}")
    if profile.task == "classification":
        return _class_positions(profile, given[:, 0].tolist())
    return _indicators(given) if profile.task == "multilabel" else _numbers(given, "regression")


def shown_labels(profile: Profile, labels: Floats) -> list[Any]:
    """The JSON values that `parse_labels` reads back as these."""
    if labels.ndim == 1:
        return [profile.outputs[int(at)] for at in labels]
    shown = [row if len(row) > 1 else row[0] for row in labels.tolist()]
    if profile.task == "classification":  # a ranker, where the grade 1 may be a class's name too
        names = {at: profile.outputs[at] for at in (0, 1) if _as_grade(profile, at) != at}
        return [names.get(grade, grade) for grade in shown]
    return shown


def _grades(profile: Profile | Outputs, given: Any) -> Floats:
    has_classes = profile.task == "classification"
    if given.shape[1] != 1 and (has_classes or given.shape[1] != len(profile.outputs)):
        raise InvalidInput.at(["labels"], f"each row takes one grade, not {given.shape[1]}")
    if has_classes:
        codes, distinct = pd.factorize(given[:, 0])
        given = np.array([_as_grade(profile, each) for each in distinct], object)[codes, None]
    grades = _numbers(given, "ranker")
    if profile.ranking and profile.ranking.query_column:  # or else no metric reads them
        _finite(np.where(grades < 0, np.nan, grades), "a relevance grade can't be below 0")
    return grades


def _as_grade(profile: Profile | Outputs, label: Any) -> Any:
    """Where a classifier ranks, its two classes stand for the grades 0 and 1."""
    found = position_among(class_name(label), profile.outputs, profile.classes)
    return label if found is None else found


def _as_array(labels: Any) -> Any:
    given = np.asarray(labels.toarray() if hasattr(labels, "toarray") else labels, dtype=object)
    is_column_of_lists = given.ndim == 1 and given.size and np.ndim(given[0])
    return np.asarray(given.tolist(), dtype=object) if is_column_of_lists else given


def _are_sets(given: Any) -> bool:
    """Whether each row has a collection of names, and not a number for each output."""
    if given.ndim == 1:
        return all(isinstance(each, list | tuple | set | frozenset | np.ndarray) for each in given)
    return all(isinstance(each, str) and isinstance(meaning_of(each), str) for each in given.flat)


def _from_sets(profile: Profile | Outputs, sets: Any) -> Floats:
    found = np.zeros((len(sets), len(profile.outputs)))
    for row, names in enumerate(sets):
        try:
            found[row, _class_positions(profile, [*names]).astype(np.intp)] = 1
        except InvalidInput as error:
            raise InvalidInput.at(["labels", row], error.errors[0]["message"]) from None
    return found


def _from_one_hot(indicators: Floats) -> Floats:
    if (wrong := indicators.sum(axis=1) != 1).any():
        raise InvalidInput.at(
            ["labels", int(wrong.argmax())],
            'a row has one class. A model that can give it several has the task "multilabel"',
        )
    return indicators.argmax(axis=1).astype(np.float64)


def _indicators(given: Any) -> Floats:
    codes, spellings = pd.factorize(given.ravel().astype(str))
    meanings = [meaning_of(spelling) for spelling in spellings]
    found = np.array([each if each in (0, 1) else np.nan for each in meanings], dtype=np.float64)
    return _finite(found[codes].reshape(given.shape), "give a 0 or a 1 for each output")


def _numbers(given: Any, kind: str) -> Floats:
    try:
        numbers = given.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.vectorize(_number, otypes=[float])(given)
    return _finite(numbers, f"a {kind}'s label must be a finite number")


def _finite(numbers: Floats, message: str) -> Floats:
    if (wrong := ~np.isfinite(numbers).all(axis=1)).any():
        raise InvalidInput.at(["labels", int(wrong.argmax())], message)
    return numbers


def output_position(model: Profile | Predictor, name: str, loc: Sequence[str | int]) -> int:
    """The place of an output that is given by its name, or by the model's own label for it."""
    if (found := position_among(name, model.outputs, model.classes)) is None:
        raise InvalidInput.at(loc, f"the model's outputs are {', '.join(model.outputs[:50])}")
    return found


def position_among(name: str, *namings: Sequence[str]) -> int | None:
    """Its place in the first of these lists that holds it, or one label of its meaning."""
    for names in namings:
        if name in names:
            return names.index(name)
        alike = [at for at, other in enumerate(names) if meaning_of(other) == meaning_of(name)]
        if len(alike) == 1:
            return alike[0]
    return None


def _class_positions(profile: Profile | Outputs, labels: list[Any]) -> Floats:
    """A label is an output's name, or the model's own label for it. It is never a bare position."""
    names = [class_name(label) for label in labels]
    position = {}
    for name in dict.fromkeys(names):
        found = position_among(name, profile.outputs, profile.classes)
        if found is None:
            known = ", ".join(profile.outputs[:20])
            message = f"unknown class {name[:80]!r}; the model's classes are {known}"
            raise InvalidInput.at(["labels", names.index(name)], message)
        position[name] = found
    return np.array([position[name] for name in names], dtype=np.float64)


def meaning_of(name: str) -> str | float:
    """What stays of a label whatever its case and padding, or its spelling as a number."""
    text = name.strip().casefold()
    number = _number({"false": 0, "true": 1}.get(text, text))
    return number if math.isfinite(number) else text


def _number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError, OverflowError):
        return math.nan
