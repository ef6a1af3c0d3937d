"""A model's raw columns, and the players that they form."""

from __future__ import annotations

import math
from copy import copy
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.core.axes import cell_names
from whyserve.core.batch import Texts, joined
from whyserve.core.cached import cached_property
from whyserve.core.columns import Column
from whyserve.core.heavy import pd

TENSOR_NAME, TEXT_NAME, IMAGE_NAME = "input", "text", "image"


@dataclass(frozen=True)
class Players:
    """What gets an attribution: a raw column, a group of them, or a tensor's element."""

    names: tuple[str, ...]
    of_position: Ints  # the player of each position in a canonical row
    shape: tuple[int, ...] | None = None  # of the tensor, if they are its elements

    def __len__(self) -> int:
        return len(self.names)

    def positions(self, player: int) -> Ints:
        return np.flatnonzero(self.of_position == player)

    def total(self, values: Floats, source: Ints | None = None) -> Floats:
        """Sum the last axis by player. `source` gives each entry's raw position, if encoded."""
        owners = self.of_position if source is None else self.of_position[source]
        totals = np.zeros((*values.shape[:-1], len(self)))
        np.add.at(totals.T, owners, values.T)
        return totals


@dataclass(frozen=True)
class Schema:
    """Rows in canonical form are a float matrix of `width` positions; see `Column`."""

    columns: tuple[Column, ...]
    groups: dict[str, list[str]] = field(default_factory=dict)
    axes: dict[str, list[int | float | str]] = field(default_factory=dict)
    # What negative codes stand for, when rows are handed to a model. It is never stored.
    texts: Annotated[Texts, Field(exclude=True)] = field(
        default_factory=dict, compare=False, repr=False
    )

    def with_texts(self, texts: Texts) -> Schema:
        """A schema that can also decode these codes: a batch's, or those of the stored rows."""
        if not texts:
            return self
        extended = copy(self)  # with the cached properties, which `replace` would drop
        object.__setattr__(extended, "texts", joined(texts, self.texts))
        return extended

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def read_names(self) -> frozenset[str]:
        """The columns whose values are kept when a row is parsed; see `Column.unread`."""
        return frozenset(column.name for column in self.columns if not column.unread)

    @cached_property
    def tensor_shape(self) -> tuple[int, ...] | None:
        """The shape of one instance, when the only column is a tensor."""
        return self.columns[0].shape if self.columns[0].kind == "tensor" else None

    @cached_property
    def has_text(self) -> bool:
        """Whether some column is explained word by word."""
        return any(column.free_text for column in self.columns)

    @cached_property
    def is_image(self) -> bool:
        return bool(self.columns) and self.columns[0].kind == "image"

    @cached_property
    def has_sources(self) -> bool:
        """Whether an instance is a question with its sources and an answer."""
        return any(column.kind == "texts" for column in self.columns)

    @cached_property
    def optional_names(self) -> frozenset[str]:
        """The columns that a row may leave out: an answer, which the model then writes."""
        return frozenset(self.names[-1:] if self.has_sources else ())

    @cached_property
    def width(self) -> int:
        return math.prod(self.tensor_shape) if self.tensor_shape else len(self.columns)

    @cached_property
    def is_numeric(self) -> bool:
        return all(column.is_number for column in self.columns)

    @cached_property
    def float32_positions(self) -> Ints:
        return np.flatnonzero([column.is_float32 for column in self.columns])

    @cached_property
    def position_names(self) -> tuple[str, ...]:
        """A name for each position of a row: a column's own, or one such as `input[2, 0]`."""
        if not self.tensor_shape:
            return self.names
        if self.axes:
            return cell_names(self.axes)
        return tuple(f"{TENSOR_NAME}{list(at)}" for at in np.ndindex(self.tensor_shape))

    @cached_property
    def discrete(self) -> Bools:
        """The positions that hold labels rather than quantities."""
        return np.array([self.column_at(position).discrete for position in range(self.width)])

    def column_at(self, position: int) -> Column:
        return self.columns[0 if self.tensor_shape else position]

    def to_frame(self, rows: Floats) -> pd.DataFrame:
        """Canonical rows as the table that the model was trained on."""
        cells = {c.name: c.to_cells(rows[:, at], self.texts) for at, c in enumerate(self.columns)}
        return pd.DataFrame(cells)  # its copy joins columns of one type, which is quicker to use
