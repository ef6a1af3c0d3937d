"""Sort rows into groups by one column or attribute."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.schema import Schema
from whyserve.core.wording import said
from whyserve.methods.evaluation.observed import Observed
from whyserve.methods.marginals import FEW_VALUES
from whyserve.model.labels import meaning_of
from whyserve.results.totals import MAX_COHORTS

SMALL_GROUP = 30  # rows
_DEFAULT_BINS = 4
_UNSEEN = "(not seen at registration)"  # the log's figures hold no text for such a category


def is_feature(schema: Schema, name: str) -> bool:
    """Whether a row's canonical floats show this column. If not, its attributes must."""
    return name in schema.read_names and not schema.tensor_shape


class Grouping:
    """Gives each row a group's number. Spellings of one value, such as `F` and `f `, are one group.

    A number with many values is cut into bins, by the first rows that have it.
    """

    def __init__(self, schema: Schema, name: str, bins: int | Sequence[float] | None) -> None:
        self.name, self._bins = name, bins
        self._position = schema.names.index(name) if is_feature(schema, name) else None
        self._column = None if self._position is None else schema.columns[self._position]
        self._edges: list[float] | None = None
        self._is_settled = False
        self._numbers: dict[Any, int] = {}  # by a value's meaning, or by its bin's name
        self._spellings: defaultdict[int, Counter[Any]] = defaultdict(Counter)

    def __len__(self) -> int:
        return len(self._numbers)

    def assign(self, block: Observed) -> Ints:
        cells, positions = self._distinct(block)
        counts = np.bincount(positions, minlength=len(cells)).tolist()
        meanings = [*map(_meaning, cells)]
        if not self._is_settled and any(each is not None for each in meanings):
            self._edges, self._is_settled = self._edges_for(meanings, counts), True
        numbers = []
        for cell, meaning, count in zip(cells, meanings, counts, strict=True):
            if self._edges is not None and isinstance(meaning, float):
                cell = meaning = self._bin_of(meaning)
            numbers.append(number := self._numbers.setdefault(meaning, len(self._numbers)))
            self._spellings[number][None if meaning is None else cell] += count
        if len(self) > MAX_COHORTS:
            message = f"{self.name!r} has more than {MAX_COHORTS} values. Name a column of bands"
            raise InvalidInput.at(["options", "by"], message)
        return np.array(numbers, dtype=np.int8)[positions]  # type: ignore[return-value]

    def value(self, number: int) -> Any:
        """A group's commonest spelling, or its bin's name."""
        value = self._spellings[number].most_common(1)[0][0]
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            return int(value)
        return value.strip() if isinstance(value, str) else value

    def in_order(self) -> list[int]:
        """Bins and numbers rising, then texts, then the missing value."""
        edges = [] if self._edges is None else [-math.inf, *self._edges]
        places = {self._bin_of(edge): edge for edge in edges}

        def place(meaning: Any) -> tuple[Any, ...]:
            meaning = places.get(meaning, meaning)
            return meaning is None, isinstance(meaning, str), meaning

        return [self._numbers[meaning] for meaning in sorted(self._numbers, key=place)]

    def find(self, value: Any) -> int | None:
        """The group with this value or name, or whose bin holds this number."""
        meaning = _meaning(value)
        if self._edges is not None and isinstance(meaning, float):
            meaning = self._bin_of(meaning)
        return self._numbers.get(meaning)

    def _distinct(self, block: Observed) -> tuple[list[Any], Ints]:
        """The distinct cells, and each row's position among them."""
        if self._column is None:
            cells, known = (own.get(self.name) for own in block.attributes), dict[Any, int]()
            positions = np.fromiter((known.setdefault(c, len(known)) for c in cells), np.intp)
            return list(known), positions
        codes, positions = np.unique(block.values[:, self._position], return_inverse=True)
        texts = defaultdict(lambda: _UNSEEN, block.texts)
        return self._column.display_all(codes, texts), positions

    def _edges_for(self, meanings: list[Any], counts: list[int]) -> list[float] | None:
        """Where each bin but the first starts; None if each value is a group."""
        numbers = {at: each for at, each in enumerate(meanings) if isinstance(each, float)}
        is_category = self._column is not None and self._column.discrete
        if not numbers or (self._bins is None and (len(numbers) <= FEW_VALUES or is_category)):
            return None
        if isinstance(self._bins, Sequence):
            return sorted(set(self._bins))
        column = np.repeat([*numbers.values()], [counts[at] for at in numbers])
        shares = np.linspace(0, 1, (self._bins or _DEFAULT_BINS) + 1)[1:-1]
        edges = np.quantile(column, shares, method="higher")
        # A column that is mostly its least value would otherwise be one bin.
        edges[edges == column.min()] = column[column > column.min()].min(initial=math.inf)
        return np.unique(edges[np.isfinite(edges)]).tolist()

    def _bin_of(self, number: float) -> str:
        edges = self._edges or []
        at = int(np.searchsorted(edges, number, "right"))
        if at == len(edges):
            return f"{said(float(edges[-1]))} or more" if edges else "any"
        under = f"under {said(float(edges[at]))}"
        return f"{said(float(edges[at - 1]))} to {under}" if at else under


def _meaning(cell: Any) -> str | float | None:
    meaning = None if cell is None else meaning_of(str(cell))
    return None if meaning == "" else meaning
