"""The game of a row's columns, scored from the model's trees, weights and link."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from whyserve import trees as kernels
from whyserve.core.arrays import Bools, Floats, Ints, chunks
from whyserve.core.pacing import checkpoint
from whyserve.games.columns import differing
from whyserve.games.game import Game
from whyserve.games.player_index import MixedColumns, PlainColumns
from whyserve.model.background import background_predictions, encoded_background
from whyserve.model.method import Context
from whyserve.model.verified import require_finite
from whyserve.structure.additive import Structure
from whyserve.structure.encoding import REFERENCES_PER_TABLE

_MOST_PLAYERS = 63  # in one game, as the bits of a word
_LARGEST_TABLE = 2**22  # numbers; a larger game is played coalition by coalition
_TABLES_AT_ONCE = 2**16  # numbers, which then stay in the second-level cache
_NODES_AT_ONCE = 2**21  # that one walk visits, which bounds its time and its memory
_KEPT_TERMS = 2**20  # for the next round of sampling
# Relative to the predictions. Less is float32 rounding, which a steep calibration magnifies.
_DISAGREEMENT = 1e-3
_ROUNDING = 1e-5  # more than this is left to show in the residual


class LinkedRows:
    """What the games of some rows share. The rows are encoded and predicted in one call."""

    def __init__(self, context: Context, structure: Structure, rows: Floats) -> None:
        model, encoding, units = context.model, structure.encoding, context.units
        self.context, self.structure, self.rows = context, structure, rows
        self.sums = model.prepared("sums", lambda: kernels.margin_sums(structure))
        self.encoded = np.array(encoding.encode(rows, context.texts), np.float64, order="C")
        self.predictions = model.score_by_library(rows, self.encoded, units, encoding)
        # As the model's own games mix them, which decides who `differs`
        self.masked = self.encoded if encoding is model.encoding else model.encode(rows)
        self.background = np.asarray(encoded_background(context, encoding), np.float64)
        walk = context.profile.structure.traversal
        self.finder = self.sums.finder(walk)
        nodes = (walk.nodes if walk else 0) + self.sums.weights.size
        self.lanes = max(1, int(_NODES_AT_ONCE / (nodes + 1)))  # references in one walk

    def link(self, outputs: Ints) -> kernels.FusedLink:
        link, margins = self.structure.links[self.context.units], len(self.sums.base)
        key = "link", self.context.units, outputs.tobytes()
        return self.context.model.prepared(key, lambda: kernels.FusedLink(link, margins, outputs))


class LinkedGame(Game):
    """The link is applied to each reference's margins, before any mean.

    The library's own predictions are those of the empty and the full coalition, so the values add
    up to what it says. Against one reference, a coalition is a word with a bit for each player
    that is `active` there.
    """

    def __init__(self, shared: LinkedRows, at: int, outputs: Ints) -> None:
        context, encoding, is_read = shared.context, shared.structure.encoding, shared.sums.is_read
        differs = differing(context, shared.masked[at])
        self._shared, self._row, self._link = shared, shared.encoded[at], shared.link(outputs)
        self._margins = len(shared.sums.base)
        self.widest = max(self._margins, len(context.model.outputs))
        super().__init__(differs, len(outputs), self.widest)
        self.prediction = shared.predictions[at, outputs]
        self.reference_predictions = background_predictions(context)[:, outputs]
        self._scale = np.abs(self.prediction) + np.abs(self.reference_predictions).max(axis=0)
        self._columns = (
            MixedColumns(context, encoding, is_read, shared.rows[at], differs)
            if encoding.mixing
            else PlainColumns(context, encoding, is_read, self._row)
        )
        self.active: Bools = self._columns.active  # (references, players)
        self.active_counts: Ints = self.active.sum(axis=1)
        places = (self.active.cumsum(axis=1) - 1).clip(0, _MOST_PLAYERS - 1)
        self.bits = np.hstack([self.active << places, np.zeros((len(places), 1), np.intp)])
        # Each reference's place in `_kept`, or -1, and its lane there
        self._walk_of, self._lane_of = np.full((2, len(places)), -1)
        self._kept: list[kernels.Terms] = []
        self._room = _KEPT_TERMS

    @property
    def is_sound(self) -> bool:
        """Whether every game fits one word of bits, and the structure predicts this row rightly."""
        if self.active_counts.max() > _MOST_PLAYERS:
            return False
        terms, _, lanes = next(self._terms(np.arange(len(self.active))))
        margins, everyone = np.empty((self._margins, 1)), np.array([-1])
        terms.score(lanes[:1], np.array([0]), np.array([1]), everyone, margins)
        miss = np.abs(self._linked(margins)[:, 0] - self.prediction)
        return bool((miss <= _DISAGREEMENT * self._scale).all())

    def score(self, masks: Bools, references: Ints) -> Floats:
        order = references.argsort(kind="stable")
        coalitions = np.einsum("ij,ij->i", masks, self.bits[references, :-1])
        values = np.empty((len(order), self.shape[1]))
        values[order] = self.score_words(coalitions[order], *np.unique_counts(references)).T
        return values

    def score_words(self, coalitions: Ints, references: Ints, counts: Ints) -> Floats:
        """The first `counts[0]` coalitions against the first of these distinct references, and so
        on. Shape (outputs, coalitions).
        """
        margins, firsts = np.empty((self._margins, len(coalitions))), counts.cumsum() - counts
        for terms, games, lanes in self._terms(references):
            terms.score(lanes, firsts[games], counts[games], coalitions, margins)
        self._shared.context.model.count(len(coalitions))
        return self._linked(margins)

    def enumerate(self, references: Ints) -> tuple[Floats, Ints]:
        fits = self.can_tabulate[references]
        sizes = Counter(self.sizes[references[fits]].tolist()).items()
        self.evaluations += (coalitions := sum(max(2**n - 2, 0) * games for n, games in sizes))
        self._shared.context.model.count(coalitions)
        return self.tabulated(references[fits]), references[~fits]

    @property
    def can_tabulate(self) -> Bools:
        """For each reference, whether a table of all its coalitions is small enough."""
        return 2.0**self.active_counts * self.widest <= _LARGEST_TABLE

    def tabulated(self, references: Ints) -> Floats:
        """The summed Shapley values of these references' games, shape (players, outputs)."""
        totals = np.zeros(self.shape)
        for terms, games, lanes in self._terms(references):
            counts, shares = self.active_counts[references[games]], []
            sizes = kernels.table_sizes(counts) * self.widest
            for some in runs_of((sizes.cumsum() - sizes) // _TABLES_AT_ONCE):
                tables = self._linked(terms.tabulate(lanes[some], counts[some], self._margins))
                shares.append(kernels.shapley_values(tables, counts[some]))
            np.add.at(totals, self.active[references[games]].nonzero()[1], np.hstack(shares).T)
        rounding = _ROUNDING * self._scale * len(references)
        return _adding_up(totals, self.gains[references].sum(axis=0), rounding)

    def _terms(self, references: Ints) -> Iterator[tuple[kernels.Terms, Ints, Ints]]:
        """Terms, the positions among these distinct references that they serve, and their lanes."""
        shared, walks = self._shared, self._walk_of[references]
        for walk in sorted({*walks.tolist()} - {-1}):
            games = np.flatnonzero(walks == walk)
            yield self._kept[walk], games, self._lane_of[references[games]]
        if not len(new := np.flatnonzero(walks < 0)):
            return
        new = new[references[new].argsort()]
        for table in runs_of(references[new] // REFERENCES_PER_TABLE):
            for some in chunks(table.stop - table.start, shared.lanes):
                own = references[games := new[table][some]]
                lanes = np.arange(len(own))
                against = shared.background[own], self.bits[own], self._columns.against(own)
                terms = shared.finder.find(self._row, *against)
                if terms.starts[-1] <= self._room:
                    self._room -= terms.starts[-1]
                    self._walk_of[own], self._lane_of[own] = len(self._kept), lanes
                    self._kept.append(terms)
                yield terms, games, lanes

    def _linked(self, margins: Floats) -> Floats:
        """Apply the link: from margins (margins, count) to the game's outputs (outputs, count)."""
        checkpoint()
        require_finite(values := self._link(margins))
        return values


def runs_of(keys: Ints) -> list[slice]:
    """The stretches of equal keys."""
    ends = [0, *(np.flatnonzero(keys[1:] != keys[:-1]) + 1).tolist(), len(keys)]
    return [slice(*pair) for pair in pairwise(ends)] if len(keys) else []


def _adding_up(values: Floats, gains: Floats, rounding: Floats) -> Floats:
    """Share the library's rounding by size, so that a player with no effect gets none of it."""
    sizes = np.abs(values)
    total = sizes.sum(axis=0)
    missed = gains - values.sum(axis=0)
    is_rounding = np.abs(missed) < np.minimum(rounding, total)
    return values + sizes * np.divide(missed, total, out=np.zeros_like(total), where=is_rounding)
