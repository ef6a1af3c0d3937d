"""Trees and weights behind a link function give the Shapley values of the model's own scores."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

from tests.formats.exactness import FLOAT32, assert_exact, numbers, reason_against, three_classes
from tests.support import data
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from whyserve import InvalidInput
from whyserve.games import game_of

QUIET = {"n_estimators": 6, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
xgboost = partial(XGBClassifier, n_estimators=6, max_depth=4, n_jobs=1)
lightgbm = partial(LGBMClassifier, **QUIET)
forest = partial(RandomForestClassifier, 4, max_depth=5, random_state=0)
regression_forest = partial(RandomForestRegressor, 4, max_depth=5, random_state=0)
calibrated = partial(CalibratedClassifierCV, cv=2)
COLUMNS = ["Home", "Age", "Income", "Debt", "Amount"]


def named(*estimators):
    return [(f"m{at}", estimator) for at, estimator in enumerate(estimators)]


def assert_parsed_and_exact(lab, model_id, predict, rows, background, method, **fields):
    """`predict` gives the last of the outputs. No value may come from the library's own game."""
    scores = np.asarray(predict(rows)).reshape(len(rows), -1)
    outputs = lab.describe(model_id)["outputs"][-scores.shape[1] :]
    result = lab.explain(model_id, rows, background=background, outputs=outputs, **fields)
    assert result["method"] == method
    assert not result["warnings"] or "not seen" in str(result["warnings"])
    assert all(entry["exact"] for entry in result["explanations"])
    truth = np.stack(
        [
            brute_force_shapley(predict, rows.iloc[[at]], background, fields.get("groups"))
            for at in range(len(rows))
        ]
    )
    truth = truth.reshape(*truth.shape[:2], -1).transpose(0, 2, 1).reshape(scores.size, -1)
    close = {"rtol": 0, "atol": FLOAT32 * np.abs(scores).max()}
    served = [entry["prediction"] for entry in result["explanations"]]
    np.testing.assert_allclose(served, scores.ravel(), **close)
    np.testing.assert_allclose(attributions(result), truth, **close)
    context = lab.context(model_id, units=fields.get("units"))
    assert context.units in context.profile.structure.units


@pytest.fixture(autouse=True)
def always_parsed(monkeypatch):
    """These models are so small that their own libraries would be chosen as quicker."""
    from whyserve.games import costs
    from whyserve.games.columns import ColumnGame

    monkeypatch.setattr(costs, "_PER_LIBRARY_CALL_ROW", 1e9)
    with monkeypatch.context() as patch:
        patch.setattr(ColumnGame, "score", None)
        yield patch


@pytest.fixture(scope="module")
def applicants():
    table, labels = data.credit()
    return table[COLUMNS][:400], (labels[:400] == "bad").astype(int)


def coded():
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    return make_column_transformer((one_hot, ["Home"]), remainder=scaled)


def ratio():
    return FunctionTransformer(lambda t: t.assign(burden=(t.Debt + t.Amount) / t.Income))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        xgboost(),
        lightgbm(),
        HistGradientBoostingClassifier(max_iter=5),
        LogisticRegression(),
        AdaBoostClassifier(n_estimators=8),
        calibrated(xgboost()),
        calibrated(lightgbm(), method="isotonic"),
        calibrated(forest(), method="temperature"),
        calibrated(LinearSVC(), ensemble=False),
        VotingClassifier(named(forest(), LogisticRegression()), voting="soft", weights=[1, 3]),
        StackingClassifier(named(lightgbm(), LinearSVC()), cv=2, passthrough=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_probabilities_are_exact(lab, model, classes):
    table, target = numbers()
    model.fit(table, three_classes(target) if classes == 3 else target > target.median())
    model_id = lab.register(model, table)
    assert_parsed_and_exact(
        lab, model_id, model.predict_proba, table[:3], table[-6:], "exact_shap", units="probability"
    )


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (VotingRegressor(named(regression_forest(), LGBMRegressor(**QUIET))), "tree_shap"),
        (VotingRegressor(named(regression_forest(), Ridge()), weights=[2, 1]), "tree_shap"),
        (VotingRegressor(named(Ridge(), Ridge(100))), "linear_shap"),
        (StackingRegressor(named(regression_forest(), Ridge()), cv=2), "tree_shap"),
        (
            StackingRegressor(named(Ridge(), regression_forest()), DecisionTreeRegressor(), cv=2),
            "exact_shap",
        ),
        (TransformedTargetRegressor(Ridge(), transformer=StandardScaler()), "linear_shap"),
        (
            TransformedTargetRegressor(regression_forest(), func=np.log, inverse_func=np.exp),
            "exact_shap",
        ),
        (AdaBoostRegressor(n_estimators=7, random_state=0), "exact_shap"),
        (PoissonRegressor(), "exact_shap"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_values_are_exact_and_by_plain_trees_where_the_link_is_affine(lab, model, method):
    table, target = numbers()
    model_id = lab.register(model.fit(table, target), table)
    assert_parsed_and_exact(
        lab, model_id, model.predict, table[:3], table[-6:], method, units="value"
    )


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(loss="exponential", n_estimators=6),
        AdaBoostClassifier(n_estimators=8),
        calibrated(GradientBoostingClassifier(n_estimators=6), ensemble=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_log_odds_that_are_a_line_in_the_trees_get_tree_shap(lab, model):
    table, target = numbers()
    noisy = target + np.random.default_rng(0).normal(size=len(table))
    model_id = lab.register(model.fit(table, noisy > 2), table)

    def log_odds(rows):
        return logit(model.predict_proba(rows)[:, 1])

    assert_parsed_and_exact(
        lab, model_id, log_odds, table[:3], table[-6:], "tree_shap", units="log_odds"
    )


@pytest.mark.parametrize("max_features", [1.0, 2])
def test_an_isolation_forest(lab, max_features):
    table, _ = numbers()
    model = IsolationForest(n_estimators=8, max_features=max_features, random_state=0).fit(table)
    model_id = lab.register(model, table)
    assert_parsed_and_exact(
        lab, model_id, model.decision_function, table[:3], table[-6:], "exact_shap"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(coded(), calibrated(lightgbm())),
        lambda: calibrated(make_pipeline(coded(), lightgbm())),
        lambda: make_pipeline(ratio(), coded(), calibrated(lightgbm(), method="isotonic")),
        lambda: calibrated(make_pipeline(ratio(), coded(), LogisticRegression())),
    ],
)
def test_calibration_with_steps_missing_values_unseen_categories_and_groups(lab, applicants, make):
    table, labels = applicants
    model = make().fit(table, labels)
    model_id = lab.register(model, table)
    rows = table[:3].assign(Home=["houseboat", None, "rent"], Income=[90, 120, np.nan])
    steps, calibrator = (model[:-1], model[-1]) if hasattr(model, "steps") else (None, model)
    folds = [fold.estimator for fold in calibrator.calibrated_classifiers_]

    def uncalibrated(rows):
        inputs = steps.transform(rows) if steps else rows
        return np.mean([logit(fold.predict_proba(inputs)[:, 1]) for fold in folds], axis=0)

    plain = "linear_shap" if "Logistic" in repr(model) else "tree_shap"
    for groups in ({}, {"money": ["Income", "Debt"]}):
        check = partial(assert_parsed_and_exact, lab, model_id, groups=groups)
        check(model.predict_proba, rows, table[-130:], "exact_shap")
        check(uncalibrated, rows, table[-130:], plain, units="uncalibrated")


def test_a_calibrated_booster_that_codes_its_own_categories(lab, applicants):
    table, labels = applicants[0].astype({"Home": "category"}), applicants[1]
    booster = xgboost(enable_categorical=True).fit(table[:200], labels[:200])
    model = CalibratedClassifierCV(FrozenEstimator(booster)).fit(table[200:], labels[200:])
    model_id = lab.register(model, table, derived={})
    assert_parsed_and_exact(lab, model_id, model.predict_proba, table[:3], table[-9:], "exact_shap")
    assert "exact only in uncalibrated" in reason_against(lab, model_id, "tree_shap")


def test_a_step_inside_a_calibrator_is_checked_on_each_answer(lab, applicants, always_parsed):
    always_parsed.undo()
    table, labels = applicants
    rare = FunctionTransformer(
        lambda t: t.assign(Income=t.Income.where((t.Age != 17) | (t.Amount != 1234), 0))
    )
    model = calibrated(make_pipeline(rare, coded(), LogisticRegression())).fit(table, labels)
    row, background = table[:1].assign(Age=17, Amount=1234), table[-6:]
    result = lab.explain(lab.register(model, table), row, background=background)
    truth = brute_force_shapley(model.predict_proba, row, background)[:, 1]
    np.testing.assert_allclose(attributions(result).iloc[0], truth, atol=1e-9)


def test_sampling_from_the_parsed_trees_plays_the_models_own_game(lab, always_parsed):
    table, labels = data.lending_club()
    table = data.as_numbers(table[:600])
    model = calibrated(xgboost()).fit(table, labels[:600] == "bad")
    context = lab.context(lab.register(model, table))
    row, rng = context.sample[0], np.random.default_rng(0)
    masks, references = rng.random((2000, table.shape[1])) < 0.5, rng.integers(100, size=2000)
    mixes = pd.DataFrame(np.where(masks, row, context.background[references]), columns=list(table))
    scored = game_of(context, row, np.arange(2), len(masks)).against(masks, references)
    np.testing.assert_allclose(scored, model.predict_proba(mixes), atol=1e-6)


def test_auto_enumerates_the_credit_data_in_probability(lab):
    table, _ = data.credit()
    model_id = lab.register(model := data.credit_pipeline(), table)
    assert_parsed_and_exact(
        lab, model_id, model.predict_proba, table[:1], table[-2:], "exact_shap", units="probability"
    )
    assert lab.explain(model_id, table[:1], units="probability")["method"] == "exact_shap"


def test_what_has_no_trees_keeps_its_own_game_and_says_why(lab, always_parsed):
    always_parsed.undo()
    table, target = numbers()
    labels = target > target.median()
    model = calibrated(SVC()).fit(table, labels)
    model_id = lab.register(model, table)
    result = lab.explain(model_id, table[:1], background=table[-6:], units="uncalibrated")

    def uncalibrated(rows):
        folds = model.calibrated_classifiers_
        return np.mean([fold.estimator.decision_function(rows) for fold in folds], axis=0)

    truth = brute_force_shapley(uncalibrated, table[:1], table[-6:])
    np.testing.assert_allclose(attributions(result).iloc[0], truth, atol=1e-9)
    vote = VotingClassifier(named(forest(), KNeighborsClassifier()), voting="soft")
    model_id = lab.register(vote.fit(table, labels), table)
    assert "KNeighborsClassifier is neither" in " ".join(lab.describe(model_id)["advice"])
    with pytest.raises(InvalidInput, match="this model has probability"):
        lab.explain(model_id, table[:1], units="uncalibrated")


@pytest.mark.parametrize("mixes", [False, True])
def test_a_missing_value_that_only_the_trees_of_a_vote_read_spoils_no_weight(lab, mixes):
    table, target = numbers()
    steps = [SimpleImputer(), *[PolynomialFeatures(2)] * mixes, Ridge()]
    trees = HistGradientBoostingRegressor(max_iter=5)
    vote = VotingRegressor([("trees", trees), ("line", make_pipeline(*steps))]).fit(table, target)
    model_id, gaps = lab.register(vote, table), table[:4].assign(a=[np.nan, 1, np.nan, 0.5])
    assert_exact(lab, model_id, vote.predict, gaps[:2], table[-4:])
    assert_exact(lab, model_id, vote.predict, table[:2], gaps)
