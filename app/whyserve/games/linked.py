"""The game of a row's columns, scored from the model's trees, weights and link."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from whyserve import trees as kernels
from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.pacing import checkpoint
from whyserve.games.columns import differing
from whyserve.games.game import Game
from whyserve.games.player_index import MixedColumns, PlainColumns
from whyserve.model.background import background_predictions, encoded_background
from whyserve.model.method import Context
from whyserve.model.verified import require_finite
from whyserve.structure.additive import Structure

_MOST_PLAYERS = 63  # in one game, as the bits of a word
_LARGEST_TABLE = 2**22  # numbers; a larger game is played coalition by coalition
_TABLES_AT_ONCE = 2**15  # numbers, which then stay in the second-level cache
_KEPT_TERMS = 2**20  # for the next round of sampling
# Relative to the predictions. Less is float32 rounding, which a steep calibration magnifies.
_DISAGREEMENT = 1e-3
_ROUNDING = 1e-5  # more than this is left to show in the residual


class LinkedGame(Game):
    """The link is applied to each reference's margins, before any mean.

    The library's own predictions are those of the empty and the full coalition, so the values add
    up to what it says.
    """

    def __init__(self, context: Context, structure: Structure, row: Floats, outputs: Ints) -> None:
        model, encoding, differs = context.model, structure.encoding, differing(context, row)
        self._sums = model.prepared("sums", lambda: kernels.margin_sums(structure))
        self._link = structure.links[context.units]
        self._outputs, self._margins = outputs, len(self._sums.base)
        self._widest = max(self._margins, len(model.outputs))
        super().__init__(differs, len(outputs), self._widest)
        encoded = np.array(encoding.encode(row[None], context.texts), dtype=np.float64)
        predictions = model.score_by_library(row[None], encoded, context.units, encoding)
        self.prediction = predictions[0, outputs]
        self.reference_predictions = background_predictions(context)[:, outputs]
        self._scale = np.abs(self.prediction) + np.abs(self.reference_predictions).max(axis=0)
        background, is_read = encoded_background(context, encoding), self._sums.is_read
        self._background = np.ascontiguousarray(background, dtype=np.float64)
        self._columns = (
            MixedColumns(context, encoding, is_read, row, differs)
            if encoding.mixing
            else PlainColumns(context, encoding, is_read, encoded[0])
        )
        self._active = self._columns.active
        # (references, players): each active player's bit in that reference's game
        self._bits = self._active << (self._active.cumsum(axis=1) - 1).clip(0, _MOST_PLAYERS - 1)
        self._finder = self._sums.finder(encoded[0])
        self._count = model.count
        self._kept: dict[int, kernels.Terms] = {}
        self._room = _KEPT_TERMS

    @property
    def is_sound(self) -> bool:
        """Whether every game fits one word of bits, and the structure predicts this row rightly."""
        if self._active.sum(axis=1).max() > _MOST_PLAYERS:
            return False
        whole = self.score(np.ones((1, self.shape[0]), np.bool_), np.zeros(1, np.intp))[0]
        return bool((np.abs(whole - self.prediction) <= _DISAGREEMENT * self._scale).all())

    def score(self, masks: Bools, references: Ints) -> Floats:
        order = references.argsort(kind="stable")
        references, masks = references[order], masks[order]
        ends = [0, *(np.flatnonzero(np.diff(references)) + 1).tolist(), len(order)]
        coalitions, margins = np.empty_like(order), np.empty((self._margins, len(order)))
        for first, stop in pairwise(ends):
            reference = int(references[first])
            coalitions[first:stop] = masks[first:stop] @ self._bits[reference]
            self._terms(reference, keep=True).score(coalitions, margins, first, stop)
        values = np.empty((len(order), self.shape[1]))
        values[order] = self._linked(margins).T
        self._count(len(masks))
        return values

    def enumerate(self, references: Ints) -> tuple[Floats, Ints]:
        counts = self._active[references].sum(axis=1)
        fits = 2.0**counts * self._widest <= _LARGEST_TABLE
        totals = np.zeros(self.shape[::-1])
        for games, size in self._portions(references[fits], counts[fits]):
            margins = np.zeros((self._margins, size))
            for reference, first, count in games:
                self._terms(reference, keep=False).tabulate(margins, first, count)
            tables = self._linked(margins)
            for reference, first, count in games:
                players = self._active[reference].nonzero()[0]
                for table, total in zip(tables, totals, strict=True):
                    own = table[first : first + 2**count]
                    kernels.add_shapley(own, _joining(count), players, total)
        sizes = self.sizes[references[fits]].tolist()
        self.evaluations += (coalitions := sum(max(2**size - 2, 0) for size in sizes))
        self._count(coalitions)
        gains, rounding = self.gains[references[fits]], _ROUNDING * self._scale * fits.sum()
        return _adding_up(totals.T, gains.sum(axis=0), rounding), references[~fits]

    def _portions(
        self, references: Ints, counts: Ints
    ) -> Iterator[tuple[list[tuple[int, int, int]], int]]:
        """Batches of games whose tables fit the cache together, each batch with its tables' size. A
        game is its reference, its table's start and its count of players.
        """
        games, size = [], 0
        for reference, count in zip(references.tolist(), counts.tolist(), strict=True):
            games.append((reference, size, count))
            size += 2**count
            if size * self._widest >= _TABLES_AT_ONCE:
                yield games, size
                games, size = [], 0
        if games:
            yield games, size

    def _terms(self, reference: int, *, keep: bool) -> kernels.Terms:
        checkpoint()
        if (terms := self._kept.get(reference)) is not None:
            return terms
        columns = self._columns.column_bits(reference, self._bits[reference])
        terms = self._finder.find(self._background[reference], *columns)
        if keep and (count := terms.starts[-1]) <= self._room:
            self._room -= count
            self._kept[reference] = terms.copy()
        return terms

    def _linked(self, margins: Floats) -> Floats:
        """Apply the link: from margins (margins, count) to the game's outputs (outputs, count)."""
        values = np.empty((self.shape[1], margins.shape[1]))
        for batch in batches(margins.shape[1], self._widest):
            values[:, batch] = self._link(margins[:, batch].T).T[self._outputs]
        require_finite(values)
        return values


@cache
def _joining(players: int) -> Floats:
    return np.array(
        [*(1 / (players * math.comb(players - 1, size)) for size in range(players)), 0.0]
    )


def _adding_up(values: Floats, gains: Floats, rounding: Floats) -> Floats:
    """Share the library's rounding by size, so that a player with no effect gets none of it."""
    sizes = np.abs(values)
    total = sizes.sum(axis=0)
    missed = gains - values.sum(axis=0)
    is_rounding = np.abs(missed) < np.minimum(rounding, total)
    return values + sizes * np.divide(missed, total, out=np.zeros_like(total), where=is_rounding)
