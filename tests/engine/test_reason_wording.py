"""A reason never contradicts the decision or the value, and every adverse decision has one."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from tests.support.data import credit, credit_pipeline
from whyserve import Explainer, InvalidInput
from whyserve.presentation.reports import to_frame
from whyserve.service.verify import verify

DECLINE = {"above": "decline", "below": "approve", "adverse": "above"}
TOO_LOW = {"Income": {"text": "Income of {value:,.0f} is too low"}}
RNG = np.random.default_rng(0)
PEOPLE = pd.DataFrame({"Income": np.linspace(0, 100, 201), "Debt": RNG.uniform(0, 1, 201)})
LETTERS = pd.DataFrame(RNG.normal(size=(200, 3)), columns=list("abc"))


def texts(explainer, rows, feature="Income", **fields):
    """Each row's decision, and its reason about one feature."""
    result = explainer.explain(rows, **{"reasons": {"count": 20}} | fields)
    return [
        (e["decision"], next((r["text"] for r in e["reasons"] if r["feature"] == feature), None))
        for e in result.explanations
    ]


def lending(risk, threshold, reasons, data=PEOPLE, **spec):
    decision = DECLINE | {"threshold": threshold}
    return Explainer(risk, data, decision=decision, reasons=reasons, background=len(data), **spec)


def u_shaped(bottom):
    return lambda rows: (rows["Income"] - bottom).abs() + rows["Debt"]


@pytest.fixture(scope="module")
def lender():
    decision = DECLINE | {"output": "bad", "threshold": 0.1}  # the base rate is 0.28
    return Explainer(credit_pipeline(), credit()[0], decision=decision, reasons=TOO_LOW)


def test_an_approved_applicant_is_never_told_that_something_is_too_low(lender):
    rows = credit()[0][:300]
    for fields in ({}, {"outputs": ["good"]}, {"reasons": {"count": 20, "direction": "increase"}}):
        found = texts(lender, rows, **fields)
        said = {decision for decision, text in found if text and "too low" in text}
        assert said == {"decline"}
        assert any(text for decision, text in found if decision == "approve")


def test_a_reason_against_the_decision_is_neutral(lender):
    found = texts(lender, credit()[0][:200], reasons={"count": 20, "direction": "decrease"})
    assert {text.partition(") ")[2] for _, text in found if text} == {
        "lowered the score for bad",
        "counted towards this decision",
    }


@pytest.mark.parametrize(
    ("bottom", "wording", "of_low", "of_high"),
    [
        (60, {"text": "too low"}, "too low", "Income (100) counted towards this decision"),
        (50, {"text": "too low", "neutral": "Income"}, "too low", "Income"),
        (35, {"text": "too low", "neutral": "Income"}, "Income", "Income"),
        (65, {"text": "zu niedrig", "neutral": "Einkommen"}, "zu niedrig", "Einkommen"),
        (50, {"text": "zu niedrig", "neutral": "Einkommen"}, "Einkommen", "Einkommen"),
        (50, {"low": "low {value}", "high": "high {value}"}, "low 0", "high 100"),
        (65, {"text": "too low", "high": "unusual"}, "too low", "unusual"),
    ],
)
def test_risk_that_is_u_shaped_gets_the_wording_of_its_side(bottom, wording, of_low, of_high):
    explainer = lending(u_shaped(bottom), 30, {"Income": wording})
    assert texts(explainer, [[0, 0.5], [100, 0.5]]) == [("decline", of_low), ("decline", of_high)]


def test_the_side_is_that_of_the_requests_background():
    wording = {"Income": {"low": "low", "high": "high"}}
    explainer = lending(u_shaped(50), 10, wording)
    assert texts(explainer, [[70, 0.5]], background=[[55, 0.5]]) == [("decline", "high")]
    poor = [[20, 0.5], [40, 0.5], [45, 0.5]]
    assert texts(explainer, [[25, 0.5]], background=poor) == [("decline", "low")]


def test_adverse_may_be_the_lower_outcome():
    decision = {"threshold": 50, "above": "approve", "below": "decline", "adverse": "below"}
    wording = {"Income": {"text": "Income lacking", "neutral": "Income"}}
    explainer = Explainer(lambda rows: rows.sum(axis=1), PEOPLE, decision=decision, reasons=wording)
    found = texts(explainer, [[10, 0.5], [90, 0.5]])
    assert found == [("decline", "Income lacking"), ("approve", "Income")]


@pytest.mark.parametrize("levels", [(False, True), (0, 1), ("no", "yes")])
def test_a_text_about_a_yes_or_no_is_not_said_of_the_other_answer(levels):
    no, yes = levels
    data = PEOPLE.assign(Records=[yes if at % 3 else no for at in range(len(PEOPLE))])

    def risk(rows):  # a clean record counts against the few with the highest incomes
        return np.where(rows["Income"] > 90, rows["Records"] == no, rows["Records"] == yes) * 1.0

    wording = {"Records": {"text": "Past defaults", "neutral": "Credit history"}}
    found = texts(lending(risk, 0.9, wording, data), [[9, 0, yes], [99, 0, no]], "Records")
    assert found == [("decline", "Past defaults"), ("decline", "Credit history")]


def test_without_a_decision_a_text_still_fits_its_value():
    explainer = Explainer(u_shaped(50), PEOPLE, reasons=TOO_LOW)
    result = explainer.explain([[0, 0.5], [100, 0.5]], reasons={"count": 1})
    low, high = (entry["reasons"][0]["text"] for entry in result.explanations)
    assert (low, high) == ("Income of 0 is too low", "Income (100) raised the score for y")


def test_every_decline_has_a_reason_when_the_threshold_is_below_the_base_rate(lender):
    names = list(credit()[0])
    groups = {f"group {at}": names[at::4] for at in range(4)}
    entries = lender.explain(credit()[0][:1000], reasons={}, groups=groups).explanations
    declined = [entry for entry in entries if entry["decision"] == "decline"]
    assert all(entry["reasons"] for entry in declined)
    unpushed = [e for e in declined if max(a["attribution"] for a in e["attributions"]) <= 0]
    assert unpushed
    assert [e for e in declined if "against" in e["reasons"][0]] == unpushed


@pytest.mark.parametrize("adverse", ["above", None])
def test_such_reasons_are_the_shapley_values_against_approved_rows(lab, adverse):
    data = LETTERS
    decision = DECLINE | {"threshold": -2, "adverse": adverse}
    model_id = lab.register(lambda rows: rows.sum(axis=1), data, decision=decision, background=200)
    row, approved = np.array([-0.2, -0.7, -0.5]), data[data.sum(axis=1) < -2]
    result = lab.explain(model_id, [row.tolist()], reasons={}, top_k=1)
    reasons = result["explanations"][0]["reasons"]
    gaps = (row - approved.mean()).sort_values(ascending=False)
    assert [r["feature"] for r in reasons] == list(gaps.index)
    assert [r["attribution"] for r in reasons] == pytest.approx(gaps.tolist())
    assert {r["against"] for r in reasons} == {"approve"}
    assert verify(result, lab.local.explain)
    table = to_frame(result)
    assert table["attribution"].sum() + table["rest"][0] == pytest.approx(sum(row - data.mean()))


def test_a_decline_has_a_reason_whatever_is_excluded_or_shares_a_code():
    shared = {"a": {"code": "X"}, "b": {"code": "X"}}
    explainer = lending(lambda rows: rows.sum(axis=1), -2, shared, LETTERS)
    for row, asked in [([0.5, -0.9, -0.3], {}), ([-0.3, -0.3, 1], {"exclude": ["c"]})]:
        (entry,) = explainer.explain([row], reasons=asked).explanations
        assert entry["reasons"][0]["against"] == "approve"
    result = explainer.explain([[0, 0, 0]], reasons={"exclude": list("abc")})
    assert any("so it has none" in warning for warning in result.warnings)


def test_a_decline_has_a_reason_though_no_stored_row_is_approved():
    explainer = lending(lambda rows: rows["Income"] + 0 * rows["Debt"], -1, {})
    assert texts(explainer, [[2, 0.5]]) == [("decline", "Income (2) counted towards this decision")]


def test_one_of_several_classes_has_a_reason_too():
    kinds = np.digitize(PEOPLE["Income"] + 30 * PEOPLE["Debt"], [40, 80])
    model = LogisticRegression(C=0.001).fit(PEOPLE, kinds)
    explainer = Explainer(model, PEOPLE, decision=DECLINE | {"output": 1, "threshold": 0.2})
    entries = explainer.explain(PEOPLE, reasons={}).explanations
    assert all(entry["reasons"] for entry in entries if entry["decision"] == "decline")


@pytest.mark.parametrize(
    ("spec", "place"),
    [
        ({"decision": {"threshold": 1}, "reasons": TOO_LOW}, "decision.adverse"),
        ({"decision": {"threshold": 1, "adverse": "decline"}}, "decision.adverse"),
        ({"decision": {"adverse": "above"}}, "decision.threshold"),
        ({"reasons": {"Wage": {"text": "low"}}}, "reasons.Wage"),
        ({"reasons": {"Both": {"low": "low"}}, "groups": {"Both": list(PEOPLE)}}, "reasons.Both"),
    ],
)
def test_wording_that_cannot_work_is_refused(spec, place):
    with pytest.raises(InvalidInput, match=place):
        Explainer(u_shaped(50), PEOPLE, **spec)


def test_a_model_with_its_own_threshold_needs_only_the_adverse_outcome():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3)
    model.fit(PEOPLE, PEOPLE["Income"] + 50 * PEOPLE["Debt"] < 60)
    explainer = Explainer(model, PEOPLE, decision=DECLINE, reasons=TOO_LOW)
    assert explainer.explain(PEOPLE[:1]).decision["threshold"] == 0.3
    assert texts(explainer, [[5, 0.5]]) == [("decline", "Income of 5 is too low")]


@pytest.mark.parametrize(
    ("labels", "outputs"), [((0.0, 1.0), None), ((False, True), None), ((0, 1), ["good", "bad"])]
)
@pytest.mark.parametrize("label", [1, 1.0, True, "1.0", "true", np.True_, np.float32(1)])
def test_an_output_is_named_by_the_models_own_label(labels, outputs, label):
    classes = np.where(PEOPLE["Income"] < 40, labels[1], labels[0])
    model = GradientBoostingClassifier(n_estimators=2).fit(PEOPLE, classes)
    decision = {"output": label, "threshold": 0.5}
    explainer = Explainer(model, PEOPLE[::20], outputs=outputs, decision=decision)
    result = explainer.explain(PEOPLE[:1], outputs=[label], units="probability")
    assert result.explanations[0]["output"] == result.decision["output"]
    assert result.explanations[0]["prediction"] == pytest.approx(model.predict_proba(PEOPLE)[0, 1])
    asked = {"method": "counterfactual", "options": {"target": {"class": label}}}
    assert explainer.explain(PEOPLE[:1], **asked).counterfactuals[0]["status"] == "already"
