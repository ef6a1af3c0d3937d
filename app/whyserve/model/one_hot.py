"""Find the 0/1 columns that together spell one category."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.schema import Schema

_SEPARATOR = re.compile(r"(?<=[^\W_])[\W_]|(?<=[a-z])(?=[A-Z])")
_MISSING_LEVEL = re.compile(r"[\W_](nan|NaN|None|<NA>|null)$")
_COMMON = 0.01  # a share of the rows


@dataclass(frozen=True)
class OneHot:
    name: str
    positions: tuple[int, ...]
    # The places in `positions` of the columns that are ever on. -1 stands for none, where that is
    # a level whose column was dropped, and no missing value.
    levels: tuple[int, ...]


def find_one_hot(schema: Schema, rows: Floats) -> tuple[OneHot, ...]:
    """Each set of 0/1 columns of one group or name stem, of which at most one is ever on; and each
    run of neighbours, of which exactly one always is.
    """
    on = {
        at: rows[:, at] == 1
        for at, column in enumerate(schema.columns)
        if (column.is_number or column.kind == "boolean") and not column.unread
        if _is_binary(rows[:64, at]) and _is_binary(rows[:, at])
    }
    found = []
    for name, members in _candidates(schema, on):
        if len(members) < 2 or not all(at in on for at in members):
            continue
        counts = np.array([np.count_nonzero(on[at]) for at in members])
        if counts.sum() > len(rows) or np.sum([on[at] for at in members], axis=0).max() != 1:
            continue
        levels = [
            place
            for place, at in enumerate(members)
            if counts[place] and not _MISSING_LEVEL.search(schema.names[at])
        ]
        # `get_dummies` gives a missing value no column either, but that is rare.
        unnamed = np.count_nonzero(rows[:, members].sum(axis=1) == 0)
        common = _COMMON * len(rows)
        if unnamed >= np.clip(counts[counts > 0].min(), common / 4, common):
            levels.insert(0, -1)
        found.append(OneHot(name, tuple(members), tuple(levels)))
        for at in members:
            del on[at]
    return tuple(found)


def _is_binary(cells: Floats) -> bool:
    return bool(((cells == 0) | (cells == 1) | np.isnan(cells)).all())


def _candidates(schema: Schema, on: dict[int, np.ndarray]) -> Iterator[tuple[str, list[int]]]:
    """Sets of columns, the surest first. The caller takes columns out of `on` as it goes."""
    position = {name: at for at, name in enumerate(schema.names)}
    for group, names in schema.groups.items():
        yield group, sorted(position[name] for name in names if position[name] in on)
    stems = defaultdict(list)
    for at in on:
        for separator in _SEPARATOR.finditer(schema.names[at]):
            stems[schema.names[at][: separator.start()]].append(at)
    for stem in sorted(stems, key=lambda stem: (-len(stems[stem]), -len(stem))):
        yield stem, stems[stem]
    for first in list(on):
        if first not in on:
            continue
        last, covered = first, on[first].copy()
        while last + 1 in on and not (covered & on[last + 1]).any() and not covered.all():
            last += 1
            covered |= on[last]
        if covered.all():
            yield f"{schema.names[first]} to {schema.names[last]}", list(range(first, last + 1))
