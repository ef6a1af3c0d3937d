"""NDCG, MAP and MRR against scikit-learn, the three libraries, and every order of the ties."""

from itertools import combinations, permutations

import catboost.utils
import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.metrics import average_precision_score, ndcg_score

from whyserve.methods.evaluation import estimates
from whyserve.methods.importance.ranking import GradedQueries
from whyserve.model.ranking import Ranking

SIZES = np.random.default_rng(0).integers(3, 12, 40)
QUERIES = np.repeat(np.arange(len(SIZES)), SIZES)
GRADES = np.random.default_rng(1).integers(0, 4, len(QUERIES)).astype(float)
GRADES[SIZES.cumsum() - 1], GRADES[SIZES.cumsum() - 2] = 0, 2
SCORES = (GRADES + np.random.default_rng(2).normal(0, 2, len(QUERIES))).astype(np.float32)


def ours(metric, scores=SCORES, **ranking):
    """With the rows in no order, as nothing asks a query's to come together."""
    order = np.random.default_rng(3).permutation(len(QUERIES))
    graded = GradedQueries(Ranking(**ranking), QUERIES[order], GRADES[order])
    return graded.measured(metric, scores[order]).mean()


def by_query(metric, *columns):
    return np.mean([metric(*(c[at == QUERIES] for c in columns)) for at in range(len(SIZES))])


@pytest.mark.parametrize("k", [None, 1, 4])
@pytest.mark.parametrize("scores", [SCORES, SCORES.round(), SCORES * 0], ids=["no", "some", "all"])
def test_ndcg_is_scikit_learns_with_any_ties(scores, k):
    for gain, gains in {"linear": GRADES, "exponential": 2**GRADES - 1}.items():
        truth = by_query(lambda g, s: ndcg_score([g], [s], k=k), gains, scores)
        assert ours("ndcg", scores, k=k, gain=gain) == pytest.approx(truth)


def test_map_is_scikit_learns():
    assert ours("map") == pytest.approx(by_query(average_precision_score, GRADES > 0, SCORES))
    assert ours("map", relevant=2) == pytest.approx(
        by_query(average_precision_score, GRADES >= 2, SCORES)
    )


def of_lightgbm(metric, k, grades):
    """A model that can't split keeps its starting scores."""
    data = lightgbm.Dataset(np.zeros((len(grades), 1)), grades, group=SIZES, init_score=SCORES)
    settings = {"objective": "lambdarank", "metric": metric, "eval_at": [k], "verbose": -1}
    return lightgbm.Booster(settings, data).eval_train()[0][2]


def of_xgboost(metric, k, grades):
    data = xgboost.DMatrix(np.zeros((len(grades), 1)), grades, qid=QUERIES, base_margin=SCORES)
    booster = xgboost.train({"objective": "rank:ndcg", "eval_metric": f"{metric}@{k}"}, data, 0)
    return float(booster.eval(data).rpartition(":")[2])


def of_catboost(metric, k, grades):
    return catboost.utils.eval_metric(grades, SCORES, f"{metric}:top={k}", group_id=QUERIES)[0]


@pytest.mark.parametrize("k", [2, 5, 100])
def test_each_library_gives_the_same(k):
    hits = (GRADES > 0) * 1.0
    for own in (of_lightgbm, of_xgboost):
        assert ours("ndcg", k=k, gain="exponential") == pytest.approx(own("ndcg", k, GRADES))
        assert ours("map", k=k) == pytest.approx(own("map", k, hits))
    for metric, grades in {"NDCG": GRADES, "MAP": hits, "MRR": hits}.items():
        assert ours(metric.lower(), k=k) == pytest.approx(of_catboost(metric, k, grades))


@pytest.mark.parametrize("k", [None, 1, 3])
def test_a_tie_counts_as_the_mean_of_all_its_orders(k):
    rng = np.random.default_rng(k or 0)
    for _ in range(15):
        grades, scores = np.r_[0.0, 1, rng.integers(0, 2, 4)], rng.integers(0, 3, 6) * 1.0
        truths = []
        for order in map(list, permutations(range(6))):
            if (np.diff(scores[order]) <= 0).all():
                places = np.flatnonzero(grades[order][:k]) + 1
                precisions = np.arange(1, len(places) + 1) / places
                first = 1 / places[0] if len(places) else 0
                truths.append([precisions.sum() / min(grades.sum(), k or 6), first])
        graded = GradedQueries(Ranking(k=k), np.zeros(6), grades)
        found = [graded.measured(metric, scores).item() for metric in ("map", "mrr")]
        assert found == pytest.approx(np.mean(truths, axis=0))


@pytest.mark.parametrize("grades", [GRADES, np.random.default_rng(4).random(len(QUERIES))])
def test_the_auc_counts_each_pair_of_one_query(grades):
    def in_order(grades, scores):
        pairs = [(a, b) for a, b in combinations(range(len(grades)), 2) if grades[a] != grades[b]]
        signs = [np.sign((grades[a] - grades[b]) * (scores[a] - scores[b])) for a, b in pairs]
        return (np.mean(signs) + 1) / 2

    found = GradedQueries(Ranking(), QUERIES, grades).auc(SCORES.round())
    assert found.mean() == pytest.approx(by_query(in_order, grades, SCORES.round()))


def test_a_query_with_no_order_to_judge_is_left_out():
    queries, grades = np.array([0, 0, 1, 1, 2, 3, 3]), np.array([0.0, 0, 2, 2, 1, 0, 5000])
    graded = GradedQueries(Ranking(gain="exponential"), queries, grades)
    assert graded.measured("ndcg", -grades).tolist() == pytest.approx([1 / np.log2(3)])
    assert "In 3 of the 4 queries" in graded.warnings()[0]


@pytest.mark.slow
@pytest.mark.parametrize("count", [30, 200])
def test_the_intervals_cover_95_times_in_100_though_a_querys_rows_are_alike(count):
    rng = np.random.default_rng(count)

    def drawn(count):
        queries, (worth, noise, more) = (
            np.repeat(np.arange(count), 8),
            rng.normal(size=(3, 8 * count)),
        )
        scores = worth + noise * rng.exponential(size=count)[queries]
        graded = GradedQueries(Ranking(), queries, np.digitize(worth, [0.5, 1.2]) * 1.0)
        found = {
            m: estimates.mean_share(graded.measured(m, scores)) for m in ("ndcg", "map", "mrr")
        }
        paired = found["ndcg"].less(estimates.mean_share(graded.measured("ndcg", scores + more)))
        return {name: each.interval for name, each in found.items()} | {"paired": paired}

    truth, draws = drawn(40_000), [drawn(count) for _ in range(500)]
    for name, own in truth.items():
        covered = np.mean([d[name]["low"] <= own["value"] <= d[name]["high"] for d in draws])
        assert 0.92 < covered < 0.985, name
