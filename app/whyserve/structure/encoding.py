"""How raw columns become the columns that a model's trees, weights or network read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch, Texts
from whyserve.core.errors import InvalidInput, WhyserveError, describe_exception
from whyserve.core.units import Units

T = TypeVar("T")
Reads = tuple[tuple[int, ...], ...]  # for each column, the positions that it is computed from
Transform = Callable[[Batch], Floats]
Predict = Callable[[Batch, Units], Floats]  # its rows are encoded; only raw ones have texts

# A column that reads k players is computed for all 2^k mixes of a row and a background row.
MAX_MIXED_PLAYERS = 8
REFERENCES_PER_TABLE = 128  # the background rows in one table of such mixes: two words of bits
WRONG_DERIVED = "wrong_derived"  # an error's code: the spec misdescribes a step


class Combinations(Protocol):
    """Columns that a model itself makes from several of its inputs, as CatBoost does."""

    @property
    def inputs(self) -> Reads: ...

    def reader(self, columns: Sequence[int], places: Reads) -> Callable[[Floats], Floats]:
        """A function from a table (places, n) to these columns (columns, n).

        `places` says, for each of the columns, where the table has each of its inputs.
        """


@dataclass(frozen=True, eq=False)
class Mixing:
    """Some neighbouring encoded columns: those that steps make, then their combinations."""

    transform: Transform  # without the combinations
    reads: Reads  # raw positions, for the columns of `transform`
    combinations: Combinations | None = None

    @property
    def all_reads(self) -> Reads:
        inputs = self.combinations.inputs if self.combinations else ()
        joined = ({at for column in each for at in self.reads[column]} for each in inputs)
        return (*self.reads, *(tuple(sorted(each)) for each in joined))


@dataclass(frozen=True, eq=False)
class Probe:
    """Steps whose `reads` were found by trying them, and so may not hold for other rows."""

    run: Transform  # within one call, equal cells give equal numbers
    reads: Reads
    suspects: tuple[int, ...]  # the raw positions that reach the user's own code


@dataclass(frozen=True, eq=False)
class Recipe:
    """How one encoded column is made from its raw one, for a copy that has no steps."""

    operations: tuple[tuple[Any, ...], ...] | None  # a function and its numbers; None: by look-up
    known: tuple[Any, ...] = ()  # the categories that the steps were fitted on


@dataclass(frozen=True, eq=False)
class Encoding:
    """A model split in two: `predict(transform(rows), units)` gives its predictions.

    Unless it has `mixing`, each encoded column depends on one raw position, so masking commutes
    with `transform`.
    """

    transform: Transform
    source: Ints  # the raw position of each encoded column; the first, if it has several
    predict: Predict
    mixing: tuple[Mixing, ...] = ()  # all the columns, part by part
    probes: tuple[Probe, ...] = ()
    recipes: tuple[Recipe, ...] = ()  # for every column, where they are all known
    mixer: str = "step"  # what mixes the columns, for messages

    def encode(self, rows: Floats, texts: Texts) -> Floats:
        """`transform` for a request's rows, shape (rows, encoded columns)."""
        return blaming_input(self.transform, Batch(rows, texts))

    @property
    def parts(self) -> tuple[Mixing, ...]:
        return self.mixing or (Mixing(self.transform, tuple((at,) for at in self.source.tolist())),)

    @property
    def is_parsed(self) -> bool:
        """Whether `predict` walks our own parsed trees, so that it can't check an answer."""
        return any(part.combinations for part in self.mixing)

    @property
    def reads(self) -> Reads:
        return tuple(reads for part in self.parts for reads in part.all_reads)

    @property
    def mixed_reads(self) -> Reads:
        """The distinct sets of raw positions, of the columns that read several."""
        return tuple(dict.fromkeys(each for each in self.reads if len(each) > 1))


def join_encodings(encodings: Sequence[Encoding], predict: Predict) -> Encoding:
    """The columns of several encodings, side by side."""
    mixes = any(each.mixing for each in encodings)
    return Encoding(
        lambda batch: np.hstack([each.transform(batch) for each in encodings]),
        np.concatenate([each.source for each in encodings]),
        predict,
        tuple(part for each in encodings for part in each.parts) if mixes else (),
        tuple(probe for each in encodings for probe in each.probes),
        tuple(r for each in encodings for r in each.recipes) * all(e.recipes for e in encodings),
    )


def blaming_input(call: Callable[..., T], *arguments: Any) -> T:
    """Call a model or its steps. They ran at registration, so a failure now is due to the rows."""
    try:
        return call(*arguments)
    except (WhyserveError, MemoryError):
        raise
    except Exception as error:
        raise InvalidInput(
            f"The model refused these rows. {describe_exception(error)}",
            code="model_refused_input",
        ) from error
