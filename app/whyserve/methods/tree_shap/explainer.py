"""Shapley values of a model's scores, from tables where they pay and by walking elsewhere."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.game import encoded_background
from whyserve.core.method import Setting
from whyserve.methods.tree_shap.forest import Forest, forest_of, lane_totals
from whyserve.methods.tree_shap.interventional import BACKGROUND_ROWS, walk_interventional
from whyserve.methods.tree_shap.jit import Words
from whyserve.methods.tree_shap.layout import layout_of
from whyserve.methods.tree_shap.path_dependent import walk_path_dependent
from whyserve.methods.tree_shap.paths import trace_paths
from whyserve.methods.tree_shap.plan import Plan, plan_tables
from whyserve.methods.tree_shap.tables import Tables, build_tables

_ROWS_AT_ONCE = 1024


class Explainer:
    """Cheap to make: all that is slow is kept with the model."""

    def __init__(self, setting: Setting, interventional: bool) -> None:
        model, players = setting.model, setting.players
        assert model.trees is not None
        self._setting, self._model, self._trees = setting, model, model.trees
        self._interventional = interventional
        self._layout = layout_of(model.trees)
        self._players_key = players.of_position.tobytes()
        self._paths = model.prepared(
            ("tree paths", self._players_key),
            lambda: trace_paths(
                self._layout, players.of_position[model.encoding.source], len(players)
            ),
        )

    def expectation(self) -> Floats:
        """Each output's mean over the training data, by cover."""
        return self._layout.expectation @ self._trees.to_outputs

    def prepare(self) -> None:
        for score in range(len(self._trees.base)):
            self._tables(score, self._plan(score), rows=None)

    def explain(self, encoded: Floats, outputs: Ints) -> Floats:
        """(rows, outputs, players). A score is computed only for the rows that need it."""
        values = np.zeros((*outputs.shape, self._paths.players))
        to_outputs = self._trees.to_outputs
        for score in np.flatnonzero(to_outputs[:, outputs.ravel()].any(axis=1)).tolist():
            signs = to_outputs[score, outputs]
            rows, places = signs.nonzero()
            needed, back = np.unique(rows, return_inverse=True)
            shapley = self._explain_score(score, encoded[needed])
            values[rows, places] += signs[rows, places, None] * shapley[back]
        return values

    def _explain_score(self, score: int, encoded: Floats) -> Floats:
        plan, conditions = self._plan(score), self._layout.conditions
        tables = self._tables(score, plan, len(encoded))
        walked = plan.beyond_tables if tables else plan.forest
        values = np.empty((len(encoded), self._paths.players))
        for chunk in conditions.chunks(len(encoded), _ROWS_AT_ONCE):
            rows, failures = len(encoded[chunk]), conditions.failures(encoded[chunk])
            totals = lane_totals(rows, self._paths.players)
            if tables:
                tables.look_up(failures, rows, totals)
            if len(walked):
                self._walk(walked, failures, rows, totals)
            values[chunk] = totals.transpose(0, 2, 1).reshape(-1, self._paths.players)[:rows]
        return values

    def _walk(self, forest: Forest, failures: Words, rows: int, totals: Floats) -> None:
        if not self._interventional:
            walk_path_dependent(self._paths, forest, failures, rows, totals)
            return
        weight = 1 / len(self._setting.background)
        for background, count in self._background_failures():
            walk_interventional(
                self._paths, forest, failures, rows, background, count, weight, totals
            )

    def _background_failures(self) -> Iterator[tuple[Words, int]]:
        """The background in parts of one walk each, kept if all of them are small together."""
        conditions, background = self._layout.conditions, encoded_background(self._setting)
        keep = conditions.bytes_per_word * len(background) / 64 < self._model.prepared_bytes / 8
        for start in range(0, len(background), BACKGROUND_ROWS):
            part = background[start : start + BACKGROUND_ROWS]
            find = lambda: conditions.failures(part)
            key = ("tree failures", self._setting.key, start)
            yield self._model.prepared(key, find) if keep else find(), len(part)

    def _plan(self, score: int) -> Plan:
        def build() -> Plan:
            budget = int(0.4 * self._model.prepared_bytes / len(self._trees.base))
            return plan_tables(self._paths, forest_of(self._trees, self._paths, score), budget)

        return self._model.prepared(("tree plan", self._players_key, score), build)

    def _tables(self, score: int, plan: Plan, rows: int | None) -> Tables | None:
        """Tables are built once walking has cost as much as building them would.

        So a background that is used once never pays more than twice its best price.
        """
        if not len(plan.with_tables):
            return None
        game = self._setting.key if self._interventional else self._players_key
        key = ("tree tables", self._interventional, game, score)
        # The rows walked since the last build. It is 0 while the tables are at hand.
        walked = self._model.prepared(("walked", key), lambda: np.zeros(1))

        def build() -> Tables:
            size = len(self._setting.background) if self._interventional else None
            walked[0] += np.inf if rows is None else rows
            if walked[0] < plan.rows_to_repay(size):
                raise _NotYet
            walked[0] = 0
            background = encoded_background(self._setting) if self._interventional else None
            return build_tables(self._paths, plan.with_tables, background)

        try:
            return self._model.prepared(key, build)
        except _NotYet:
            return None


class _NotYet(Exception):
    pass
