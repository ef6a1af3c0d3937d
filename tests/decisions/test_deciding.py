"""Decisions, and the reasons that follow them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from tests.decisions.lending import TABLE, applicants, register_lender
from tests.support.data import breast_cancer, credit_pipeline
from tests.support.lab import attributions
from whyserve import InvalidInput
from whyserve.presentation.reports import to_frame
from whyserve.service.verify import verify

CELLS, BENIGN = breast_cancer()
LINE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcd"))


def summing(lab, **spec):
    """a + b + c + d, against zeros."""
    return lab.register(lambda rows: rows.sum(axis=1), LINE, background=[[0] * 4], **spec)


def reasons(lab, model_id, row, **asked):
    result = lab.explain(model_id, [row], reasons=asked)
    return result, result["explanations"][0]["reasons"]


@pytest.mark.parametrize("output", ["bad", "good"])
def test_the_decision_is_the_models_own_and_reasons_point_towards_it(lender, output):
    result = lender.explain("credit", TABLE[:60], reasons={}, outputs=[output])
    risks = credit_pipeline().predict_proba(TABLE[:60])[:, 0]
    entries = result["explanations"]
    assert [e["decision"] for e in entries] == np.where(risks >= 0.3, "decline", "approve").tolist()
    assert [e["decision_score"] for e in entries] == pytest.approx(risks)
    for entry in entries:
        raises = (entry["decision"] == "decline") == (output == "bad")
        assert {reason["attribution"] > 0 for reason in entry["reasons"]} == {raises}
    assert verify(result, lender.local.explain)
    entries[0]["decision"] = "maybe"
    assert not verify(result, lender.local.explain)


def test_the_decisions_output_is_the_default_and_a_direction_wins(lender):
    result = lender.explain("credit", TABLE[:20], reasons={"direction": "increase"})
    assert {entry["output"] for entry in result["explanations"]} == {"bad"}
    assert all(r["attribution"] > 0 for e in result["explanations"] for r in e["reasons"])
    assert verify(result, lender.local.explain)


def test_a_score_at_the_threshold_is_above(lab):
    model_id = summing(lab, decision={"threshold": 2})
    entries = lab.explain(model_id, [[1, 1, 0, 0], [1, 0.999, 0, 0]])["explanations"]
    assert [entry["decision"] for entry in entries] == ["above", "below"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: TunedThresholdClassifierCV(LogisticRegression(), cv=2, scoring="precision"),
        lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.1, pos_label=0),
        lambda: FixedThresholdClassifier(LinearSVC(), threshold=0.8, pos_label=0),
    ],
)
def test_a_threshold_classifier_brings_its_own(lab, wrap):
    model = make_pipeline(StandardScaler(), wrap()).fit(CELLS, BENIGN)
    entries = lab.explain(lab.register(model, CELLS), CELLS)["explanations"]
    assert [int(entry["decision"]) for entry in entries] == model.predict(CELLS).tolist()


def test_an_outliers_reasons_are_what_made_it_one(lab):
    forest = IsolationForest(n_estimators=40, random_state=0).fit(LINE)
    model_id = lab.register(forest, LINE, background=20)
    entries = lab.explain(model_id, LINE)["explanations"]
    assert [e["decision"] == "outlier" for e in entries] == (forest.predict(LINE) < 0).tolist()
    result, found = reasons(lab, model_id, [0, 9, 9, 0], count=2)
    assert result["explanations"][0]["decision"] == "outlier"
    assert {reason["feature"] for reason in found} == {"b", "c"}


@pytest.mark.parametrize(
    ("decision", "field"),
    [
        ({"output": "ugly", "threshold": 0.3}, "output"),
        ({"threshold": 30}, "threshold"),
        ({"threshold": 0.3, "above": "no", "below": "no"}, "below"),
    ],
)
def test_a_decision_that_cannot_work_is_refused(lab, decision, field):
    with pytest.raises(InvalidInput, match=f"decision.{field}"):
        register_lender(lab.registry, decision=decision)


def test_an_excluded_feature_gives_way_and_warns_only_if_it_mattered(lab):
    model_id = summing(lab, groups={"cd": ["c", "d"]})
    result, found = reasons(lab, model_id, [5, 3, 1, 0], count=2, exclude=["a"])
    assert [reason["feature"] for reason in found] == ["b", "cd"]
    assert any("“a” would have been a reason" in text for text in result["warnings"])
    assert verify(result, lab.local.explain)
    assert reasons(lab, model_id, [5, 3, 1, 0], count=2, exclude=["cd"])[0]["warnings"] == []
    for name, message in {"c": "a part of 'cd'", "A": "no such feature"}.items():
        with pytest.raises(InvalidInput, match=message):
            reasons(lab, model_id, [5, 3, 1, 0], exclude=[name])


def test_features_that_share_a_code_give_one_reason(lab):
    model_id = summing(lab, reasons={"a": {"code": "X"}, "b": {"code": "X"}})
    result, found = reasons(lab, model_id, [2, 3, 4, 1], count=3)
    assert [(r["code"], r["feature"]) for r in found] == [("X", "b"), ("c", "c"), ("d", "d")]
    assert found[0]["attribution"] == pytest.approx(5)
    assert verify(result, lab.local.explain)
    table = to_frame(lab.explain(model_id, [[2, 3, 4, 1]], reasons={"count": 1}, top_k=1))
    assert table["attribution"].sum() + table["rest"][0] == pytest.approx(10)
    # As release 0.1 saved it.
    apart, found = reasons(lab, model_id, [2, 3, 4, 1], one_per_code=False)
    del apart["request"]["reasons"]["one_per_code"]
    assert [reason["code"] for reason in found] == ["c", "X", "X", "d"]
    assert verify(apart, lab.local.explain)


def test_outside_names_what_registration_never_saw(lender):
    (usual,) = applicants(0, 1)
    changes = [{}, {"Age": 140}, {"Home": "boat", "Amount": -1}, {"Age": None}, {"Income": None}]
    changes.append({"Assets": TABLE["Assets"].max()})  # in the data, if not in the stored sample
    entries = lender.explain("credit", [usual | change for change in changes])["explanations"]
    found = [entry["diagnostics"]["outside"] for entry in entries]
    assert found == [[], ["Age"], ["Home", "Amount"], ["Age"], [], []]


def test_an_id_column_that_the_pipeline_drops_is_no_feature(lab):
    table = LINE.assign(key=[f"{at:03}" for at in range(60)])
    steps = make_column_transformer((StandardScaler(), list("abcd")))
    model = make_pipeline(steps, Ridge()).fit(table, LINE["a"])
    result = lab.explain(lab.register(model, table, id_column="key"), table[7:9])
    assert [entry["id"] for entry in result["explanations"]] == ["007", "008"]
    assert list(attributions(result)) == list("abcd")
    assert result["warnings"] == []
