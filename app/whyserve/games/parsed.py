"""The game of a row's columns, scored from the model's parsed trees and weights."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.method import Context
from whyserve.core.model import require_finite
from whyserve.core.pacing import checkpoint
from whyserve.games.background import background_predictions, encoded_background
from whyserve.games.columns import differing
from whyserve.games.game import Game
from whyserve.games.player_index import columns_of
from whyserve.games.tables import add_shapley, score_coalitions, tabulate
from whyserve.games.terms import MAX_SEATS, Sums, TermFinder, Terms, sums_of

_LARGEST_TABLE = 2**22  # numbers; a larger game is played coalition by coalition
_TABLES_AT_ONCE = 2**15  # numbers, which then stay in the second-level cache
_KEPT_TERMS = 2**20  # for the next round of sampling
# Relative to the predictions. Less is float32 rounding, which a steep calibration magnifies.
_DISAGREEMENT = 1e-3
_ROUNDING = 1e-5  # more than this is left to show in the residual


class ParsedGame(Game):
    """The bend is applied to each reference's margins, before any mean.

    `context` is `whole` with the model's `parsed` form. The library's own predictions are those
    of the empty and the full coalition, so the values add up to what it says.
    """

    def __init__(self, whole: Context, context: Context, row: Floats, outputs: Ints) -> None:
        model, differs = context.model, differing(whole, row)
        assert model.bent is not None
        self._sums, self._bend = prepared_sums(context), model.bent.bends[context.units]
        self._outputs, self._margins = outputs, len(self._sums.base)
        self._widest = max(self._margins, len(model.outputs))
        super().__init__(differs, len(outputs), self._widest)
        encoded = np.array(model.encode(row[None])[0], dtype=np.float64)
        if model.encoding.is_parsed:
            self.prediction = whole.model.score_rows(row[None], context.units)[0, outputs]
        else:
            self.prediction = model.score(encoded[None], context.units)[0, outputs]
        self.reference_predictions = background_predictions(whole)[:, outputs]
        self._scale = np.abs(self.prediction) + np.abs(self.reference_predictions).max(axis=0)
        self._background = np.ascontiguousarray(encoded_background(context), dtype=np.float64)
        self._columns = columns_of(context, self._sums.is_read, row, encoded, differs)
        self._seated = self._columns.seated
        self._seats = self._seated << (self._seated.cumsum(axis=1) - 1).clip(0, MAX_SEATS - 1)
        self._finder = TermFinder(self._sums, encoded)
        self._count = context.model.count
        self._kept: dict[int, Terms] = {}
        self._room = _KEPT_TERMS

    @property
    def is_sound(self) -> bool:
        """Whether every game fits its seats, and the parsed model predicts this row rightly."""
        if self._seated.sum(axis=1).max() > MAX_SEATS:
            return False
        parsed = self.score(np.ones((1, self.shape[0]), np.bool_), np.zeros(1, np.intp))[0]
        return bool((np.abs(parsed - self.prediction) <= _DISAGREEMENT * self._scale).all())

    def score(self, masks: Bools, references: Ints) -> Floats:
        order = references.argsort(kind="stable")
        references, masks = references[order], masks[order]
        ends = [0, *(np.flatnonzero(np.diff(references)) + 1).tolist(), len(order)]
        coalitions, margins = np.empty_like(order), np.empty((self._margins, len(order)))
        for first, stop in pairwise(ends):
            reference = int(references[first])
            coalitions[first:stop] = masks[first:stop] @ self._seats[reference]
            score_coalitions(*self._terms(reference, keep=True), coalitions, margins, first, stop)
        values = np.empty((len(order), self.shape[1]))
        values[order] = self._bent(margins).T
        self._count(len(masks))
        return values

    def enumerate(self, references: Ints) -> tuple[Floats, Ints]:
        seats = self._seated[references].sum(axis=1)
        fits = 2.0**seats * self._widest <= _LARGEST_TABLE
        totals = np.zeros(self.shape[::-1])
        for games, size in self._portions(references[fits], seats[fits]):
            margins = np.zeros((self._margins, size))
            for reference, first, count in games:
                tabulate(*self._terms(reference, keep=False), margins, first, count)
            tables = self._bent(margins)
            for reference, first, count in games:
                players = self._seated[reference].nonzero()[0]
                for table, total in zip(tables, totals, strict=True):
                    add_shapley(table[first : first + 2**count], _joining(count), players, total)
        sizes = self.sizes[references[fits]].tolist()
        self.evaluations += (coalitions := sum(max(2**size - 2, 0) for size in sizes))
        self._count(coalitions)
        gains, rounding = self.gains[references[fits]], _ROUNDING * self._scale * fits.sum()
        return _adding_up(totals.T, gains.sum(axis=0), rounding), references[~fits]

    def _portions(
        self, references: Ints, seats: Ints
    ) -> Iterator[tuple[list[tuple[int, int, int]], int]]:
        """Some games, each with its reference, table's start and seats; and the tables' size."""
        games, size = [], 0
        for reference, count in zip(references.tolist(), seats.tolist(), strict=True):
            games.append((reference, size, count))
            size += 2**count
            if size * self._widest >= _TABLES_AT_ONCE:
                yield games, size
                games, size = [], 0
        if games:
            yield games, size

    def _terms(self, reference: int, *, keep: bool) -> Terms:
        checkpoint()
        if (terms := self._kept.get(reference)) is not None:
            return terms
        seating = self._columns.seating(reference, self._seats[reference])
        terms = self._finder.find(self._background[reference], *seating)
        if keep and (count := terms.starts[-1]) <= self._room:
            self._room -= count
            copies: Any = (part[:count].copy() for part in terms[1:])
            self._kept[reference] = Terms(terms.starts.copy(), *copies)
        return terms

    def _bent(self, margins: Floats) -> Floats:
        """From (margins, count) to (outputs, count)."""
        values = np.empty((self.shape[1], margins.shape[1]))
        for batch in batches(margins.shape[1], self._widest):
            values[:, batch] = self._bend(margins[:, batch].T).T[self._outputs]
        require_finite(values)
        return values


def prepared_sums(context: Context) -> Sums:
    model, bent = context.model, context.model.bent
    assert bent is not None
    return model.prepared("sums", lambda: sums_of(bent, len(model.encoding.source)))


@cache
def _joining(seats: int) -> Floats:
    return np.array([*(1 / (seats * math.comb(seats - 1, size)) for size in range(seats)), 0.0])


def _adding_up(values: Floats, gains: Floats, rounding: Floats) -> Floats:
    """Share the library's rounding by size, so that a player with no effect gets none of it."""
    sizes = np.abs(values)
    total = sizes.sum(axis=0)
    missed = gains - values.sum(axis=0)
    is_rounding = np.abs(missed) < np.minimum(rounding, total)
    return values + sizes * np.divide(missed, total, out=np.zeros_like(total), where=is_rounding)
