"""Rankers of every kind are measured by query, and never by R²."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRanker

from tests.formats.transformers.architectures import scores_of, tiny
from tests.support.lab import attributions
from tests.support.searches import FEATURES, fitted, measured, ndcg_by_query, ndcg_of, searches
from tests.support.truth import brute_force_shapley
from whyserve import Explainer, InvalidInput
from whyserve.formats.rankers import has_ranking_objective
from whyserve.presentation.kinds import presenter_of

PAST, NEW = searches(), searches(seed=1)
SPEC = {"target": "grade", "query_column": "search"}
ENDINGS = {"xgboost": ".json", "lightgbm": ".txt", "catboost": ".cbm"}


def on_new(explainer, method, rows=NEW, **options):
    inputs = rows.drop(columns="grade")
    return explainer.explain(inputs, labels=rows["grade"], method=method, options=options)


def importances(result):
    return {entry["feature"]: entry["importance"] for entry in result["importances"]}


def assert_against_is_brute_force(explainer, predict, rows, features=FEATURES):
    """Each of three rows against the next."""
    result = explainer.explain(rows[:3], against=rows[1:4])
    pairs = [(rows[features].iloc[[at]], rows[features].iloc[[at + 1]]) for at in range(3)]
    truth = [brute_force_shapley(predict, *pair) for pair in pairs]
    np.testing.assert_allclose(attributions(result)[features], truth, atol=1e-5)
    assert not result["warnings"]


@pytest.fixture(scope="module")
def ranker():
    model = fitted("lightgbm", PAST, n_estimators=30)
    return model, Explainer(model, PAST, **SPEC)


@pytest.fixture(scope="module")
def additive():
    """`visits` moves its scores most, and never their order within a search."""
    model = LinearRegression().fit(PAST[FEATURES], PAST[FEATURES] @ [1, 0.7, 0, 5])
    return Explainer(model, searches(200, seed=2), **SPEC)


@pytest.mark.parametrize("library", ENDINGS)
def test_a_librarys_ranker_is_one_in_every_form(lab, library, tmp_path):
    model, path = fitted(library, PAST), tmp_path / f"model{ENDINGS[library]}"
    booster = {"xgboost": "get_booster", "catboost": "copy"}.get(library)
    booster = getattr(model, booster)() if booster else model.booster_
    (booster if library == "lightgbm" else model).save_model(str(path))
    steps = make_column_transformer(("passthrough", FEATURES), verbose_feature_names_out=False)
    pipeline = make_pipeline(
        steps.set_output(transform="pandas").fit(PAST[[*FEATURES, "search"]]), model
    )
    for form in (booster, path, model.predict):
        with pytest.raises(InvalidInput, match="query_column"):
            Explainer(form, PAST[FEATURES], labels=PAST["grade"]).explain(method="permutation")
    for form in (model, pipeline):
        explainer = Explainer(form, PAST, **SPEC)
        assert "reference.npy" in explainer._snapshot.loaded.version.manifest.files
        assert measured(on_new(explainer, "performance")) == pytest.approx(ndcg_of(model, NEW))
        assert list(attributions(explainer.explain(NEW[FEATURES][:1]))) == FEATURES
    assert_against_is_brute_force(explainer, model.predict, NEW.drop(columns="grade"))


@pytest.mark.parametrize(
    ("library", "settings", "ranks"),
    [
        ("xgboost", {"objective": "rank:pairwise"}, True),
        ("lightgbm", {"objective": "rank_xendcg"}, True),
        ("lightgbm", {"objective": "regression"}, False),
        ("catboost", {"loss_function": "QueryRMSE"}, True),
        ("catboost", {"loss_function": "PairLogitPairwise"}, True),
        ("catboost", {"loss_function": "YetiRank:mode=NDCG;top=3"}, True),
        ("catboost", {"loss_function": "LambdaMart"}, True),
        ("catboost", {"loss_function": "RMSE", "eval_metric": "QueryRMSE"}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:Regression loss")
def test_a_stored_file_shows_its_objective(library, settings, ranks, tmp_path):
    model = fitted(library, PAST[:100], **settings)

    def saved(name):
        getattr(model, "booster_", model).save_model(str(tmp_path / name))
        return tmp_path / name

    assert has_ranking_objective(library, saved) == ranks


def test_a_pipeline_that_passes_qid_on_to_xgboost(lab):
    rows = PAST.assign(qid=pd.factorize(PAST["search"])[0] + 7_000)[["qid", *FEATURES]]
    steps = make_column_transformer(
        (StandardScaler(), FEATURES), remainder="passthrough", verbose_feature_names_out=False
    )
    model = make_pipeline(steps.set_output(transform="pandas"), XGBRanker(n_estimators=5))
    model_id = lab.register(
        model.fit(rows, PAST["grade"]), rows, labels=PAST["grade"], query_column="qid"
    )
    truth = ndcg_by_query(PAST, model.predict(rows)).mean()
    assert measured(lab.explain(model_id, method="performance")) == pytest.approx(truth)
    assert lab.explain(model_id, rows[:1])["method"] == "tree_shap"
    assert lab.registry.get(model_id).rows.sample.max() < 7_000


def test_feature_selection_keeps_the_real_drivers(ranker):
    model, explainer = ranker
    for rank_by in ("permutation", "single_feature_auc", "tree_importance"):
        details = on_new(explainer, "feature_selection", rank_by=rank_by)["details"]
        assert (details["metric"], details["selected"]) == ("ndcg", ["match", "fresh"])
        assert details["full_score"] == pytest.approx(ndcg_of(model, NEW))
        by_chance = ndcg_by_query(NEW, np.zeros(len(NEW))).mean()
        assert details["curve"][-1]["score"] == pytest.approx(by_chance)


def test_permutation_is_the_loss_of_a_shuffle_whatever_the_rows_order(ranker):
    (model, explainer), rng = ranker, np.random.default_rng(0)
    result = on_new(explainer, "permutation", repeats=40)
    shuffled = [ndcg_of(model, NEW.assign(match=rng.permutation(NEW["match"]))) for _ in range(8)]
    loss = ndcg_of(model, NEW) - np.mean(shuffled)
    assert importances(result)["match"] == pytest.approx(loss, abs=0.02)
    renamed = NEW.sample(frac=1, random_state=0).assign(search=lambda rows: rows["search"] + "!")
    assert importances(on_new(explainer, "permutation", renamed, repeats=40)) == importances(result)
    for metric in ("map", "mrr"):
        (baseline,) = on_new(explainer, "permutation", metric=metric)["details"]["baseline"]
        assert baseline["score"] == pytest.approx(
            measured(on_new(explainer, "performance"), metric)
        )


@pytest.mark.parametrize("replace", ["shuffle", "random", "zero"])
def test_what_moves_a_whole_querys_scores_together_has_no_importance(additive, replace):
    found = importances(on_new(additive, "permutation", replace=replace))
    assert found["visits"] == pytest.approx(0, abs=1e-9)
    assert found["match"] > found["fresh"] > 0.02


def test_one_feature_alone_is_judged_within_queries():
    """Searchers with many visits give higher grades, which helps to order nothing."""
    rows = NEW.assign(grade=NEW["grade"] + 4 * (NEW["visits"] > 0), item=range(len(NEW)))
    rows["band"] = pd.qcut(rows["match"], 4, labels=list("cadb")).astype(str)
    explainer = Explainer(
        lambda rows: rows["match"],
        rows,
        categorical=["item"],
        keep_columns=[*FEATURES, "band"],
        **SPEC,
    )
    found = importances(explainer.explain(method="single_feature_auc"))
    assert (found["visits"], found["item"]) == (0.5, 0.5)
    assert found["match"] > found["band"] > found["fresh"] > 0.65 > 0.55 > found["noise"]


def test_what_is_refused(ranker):
    model, explainer = ranker
    for metric in ("r2", "rmse", "auc"):
        with pytest.raises(InvalidInput, match="for a ranking are ndcg, map, mrr"):
            on_new(explainer, "permutation", metric=metric)
    for rows, message in [
        (NEW.drop(columns="search"), "no column 'search'"),
        (NEW.assign(search=NEW["search"].mask(NEW.index == 4)), "4.search: .* can't be missing"),
        (NEW.assign(search=range(len(NEW))), "no query has rows of different grades"),
        (NEW.assign(grade=NEW["grade"] - 1), "below 0"),
    ]:
        for method in ("permutation", "performance"):
            with pytest.raises(InvalidInput, match=message):
                on_new(explainer, method, rows)
    plain = Explainer(model, PAST[FEATURES], labels=PAST["grade"])
    for method in ("permutation", "feature_selection", "single_feature_auc", "performance"):
        with pytest.raises(InvalidInput, match="query_column"):
            plain.explain(method=method)
    assert plain.explain(method="permutation", options={"metric": "prediction_change"}).importances
    classes = LogisticRegression().fit(PAST[FEATURES], PAST["grade"])
    for given, spec, message in [
        (model, {"query_column": "session"}, "no such column"),
        (model, {"id_column": "search"}, "another column"),
        (classes, {}, "scores 4 classes"),
        (lambda rows: rows["search"].str.len(), {}, "keep_columns"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            Explainer(given, PAST, **SPEC | spec)


def test_performance_by_cohort_with_a_cut_off(ranker):
    rows = NEW.assign(site=np.where(NEW["visits"] > 0, "a", "b"))
    explainer = Explainer(ranker[0], PAST, ranking={"k": 3}, **SPEC)
    result = on_new(explainer, "performance", rows, by="site")
    for entry, own in zip(
        result["performance"], [rows, *dict([*rows.groupby("site")]).values()], strict=True
    ):
        assert list(entry["metrics"]) == ["ndcg", "map", "mrr"]
        assert entry["metrics"]["ndcg"]["value"] == pytest.approx(ndcg_of(ranker[0], own, k=3))
        assert entry["queries"] == own["search"].nunique()
    assert next(presenter_of(result).listings(result)).rows[0][0] == "NDCG@3"
    groups = on_new(explainer, "fairness", rows, by="site")["disparities"]
    assert [each["metrics"]["ndcg"] for each in groups] == [
        each["metrics"]["ndcg"] for each in result["performance"][1:]
    ]
    assert "mae" not in groups[0]["metrics"]
    polars = pl.from_pandas(NEW.drop(columns="grade"))
    again = explainer.explain(polars, labels=NEW["grade"], method="performance")
    assert measured(again) == measured(result)


def test_the_sample_holds_whole_queries_and_none_of_their_ids(lab, ranker):
    rows = searches(400).sample(frac=1, random_state=0)
    model_id = lab.register(ranker[0], rows, **SPEC)
    version = lab.registry.get(model_id)
    stored = pd.DataFrame(version.rows.sample, columns=FEATURES).merge(rows)
    assert 1_980 < len(stored) <= 2_000
    assert rows["search"].isin(stored["search"]).sum() == len(stored)
    assert stored["search"][:100].nunique() > 60  # its first rows are still a random sample
    found = measured(lab.explain(model_id, method="performance"))
    assert found == pytest.approx(ndcg_of(ranker[0], stored))
    assert not [path for path in version.folder.rglob("*.*") if b"search-" in path.read_bytes()]

    explainer = Explainer(ranker[0], searches(3, sizes=(1_500, 1_501)), **SPEC)
    with pytest.raises(InvalidInput, match="too large to be stored whole"):
        explainer.explain(method="performance")
    assert measured(on_new(explainer, "performance")) == pytest.approx(ndcg_of(ranker[0], NEW))


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), (1, 2), (-1, 1)])
def test_a_classifier_of_clicks_ranks_by_its_positive_class(classes):
    clicked = NEW.assign(grade=(NEW["grade"] > 1) * 1)
    named = clicked.assign(grade=np.array(classes)[clicked["grade"]])
    model = LogisticRegression().fit(named[FEATURES], named["grade"])
    explainer = Explainer(model, named, **SPEC)
    scores = model.decision_function(NEW[FEATURES])
    found = explainer.explain(method="performance")
    assert measured(found) == pytest.approx(ndcg_by_query(clicked, scores).mean())
    other = explainer.explain(method="performance", outputs=[classes[0]])
    passed_over = clicked.assign(grade=1 - clicked["grade"])
    assert measured(other) == pytest.approx(ndcg_by_query(passed_over, -scores).mean())


class Towers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.users = torch.nn.Embedding(60, 4)
        self.items = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Tanh())

    def forward(self, user, item):
        return (self.users(user.reshape(-1)) * self.items(item)).sum(dim=1)


def test_two_towers_whose_query_is_an_input():
    torch.manual_seed(0)
    model, names = Towers().eval(), ["user", "match", "fresh"]
    rows = NEW.assign(user=pd.factorize(NEW["search"])[0])[names]

    def predict(rows):
        item = torch.tensor(rows[names[1:]].to_numpy(np.float32))
        return model(torch.tensor(rows["user"].to_numpy()), item).detach().numpy()

    liked = rows.assign(grade=(predict(rows) > 0) * 1)
    inputs = {"user": ["user"], "item": names[1:]}
    explainer = Explainer(model, liked, target="grade", query_column="user", inputs=inputs)
    assert explainer.explain(rows[:1])["explanations"][0]["output"] == "y"
    assert importances(explainer.explain(method="permutation"))["user"] > 0.1
    found = explainer.explain(rows.to_numpy(), labels=NEW["grade"], method="performance")
    assert measured(found) == pytest.approx(ndcg_by_query(NEW, predict(rows)).mean())
    assert_against_is_brute_force(explainer, predict, rows, names)


@pytest.mark.parametrize("query_column", ["text", "search"])
def test_a_cross_encoder(query_column):
    pipeline = tiny("bert", {"num_labels": 1})
    passages = ["it is lovely", "slow and awful", "not dull", "the film was good"]
    pairs = [{"text": q, "text_pair": p} for q in ("the film", "not good") for p in passages]
    rows = pd.DataFrame(pairs).assign(search=[1] * 4 + [2] * 4, grade=[2, 0, 1, 0, 0, 3, 0, 1])
    given = rows if query_column == "search" else rows.drop(columns="search")
    explainer = Explainer(pipeline, given, target="grade", query_column=query_column)
    truth = ndcg_by_query(rows, scores_of(pipeline, pairs)).mean()
    assert measured(on_new(explainer, "performance", given)) == pytest.approx(truth)
    (baseline,) = explainer.explain(method="permutation")["details"]["baseline"]
    assert baseline["score"] == pytest.approx(truth)


def test_drift_counts_queries_and_not_rows(additive):
    """A searcher's `visits` come once for each result, which is no further evidence."""

    def drift(rows):
        return additive.explain(rows.drop(columns="grade"), method="drift")["details"]

    unchanged = [drift(searches(40, seed)) for seed in range(10, 70)]
    assert np.mean([bool(each["drifted"]) for each in unchanged]) < 0.12
    assert np.mean([d["psi"]["visits"] > d["psi_chance_high"]["visits"] for d in unchanged]) < 0.15
    moved = NEW.assign(visits=NEW["visits"] + 1, match=NEW["match"] + 0.3)
    assert drift(moved)["drifted"] == ["visits", "match"]
