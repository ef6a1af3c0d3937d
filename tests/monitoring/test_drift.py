"""Drift, against its definition and on random halves of real data."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from scipy.stats import ttest_ind
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor
from statsmodels.stats.multitest import multipletests

from tests.decisions.lending import TABLE, register_lender
from tests.support.data import credit_pipeline
from tests.support.lab import Lab, attributions
from whyserve import Explainer, InvalidInput
from whyserve.core.batch import Batch
from whyserve.methods import METHODS
from whyserve.methods.drift import DriftOptions
from whyserve.methods.drift.significance import holm
from whyserve.registry.catalog import sample_of


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("registry"))
    register_lender(lab.registry)
    return lab


def test_the_shifts_are_those_of_the_attributions_and_add_up(lender):
    rows = TABLE.assign(Income=TABLE["Income"] / 2).sample(400, random_state=0)
    stored = sample_of(lender.registry.get("credit"), 2_000)["instances"]
    result = lender.explain("credit", rows, method="drift")
    before, after = (lender.explain("credit", some) for some in (stored, rows))
    means = [np.mean([e["prediction"] for e in each["explanations"]]) for each in (before, after)]
    details = result["details"]
    assert details["prediction_shift"] == pytest.approx(means[1] - means[0])
    assert sum(e["importance"] for e in result["importances"]) == pytest.approx(means[1] - means[0])
    assert -credit_pipeline().decision_function(rows).mean() == pytest.approx(means[1])
    for entry in result["importances"]:
        new, old = (attributions(each)[entry["feature"]] for each in (after, before))
        assert entry["importance"] == pytest.approx(new.mean() - old.mean())
        welch = ttest_ind(new, old, equal_var=False).statistic
        assert entry["importance"] / entry["stderr"] == pytest.approx(welch)
    assert details["drifted"] == ["Income"] == [result["importances"][0]["feature"]]
    assert details["psi"]["Income"] > 0.25 > max(details["psi"][name] for name in ("Age", "Job"))


def test_the_stability_index_of_a_category(lender):
    rows = TABLE[:100].assign(Records=["yes", "no"] * 50)
    stored = sample_of(lender.registry.get("credit"), 2_000)["instances"]
    share = np.mean([row["Records"] == "yes" for row in stored])
    expected = sum((0.5 - p) * np.log(0.5 / p) for p in (share, 1 - share))
    found = lender.explain("credit", rows, method="drift")["details"]["psi"]["Records"]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("new_rows", [20, 500])
def test_false_alarms_on_random_parts_of_real_data(lender, new_rows):
    context, rng = lender.context("credit"), np.random.default_rng(0)
    alarms = 0
    for trial in range(100):
        rows = rng.permutation(context.sample)
        halved = type(context)(**vars(context) | {"sample": rows[:500], "seed": trial})
        options = DriftOptions(reference_rows=500)
        found = METHODS["drift"].measure(halved, options, Batch(rows[-new_rows:]), None, None)
        alarms += bool(found.details["drifted"])
    assert alarms <= 9  # at a true 5%, more has a chance of 3%


def shops(count, seed, tilt=0.0):
    """Rows of 200 shops, and a score. `tilt` favours the shops with high scores."""
    effects, rng = np.random.default_rng(0).normal(size=200), np.random.default_rng([1, seed])
    shop = rng.choice(200, count, p=np.exp(tilt * effects) / np.exp(tilt * effects).sum())
    table = pd.DataFrame({"shop": [f"s{at}" for at in shop], "x": rng.normal(size=count)})
    return table, effects[shop] + table.x + rng.normal(size=count) - 1.5


def memorising(name, table, score):
    if name == "catboost":
        model = CatBoostClassifier(100, verbose=0, thread_count=1, allow_writing_files=False)
        return model.fit(table, score > 0, cat_features=["shop"])
    if name == "target encoding":
        encoder = TargetEncoder(target_type="continuous")
    else:
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, ["shop"]), remainder="passthrough")
    forest = RandomForestRegressor(5, random_state=0)
    return make_pipeline(columns, forest).fit(table, np.exp(score / 2))


@pytest.mark.parametrize("name", ["catboost", "target encoding", "forest"])
def test_training_rows_raise_no_alarms_and_real_shifts_do(name):
    table, score = shops(1_200, 0)
    explainer = Explainer(memorising(name, table, score), table, background=5)

    def drifted(rows):
        return explainer.explain(rows, method="drift").details["drifted"]

    assert sum(bool(drifted(shops(500, seed)[0])) for seed in range(1, 31)) <= 3
    for seed in range(1, 4):
        rows = shops(500, seed)[0]
        assert "x" in drifted(rows.assign(x=rows.x + 0.4))
        assert "shop" in drifted(shops(500, seed, tilt=1.2)[0])


def test_a_few_wild_values_are_drift():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2_500, 2)), columns=["a", "b"])
    explainer = Explainer(LinearRegression().fit(table, table.a + table.b), table[500:])
    rows = table[:500].assign(a=np.where(np.arange(500) < 15, 999, table.a[:500]))
    assert explainer.explain(rows, method="drift").details["drifted"] == ["a"]


def test_a_reference_that_is_no_training_rows_shows_columns_that_move_together():
    signs = pd.DataFrame(np.random.default_rng(0).normal(size=(1_500, 2)), columns=["a", "b"])
    training, held_out, new = signs[:500], signs[500:1_000], signs[1_000:].assign(b=signs.a)
    model = DecisionTreeRegressor().fit(training, training.a * training.b)
    explainer = Explainer(model, training, backgrounds={"reference": held_out, "seen": training})

    def drift(rows, **options):
        return explainer.explain(rows, method="drift", options=options)

    registered, first = drift(new), drift(pd.concat([held_out, new]), reference=500)
    assert registered["options"]["reference"] == "reference"
    for result in (registered, first):
        assert sorted(result.details["drifted"]) == ["a", "b"]
        assert (result.details["rows"], result.details["reference_rows"]) == (500, 500)
        shift = model.predict(new).mean() - model.predict(held_out).mean()
        assert result.details["prediction_shift"] == pytest.approx(shift)
        assert result.details["prediction_mean"] == pytest.approx(model.predict(new).mean())
    for name in ("default", "seen"):
        result = drift(new, reference=name)
        assert result.details["drifted"] == []
        assert "may be training rows" in result.warnings[0]
    with pytest.raises(InvalidInput, match="one of default, reference, seen"):
        drift(new, reference="held-out")
    with pytest.raises(InvalidInput, match="two more to compare with"):
        drift(new, reference=500)
    with pytest.raises(InvalidInput, match="none can be skipped"):
        explainer.explain(new, method="drift", options={"reference": 9}, on_error="skip")


def test_the_stability_index_sees_into_a_column_of_zeros_and_knows_its_chance_level():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"gain": (np.arange(4_000) % 12 == 0) * rng.random(4_000)})
    table["x"] = rng.normal(size=4_000)
    explainer = Explainer(LinearRegression().fit(table, table.x), table[:2_000])
    details = explainer.explain(table[2_000:] * [5, 1], method="drift").details
    assert details["psi"]["gain"] > 5 * details["psi_chance_high"]["gain"]
    for count in (30, 2_000):
        details = explainer.explain(table[-count:], method="drift").details
        assert details["psi_chance"]["x"] == pytest.approx(9 * (1 / count + 1 / 2_000), rel=0.15)


def test_holms_correction():
    for chances in np.random.default_rng(0).random((50, 8)) ** 4:
        assert holm(chances, 0.05).tolist() == multipletests(chances, 0.05, "holm")[0].tolist()
