"""Models made of given trees, so that tests reach shapes that no library would grow."""

from dataclasses import replace

import numpy as np

from tests.trees.cover_truth import Split, expectation
from whyserve.core.batch import Batch
from whyserve.core.columns import Column
from whyserve.core.schema import Schema
from whyserve.methods import METHODS
from whyserve.modalities import modality_of
from whyserve.model.method import Context
from whyserve.model.predictor import Predictor
from whyserve.model.profile import Profile
from whyserve.model.verified import Model
from whyserve.structure.additive import Structure
from whyserve.structure.links import Affine
from whyserve.structure.trees import LEAF, Trees

METHOD = METHODS["tree_shap"]
VARIANTS = ("interventional", "path_dependent")


class Rule:
    def __init__(self, threshold, missing_left=False, reversed_for=()):
        self.threshold, self.missing_left, self.reversed_for = threshold, missing_left, reversed_for

    def __call__(self, x):
        return self.missing_left if x != x else (x <= self.threshold) != (x in self.reversed_for)


def random_tree(rng, columns, depth, stop=0.15):
    """Splits may repeat or contradict those above them, and a branch may have no cover."""
    if depth == 0 or rng.random() < stop:
        return rng.normal()
    reversed_for = np.flatnonzero(rng.random(4) < 0.15).tolist()
    rule = Rule(rng.choice([0, 1, 1.5, 2, np.nan]), bool(rng.integers(2)), reversed_for)
    children = [random_tree(rng, columns, depth - 1, stop) for _ in range(2)]
    return Split(int(rng.integers(columns)), rule, *children, *rng.integers(6, size=2))


def random_rows(rng, count, columns):
    return rng.choice([0, 1, 2, 3, np.nan], size=(count, columns))


class MadeModel(Predictor):
    def __init__(self, trees, columns, quick=False):
        """`quick` predicts from the flat trees, since the nested ones are slow on many rows."""
        schema = Schema(tuple(Column(f"x{at}", "number", "float64") for at in range(columns)))
        super().__init__(schema, "regression", ("y",), ("value",))
        self.trees = _flatten(trees)
        self._nested, self._known = trees, {}
        encoding = self.raw_encoding
        if quick:
            encoding = replace(
                encoding, predict=lambda rows, units: self.trees.margins(rows.values)
            )
        structure = Structure(encoding, self.trees, None, {"value": Affine.identity(1)})
        self.model = Model(self, encoding, structure)
        self.limit_prepared = self.model.workspace.reset

    def predict(self, rows, units="value"):
        return np.array([[self._predict_row(row)] for row in getattr(rows, "values", rows)])

    def _predict_row(self, row):
        if (key := row.tobytes()) not in self._known:
            cells = row.tolist()
            everything = range(len(cells))
            self._known[key] = sum(expectation(tree, cells, everything) for tree in self._nested)
        return self._known[key]

    def context(self, background, groups=None):
        profile = Profile(self.schema, self.task, self.outputs, self.units, {}, 1e-6)
        players = modality_of(self.schema).players(groups or {})
        key = players.of_position.tobytes() + background.tobytes()
        return Context(
            profile, "value", players, background, 0, self.model, background, background, key
        )


def explain(context, variant, rows):
    outputs = np.zeros((len(rows), 1), dtype=np.intp)
    return METHOD.explain(context, METHOD.options(variant=variant), Batch(rows), outputs)


def _flatten(trees):
    nodes, exceptions = [], []

    def add(tree, cover):
        at = len(nodes)
        nodes.append((LEAF, LEAF, 0, np.nan, False, len(exceptions), cover, tree))
        if isinstance(tree, Split):
            rule, start = tree.goes_left, len(exceptions)
            exceptions.extend((x, x) for x in rule.reversed_for)
            children = add(tree.left, tree.left_cover), add(tree.right, tree.right_cover)
            nodes[at] = (*children, tree.column, rule.threshold, rule.missing_left, start, cover, 0)
        return at

    roots = np.array([add(tree, 1) for tree in trees])
    left, right, feature, threshold, missing_left, starts, cover, value = map(
        np.array, zip(*nodes, strict=True)
    )
    return Trees(
        roots=roots,
        left=left,
        right=right,
        feature=feature,
        threshold=threshold.astype(float),
        missing_left=missing_left,
        exception_starts=np.append(starts, len(exceptions)),
        exceptions=np.array(exceptions, dtype=float).reshape(-1, 2),
        cover=cover.astype(float),
        gain=np.zeros(len(nodes)),
        value=value.astype(float)[:, None],
        first_score=np.zeros_like(roots),
        base=np.zeros(1),
        tolerance=1e-9,
    )
