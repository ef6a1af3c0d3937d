"""Shapley values of a model's scores, from tables where they pay and by walking elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.model.background import encoded_background
from whyserve.model.method import Context
from whyserve.structure.additive import Structure
from whyserve.trees.costs import BUDGET_SHARE
from whyserve.trees.forest import Forest, forest_of
from whyserve.trees.interventional import BACKGROUND_ROWS, walk_interventional
from whyserve.trees.jit import LANES, Failures
from whyserve.trees.look_up import Tables
from whyserve.trees.path_dependent import walk_path_dependent
from whyserve.trees.paths import Paths, paths_of
from whyserve.trees.plan import TablePlan, plan_tables
from whyserve.trees.tables import build_tables

_ROWS_AT_ONCE = 1024


_PLANS: WeakKeyDictionary[Paths, dict[tuple[int, int, bool], TablePlan]] = WeakKeyDictionary()


class _NotYet(Exception):
    """Tables would not pay yet."""


class TreeShapley:
    """The Shapley values of a folded structure's trees, in the context's units and players.

    It is cheap to make: all that is slow is kept with the model.
    """

    def __init__(self, context: Context, structure: Structure, interventional: bool) -> None:
        assert structure.trees is not None
        self._context, self._model, self._trees = context, context.model, structure.trees
        self._encoding, self._link = structure.encoding, structure.affine_link(context.units)
        self._interventional = interventional
        self._paths = paths_of(structure, context.players.of_position)
        self._plans = _PLANS.setdefault(self._paths, {})
        self._conditions = self._paths.layout.conditions
        game = context.key if interventional else context.players.of_position.tobytes()
        self._game = self._trees, game

    @property
    def mean_by_cover(self) -> Floats:
        """Each output's mean over the training data: the path-dependent base values."""
        return self._link(self._paths.layout.expectation[None])[0]

    def prepare(self) -> None:
        """Build every table now."""
        for score in range(len(self._trees.base)):
            self._tables(score, self._plan(score), rows=np.inf)

    def explain(self, encoded: Floats, outputs: Ints, rivals: Floats | None = None) -> Floats:
        """Shape (rows, outputs, players). A score is computed only for the rows that need it.

        With `rivals`, each row's background is its own row of those.
        """

        def of_score(score: int, rows: Bools | slice) -> Floats:
            if rivals is None:
                return self._explain_score(score, encoded[rows])
            return self._explain_pairs(score, encoded[rows], rivals[rows])

        signs = self._link.matrix
        if len(signs) == 1:
            return signs[0, outputs, None] * of_score(0, slice(None))[:, None]
        values = np.zeros((*outputs.shape, self._paths.players))
        asked = np.bincount(outputs.ravel(), minlength=signs.shape[1]) > 0
        for score in np.flatnonzero(signs[:, asked].any(axis=1)).tolist():
            own = signs[score, outputs]
            needed = own.any(axis=1)
            rows, places = own.nonzero()
            shapley = of_score(score, needed)
            values[rows, places] += own[rows, places, None] * shapley[needed.cumsum()[rows] - 1]
        return values

    def _explain_score(self, score: int, encoded: Floats) -> Floats:
        plan = self._plan(score)
        tables = self._tables(score, plan, len(encoded))
        walked = plan.beyond_tables if tables else plan.forest
        values = np.zeros((len(encoded), self._paths.players))
        for chunk in self._conditions.chunks(len(encoded), _ROWS_AT_ONCE):
            failures = self._conditions.failures(encoded[chunk])
            if len(walked):
                self._walk(walked, failures, values[chunk])
            if tables:
                tables.look_up(failures, values[chunk])
        return values

    def _explain_pairs(self, score: int, encoded: Floats, rivals: Floats) -> Floats:
        forest, values = self._plan(score).forest, np.zeros((len(encoded), self._paths.players))
        for chunk in self._conditions.chunks(len(encoded), BACKGROUND_ROWS) if len(forest) else ():
            own, theirs = map(self._conditions.failures, (encoded[chunk], rivals[chunk]))
            walk_interventional(self._paths, forest, own, theirs, None, values[chunk])
        return values

    def _walk(self, forest: Forest, failures: Failures, values: Floats) -> None:
        """Fill `values` (rows, players), which starts as zeros, by walking these trees."""
        if not self._interventional:
            walk_path_dependent(self._paths, forest, failures, values)
            return
        for background, count in self._background_failures():
            walk_interventional(self._paths, forest, failures, background, count, values)
        values /= len(self._context.background)

    def _background_failures(self) -> Iterator[tuple[Failures, int]]:
        """The background in parts of one walk each, kept if all of them are small together."""
        background = encoded_background(self._context, self._encoding)
        size = self._conditions.bytes_per_word * len(background) / LANES
        keep = size < self._model.prepared_bytes / 8
        for start in range(0, len(background), BACKGROUND_ROWS):
            part = background[start : start + BACKGROUND_ROWS]
            find = partial(self._conditions.failures, part)
            key = ("tree failures", self._game, start)
            yield self._model.prepared(key, find) if keep else find(), len(part)

    def _plan(self, score: int) -> TablePlan:
        share = BUDGET_SHARE[self._interventional] / len(self._trees.base)
        budget = int(share * self._model.prepared_bytes)
        key = (score, budget, self._interventional)
        if key not in self._plans:
            forest = forest_of(self._trees, self._paths, score)
            self._plans[key] = plan_tables(self._paths, forest, budget, self._interventional)
        return self._plans[key]

    def _tables(self, score: int, plan: TablePlan, rows: float) -> Tables | None:
        """Tables are built once walking has cost as much as building them would.

        So a background that is used once never pays more than twice its best price.
        """
        if not len(plan.with_tables):
            return None
        key = ("tree tables", self._interventional, self._game, score)

        def build() -> Tables:
            background = (
                encoded_background(self._context, self._encoding) if self._interventional else None
            )
            walked = self._model.prepared(("rows walked", key), lambda: np.zeros(1))
            walked += rows
            if walked[0] < plan.rows_to_repay(None if background is None else len(background)):
                raise _NotYet
            walked[0] = 0
            return build_tables(self._paths, plan.with_tables, background)

        try:
            return self._model.prepared(key, build)
        except _NotYet:
            return None
