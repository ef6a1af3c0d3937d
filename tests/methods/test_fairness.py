"""`fairness` on Boston's mortgage applications, against fairlearn, smclarify and brute force."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import precision_score, roc_auc_score
from smclarify.bias import metrics as clarify

from tests.support import mortgages
from tests.support.lab import attributions
from whyserve import Explainer, InvalidInput
from whyserve.presentation.kinds import PRESENTERS


@pytest.fixture(scope="module")
def case():
    past, new, model = mortgages.split_and_model()
    explainer = Explainer(model, past, **mortgages.SPEC)
    rows = new.drop(columns="deny")
    result = explainer.explain(rows, labels=new["deny"], method="fairness", options={"by": "afam"})
    return explainer, new, mortgages.risk(model, new), result


def by_value(result):
    return {entry["value"]: entry for entry in result["disparities"]}


def test_the_rates_are_fairlearns(case):
    _, new, risk, result = case
    denied, declined = new["deny"] == "yes", risk >= mortgages.THRESHOLD
    theirs = fairlearn.MetricFrame(
        metrics={
            "favorable_rate": lambda y, p: fairlearn.selection_rate(y, p, pos_label=False),
            "true_positive_rate": fairlearn.true_positive_rate,
            "false_positive_rate": fairlearn.false_positive_rate,
            "precision": precision_score,
        },
        y_true=denied,
        y_pred=declined,
        sensitive_features=new["afam"],
    ).by_group
    for value, entry in by_value(result).items():
        own = (new["afam"] == value).to_numpy()
        expected = theirs.loc[value].to_dict() | {
            "auc": roc_auc_score(denied[own], risk[own]),
            "calibration_gap": risk[own].mean() - denied[own].mean(),
        }
        assert {name: entry["metrics"][name]["value"] for name in expected} == pytest.approx(
            expected
        )
        wilson = binomtest(int((~declined[own]).sum()), int(own.sum())).proportion_ci(
            method="wilson"
        )
        rate = entry["metrics"]["favorable_rate"]
        assert (rate["low"], rate["high"]) == pytest.approx(tuple(wilson))
        assert (entry["rows"], entry["is_reference"]) == (own.sum(), value == "no")


def test_the_ratio_and_the_difference_are_clarifys(case):
    _, new, risk, result = case
    given = new["afam"], new["afam"] == "yes", pd.Series(risk < mortgages.THRESHOLD, new.index)
    found = by_value(result)["yes"]["metrics"]
    assert found["impact_ratio"]["value"] == pytest.approx(clarify.DI(*given))
    assert found["parity_difference"]["value"] == pytest.approx(-clarify.DPPL(*given))
    assert found["impact_ratio"]["high"] < 1
    assert result["details"]["favorable"] == "approve"


def test_the_drivers_are_the_gaps_in_mean_attribution_and_add_up(case):
    explainer, new, risk, result = case
    values = attributions(explainer.explain(new.drop(columns="deny")))
    inside = (new["afam"] == "yes").to_numpy()
    entry, log_odds = by_value(result)["yes"], np.log(risk / (1 - risk))
    assert entry["prediction_gap"] == pytest.approx(
        log_odds[inside].mean() - log_odds[~inside].mean()
    )
    assert sum(each["shift"] for each in entry["drivers"]) == pytest.approx(entry["prediction_gap"])
    for driver in entry["drivers"]:
        own, others = (values[driver["feature"]][rows] for rows in (inside, ~inside))
        assert driver["shift"] == pytest.approx(own.mean() - others.mean(), abs=1e-9)
        assert driver["stderr"] == pytest.approx(np.hypot(own.sem(), others.sem()), abs=1e-9)
    assert "afam" not in values


def test_it_replays_and_no_cache_key_forgets_the_groups(case):
    explainer, *_, result = case
    request = {k: v for k, v in result["request"].items() if not k.startswith("model_")}
    assert explainer.explain(request.pop("instances"), **request) == result
    stored = explainer.explain(method="fairness")
    assert {entry["attribute"] for entry in stored["disparities"]} == {"afam", "single"}
    assert set(stored["details"]["proxies"]) == {"afam", "single"}
    assert "training rows" in str(stored["warnings"])


@pytest.fixture(scope="module")
def planted():
    """`zip` gives the group away, `age` is U-shaped in it, and `noise` and `key` say nothing."""
    rng = np.random.default_rng(0)
    group = rng.random(1_500) < 0.4
    rows = pd.DataFrame(
        {"zip": group * 3 + rng.normal(size=1_500), "noise": rng.normal(size=1_500)}
    )
    rows["age"] = rng.normal(size=1_500) + group * rng.choice([-4, 4], 1_500)
    rows["key"] = rng.integers(1_000, size=1_500)
    model = LogisticRegression().fit(rows, rows["zip"] + rows["noise"] > 1)
    data = rows.assign(sex=np.where(group, "f", "m"), years=rng.integers(18, 80, 1_500))
    return Explainer(model, data, attributes=["sex", "years"], categorical=["key"]), data


def fairness(explainer, rows, **options):
    return explainer.explain(rows, method="fairness", options=options)


def test_proxies_are_found_out_of_fold(planted):
    result = fairness(*planted, by="sex")
    proxies = result["details"]["proxies"]
    assert min(proxies["zip"], proxies["age"]) > 0.95
    assert max(proxies["noise"], proxies["key"]) < 0.56


def test_a_decision_with_no_adverse_side_has_no_favourable_outcome(planted):
    data = planted[1][["age", "sex"]]
    spec = {"attributes": ["sex"], "decision": {"threshold": data["age"].median()}}
    explainer = Explainer(lambda rows: rows["age"], data, **spec)
    result = fairness(explainer, data, by="sex")
    assert list(by_value(result)["f"]["metrics"]) == ["mean_prediction"]
    assert "Set the option `favorable`" in result["warnings"][0]


def test_with_no_decision_the_favourable_outcome_is_not_guessed(planted):
    explainer, data = planted
    unsaid, said = (fairness(*planted, by="sex", **more) for more in ({}, {"favorable": "below"}))
    risk = explainer.transform(data[["zip", "noise", "age", "key"]], units="probability")
    women = risk["prediction"][data["sex"] == "f"]
    (name, mean), *others = by_value(unsaid)["f"]["metrics"].items()
    assert (name, mean["value"], others) == ("mean_prediction", pytest.approx(women.mean()), [])
    assert "Set the option `favorable`" in unsaid["warnings"][0]
    assert "The mean prediction, by" in str(PRESENTERS["disparities"].charts(unsaid))
    rate = by_value(said)["f"]["metrics"]["favorable_rate"]["value"]
    assert (rate, said["warnings"]) == (pytest.approx((women <= 0.5).mean()), [])


def test_a_number_is_binned_and_a_reference_is_named(planted):
    explainer, data = planted
    result = fairness(explainer, data, by="years", bins=[25, 62], reference=20)
    sizes = pd.cut(data["years"], [0, 25, 62, 99], right=False).value_counts(sort=False)
    assert [(e["value"], e["rows"], e["is_reference"]) for e in result["disparities"]] == [
        *zip(["under 25", "25 to under 62", "62 or more"], sizes, [True, False, False], strict=True)
    ]
    assert len(fairness(explainer, data, by="years", bins=3)["disparities"]) == 3
    assert len(fairness(explainer, data, by="zip")["disparities"]) == 4


def test_spellings_are_one_group_and_small_groups_say_so(planted):
    explainer, data = planted
    typed = data.astype({"sex": object})
    typed.loc[typed.index[typed["sex"] == "f"][:50], "sex"] = " F"
    typed.loc[typed.index[typed["sex"] == "m"][:8], "sex"] = ["x"] * 3 + [None, ""] + ["x"] * 3
    result = fairness(explainer, typed, by="sex")
    found = [(e["value"], e["rows"], e["is_small"]) for e in result["disparities"]]
    counts = data["sex"].value_counts()
    assert found == [
        ("f", counts["f"], False),
        ("m", counts["m"] - 8, False),
        ("x", 6, True),
        (None, 2, True),
    ]
    assert "sex = x; sex = missing" in result["warnings"][-1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "race"}, "no column 'race'"),
        ({"by": "sex", "reference": "q"}, "the groups are f, m"),
        ({"by": "key"}, "more than 100 values"),
    ],
)
def test_a_bad_choice_is_named(planted, options, words):
    with pytest.raises(InvalidInput, match=words):
        fairness(*planted, **options)


def test_a_regression_has_mean_predictions_and_errors():
    rows = pd.DataFrame({"x": np.arange(80.0), "side": ["a"] * 50 + ["b"] * 30})
    explainer = Explainer(
        LinearRegression().fit(rows[["x"]], 2 * rows["x"]), rows, attributes=["side"]
    )
    result = explainer.explain(
        rows, labels=2 * rows["x"] + (rows["side"] == "b"), method="fairness"
    )
    found = by_value(result)["b"]
    assert (found["prediction_gap"], found["metrics"]["bias"]["value"]) == pytest.approx((80, -1))
    assert "favorable_rate" not in found["metrics"]
