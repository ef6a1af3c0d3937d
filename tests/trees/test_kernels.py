"""Every path through tree_shap, on random trees of any shape, against the definition."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import polynomial
from numpy.testing import assert_allclose

from tests.support.truth import brute_force_shapley
from tests.trees.cover_truth import Split, expectation, shapley_by_cover
from tests.trees.made_trees import (
    METHOD,
    VARIANTS,
    MadeModel,
    Rule,
    explain,
    random_rows,
    random_tree,
)

# No tables, tables for some of the trees, and tables for all of them.
BUDGETS = (0, 30_000, 2**28)
# On each side of where a kernel, a word of a bit set or a pass ends.
ROW_COUNTS = (1, 8, 9, 17, 64, 65, 130)
BACKGROUND_SIZES = (1, 3, 64, 65, 128, 129, 260)


def warmed(context, variant, rows):
    """The answer once every table that the budget allows has been built."""
    from whyserve.trees import TreeShapley

    TreeShapley(context, context.model.structure, variant == "interventional").prepare()
    return explain(context, variant, rows)


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=60)
@given(seed=st.integers(0, 2**32), grouped=st.booleans())
def test_every_path_equals_brute_force(variant, seed, grouped):
    rng = np.random.default_rng(seed)
    columns = int(rng.integers(3, 6))
    trees = [random_tree(rng, columns, rng.integers(8)) for _ in range(rng.integers(1, 5))]
    model = MadeModel(trees, columns)
    background = random_rows(rng, rng.choice(BACKGROUND_SIZES), columns)
    distinct = random_rows(rng, 3, columns)
    which = rng.integers(3, size=rng.choice(ROW_COUNTS))
    context = model.context(background, {"pair": ["x0", "x2"]} if grouped else None)
    if variant == "interventional":
        groups = {"pair": [0, 2]} if grouped else None
        truth = [brute_force_shapley(model.predict, x, background, groups)[:, 0] for x in distinct]
        base = model.predict(background).mean()
    else:
        players = [context.players.positions(at) for at in range(len(context.players))]
        truth = [shapley_by_cover(trees, x, players) for x in distinct]
        base = sum(expectation(tree, None, ()) for tree in trees)
    for budget in BUDGETS:
        model.limit_prepared(budget)
        found = warmed(context, variant, distinct[which])
        assert_allclose(found.values[:, 0], np.array(truth)[which], rtol=1e-9, atol=1e-12)
        assert_allclose(found.base_value, base, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_widest_tables_equal_the_walk(variant):
    rng = np.random.default_rng(0)
    model = MadeModel([random_tree(rng, 30, depth, stop=0.1) for depth in range(5, 13)], 30)
    context, rows = model.context(random_rows(rng, 40, 30)), random_rows(rng, 1100, 30)
    from_tables = warmed(context, variant, rows).values
    model.limit_prepared(0)
    assert_allclose(from_tables, explain(context, variant, rows).values, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("budget", BUDGETS)
def test_a_feature_that_equals_the_background_gets_exactly_nothing(budget):
    rng = np.random.default_rng(1)
    model = MadeModel([random_tree(rng, 4, 6) for _ in range(6)], 4)
    model.limit_prepared(budget)
    background, rows = random_rows(rng, 50, 4), random_rows(rng, 20, 4)
    background[:, 1] = rows[:, 1] = 2
    background[:, 3] = rows[:, 3] = np.nan
    values = warmed(model.context(background), "interventional", rows).values[:, 0]
    assert not values[:, [1, 3]].any()
    assert values[:, [0, 2]].all()


def chain(covers):
    """1 if every column is above a half, else 0. `covers` of 10 take that branch at each split."""
    tree = 1.0
    for column, cover in reversed(list(enumerate(covers))):
        tree = Split(column, Rule(0.5), 0.0, tree, 10 - cover, cover)
    return tree


@pytest.mark.parametrize("depth", [16, 17, 70, 300])
def test_a_deep_tree_shares_a_conjunction_equally(depth):
    model = MadeModel([chain([5] * depth)], depth)
    background = np.zeros((2, depth))
    background[1, :3] = 1
    values = explain(model.context(background), "interventional", np.ones((1, depth))).values
    expected = np.where(background == 0, 1 / (background == 0).sum(axis=1, keepdims=True), 0)
    assert_allclose(values[0, 0], expected.mean(axis=0), rtol=1e-12)


@pytest.mark.parametrize("depth", [16, 17, 33, 110])
@pytest.mark.parametrize("failed", [0, 2])
def test_a_deep_tree_by_cover_equals_exact_fractions(depth, failed):
    rng = np.random.default_rng(depth)
    covers, row = rng.choice([7, 9], depth).tolist(), np.ones(depth)
    row[rng.choice(depth, failed, replace=False)] = 0
    kinds = [(Fraction(cover, 10), int(x)) for cover, x in zip(covers, row, strict=True)]

    def exact(kind):
        others, product = list(kinds), np.array([Fraction(1)])
        others.remove(kind)
        for z, passes in others:
            product = polynomial.polymul(product, np.array([z, passes - z]))
        return float((kind[1] - kind[0]) * sum(c / (k + 1) for k, c in enumerate(product)))

    truth = {kind: exact(kind) for kind in set(kinds)}
    context = MadeModel([chain(covers)], depth).context(row[None])
    values = explain(context, "path_dependent", row[None]).values[0, 0]
    assert_allclose(values, [truth[kind] for kind in kinds], rtol=1e-9)


def test_a_background_of_many_parts_is_all_used():
    rng = np.random.default_rng(2)
    model = MadeModel([random_tree(rng, 3, 4, stop=0)], 3)
    background, row = random_rows(rng, 9000, 3), random_rows(rng, 1, 3)
    truth = brute_force_shapley(model.predict, row[0], background)
    context = model.context(background)
    METHOD.prepare(context)
    assert_allclose(explain(context, "interventional", row).values[0].T, truth, atol=1e-12)


def test_the_plain_walk_of_the_neutral_form_follows_its_rules():
    rng = np.random.default_rng(3)
    model = MadeModel([random_tree(rng, 4, 6) for _ in range(5)], 4)
    rows = random_rows(rng, 300, 4)
    assert_allclose(model.trees.margins(rows), model.predict(rows), atol=1e-12)
