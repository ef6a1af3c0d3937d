"""`performance` against scikit-learn, and its intervals' coverage by simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from tests.support import mortgages
from whyserve import Explainer, InvalidInput
from whyserve.methods.evaluation import estimates


def values(found):
    return {name: each["value"] for name, each in found.items()}


def test_a_classifier_by_period_and_cohort():
    past, new, model = mortgages.split_and_model()
    new = new.assign(day=pd.Timestamp("2026-10-01") + pd.to_timedelta(new.index % 20, "D"))
    explainer, options = Explainer(model, past, **mortgages.SPEC), {"by": "afam", "every": "1w"}
    asked = {"method": "performance", "options": options, "time_column": "day"}
    result = explainer.explain(new.drop(columns="deny"), labels=new["deny"], **asked)

    def expected(rows):
        risk, denied = mortgages.risk(model, rows.drop(columns="day")), rows["deny"] == "yes"
        declined = risk >= mortgages.THRESHOLD
        return {
            "auc": metrics.roc_auc_score(denied, risk),
            "log_loss": metrics.log_loss(denied, risk),
            "brier": metrics.brier_score_loss(denied, risk),
            "calibration_gap": risk.mean() - denied.mean(),
            "accuracy": metrics.accuracy_score(denied, declined),
            "precision": metrics.precision_score(denied, declined),
            "recall": metrics.recall_score(denied, declined),
            "f1": metrics.f1_score(denied, declined),
        }

    mondays = new["day"].dt.to_period("W").dt.start_time.dt.strftime("%Y-%m-%d")
    slices = {(None, None): new} | {("period", day): own for day, own in new.groupby(mondays)}
    slices |= {("afam", value): own for value, own in new.groupby("afam")}
    assert [(entry["by"], entry["value"]) for entry in result["performance"]] == list(slices)
    for entry, rows in zip(result["performance"], slices.values(), strict=True):
        assert values(entry["metrics"]) == pytest.approx(expected(rows))
    assert result["details"]["metrics"] == result["performance"][0]["metrics"]
    request = {k: v for k, v in result["request"].items() if not k.startswith("model_")}
    assert (
        explainer.explain(request.pop("instances"), **request)["performance"]
        == result["performance"]
    )
    with pytest.raises(InvalidInput, match="needs labels"):
        explainer.explain(new, method="performance")


def test_several_classes_and_a_regression():
    rows, labels = datasets.load_iris(return_X_y=True)
    model = LogisticRegression(C=0.01).fit(rows, labels)
    explainer, given = Explainer(model, rows, labels=labels), model.predict(rows)
    assert values(explainer.explain(method="performance")["details"]["metrics"]) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, given),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, given),
            "f1": metrics.f1_score(labels, given, average="macro"),
        }
    )
    one = explainer.explain(method="performance", outputs=["1"])["details"]["metrics"]["auc"]
    assert one["value"] == pytest.approx(
        metrics.roc_auc_score(labels == 1, model.predict_proba(rows)[:, 1])
    )

    rows, labels = datasets.load_diabetes(return_X_y=True)
    given = (model := Ridge().fit(rows, labels)).predict(rows)
    found = Explainer(model, rows, labels=labels).explain(method="performance")["details"][
        "metrics"
    ]
    assert values(found) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(labels, given),
            "mae": metrics.mean_absolute_error(labels, given),
            "r2": metrics.r2_score(labels, given),
            "bias": 0,
        }
    )


def simulated(rng, count):
    """Every kind of interval, on one draw of rows."""
    signal, noise = rng.normal(size=(2, count))
    risk, rival = expit(1.5 * signal - 1.5), expit(signal + noise)
    positive, declined, group = rng.random(count) < risk * 0.9, risk > 0.3, signal + noise > 0.8
    counts = [n for own in (group, ~group) for n in ((~declined[own]).sum(), own.sum())]
    classes = np.digitize(signal + noise / 2, [-0.5, 1]), np.digitize(signal, [-0.5, 1])
    recall, f1 = estimates.macro_averages(*classes)
    area = estimates.auc(risk, positive)
    found = {
        "rate": estimates.rate(positive, declined),
        "auc": area,
        "log_loss": estimates.log_loss(np.where(positive, risk, 1 - risk)),
        "calibration_gap": estimates.calibration_gap(risk, positive),
        "f1": estimates.f1(declined, positive),
        "rmse": estimates.mean_loss(noise**2, 0.5),
        "r2": estimates.r2(noise, 2 * signal + noise),
        "balanced_accuracy": recall,
        "macro_f1": f1,
    }
    return {name: each.interval for name, each in found.items()} | {
        "ratio": estimates.rate_ratio(*counts),
        "difference": estimates.rate_difference(*counts),
        "paired": area.less(estimates.auc(rival, positive)),
    }


@pytest.mark.parametrize("count", [80, 600])
def test_the_intervals_cover_95_times_in_100(count):
    rng = np.random.default_rng(count)
    truth, draws = values(simulated(rng, 600_000)), [simulated(rng, count) for _ in range(700)]
    for name, value in truth.items():
        covered = np.mean([draw[name]["low"] <= value <= draw[name]["high"] for draw in draws])
        assert 0.92 < covered < 0.985, name  # 700 draws move it by 0.008


def test_each_label_is_judged_at_its_own_threshold():
    rows, labels = datasets.make_multilabel_classification(200, 6, n_classes=3, random_state=0)
    model = OneVsRestClassifier(LogisticRegression()).fit(rows, labels)
    decision = {"threshold": 0.5, "thresholds": {"b": 0.3}}
    explainer = Explainer(model, rows, outputs=["a", "b", "c"], decision=decision)
    for at, (label, threshold) in enumerate({"a": 0.5, "b": 0.3}.items()):
        found = explainer.explain(rows, labels=labels, method="performance", outputs=[label])
        recall = metrics.recall_score(labels[:, at], model.predict_proba(rows)[:, at] >= threshold)
        assert found.details["metrics"]["recall"]["value"] == pytest.approx(recall)
