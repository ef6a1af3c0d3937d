"""What tree_shap keeps between requests, and what it holds during one."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.trees.made_trees import METHOD, VARIANTS, MadeModel, explain, random_rows, random_tree
from whyserve.structure.trees import TreeSize
from whyserve.trees import shapley
from whyserve.trees.costs import predictions_per_row


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def model(rng):
    return MadeModel([random_tree(rng, 12, 6, stop=0) for _ in range(20)], 12, quick=True)


@pytest.fixture
def built(monkeypatch):
    """The size of each set of tables, as it is built."""
    sizes, build = [], shapley.build_tables

    def recording(*arguments):
        tables = build(*arguments)
        sizes.append(tables.nbytes)
        return tables

    monkeypatch.setattr(shapley, "build_tables", recording)
    return sizes


def test_prepared_tables_fit_the_budget_and_are_built_once(model, rng, built):
    model.limit_prepared(500_000)
    context = model.context(random_rows(rng, 50, 12))
    METHOD.prepare(context)
    for variant in VARIANTS * 3:
        explain(context, variant, random_rows(rng, 1000, 12))
    assert len(built) == len(VARIANTS)
    assert 250_000 < sum(built) <= 500_000


def test_another_background_gets_tables_only_once_they_pay(model, rng, built):
    context, rows = model.context(random_rows(rng, 50, 12)), random_rows(rng, 10, 12)
    walked = explain(context, "interventional", rows).values
    assert not built
    for _ in range(30):
        later = explain(context, "interventional", rows).values
    assert len(built) == 1
    assert_allclose(later, walked, atol=1e-12)


def test_backgrounds_that_evict_each_other_keep_their_own_answers(model, rng, built):
    model.limit_prepared(400_000)
    settings = [model.context(random_rows(rng, 20, 12)) for _ in range(2)]
    rows = random_rows(rng, 1000, 12)
    first, second, again = (
        explain(settings[at], "interventional", rows).values for at in (0, 1, 0)
    )
    assert len(built) == 3
    assert_allclose(again, first, atol=1e-12)
    assert np.abs(second - first).max() > 0.1


@pytest.mark.parametrize("variant", VARIANTS)
def test_memory_beyond_the_answer_does_not_grow_with_the_rows(rng, variant):
    wide = MadeModel([random_tree(rng, 400, 4)], 400, quick=True)
    context, rows = wide.context(random_rows(rng, 20, 400)), random_rows(rng, 20_000, 400)
    tracemalloc.start()
    values = explain(context, variant, rows).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - values.nbytes < 40 * 2**20 < values.nbytes


def test_nothing_outlives_its_model(rng):
    model = MadeModel([random_tree(rng, 4, 4, stop=0)], 4)
    context = model.context(random_rows(rng, 5, 4))
    layout = weakref.ref(shapley.TreeShapley(context, context.model.structure, True)._paths.layout)
    del model, context
    gc.collect()
    assert layout() is None


def test_size_counts_leaves_and_depths(model):
    assert model.trees.size() == TreeSize(trees=20, leaves=20 * 64, mean_depth=6, depth=6)


def test_cost_grows_with_the_background_only_beyond_the_tables():
    boosted, forest = TreeSize(300, 15_000, 5.8, 6), TreeSize(20, 150_000, 18, 40)
    assert predictions_per_row(boosted, 26, 100) == predictions_per_row(boosted, 26, 1000) < 10
    assert predictions_per_row(forest, 26, 1000) > 5 * predictions_per_row(forest, 26, 100) > 2000
