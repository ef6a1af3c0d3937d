import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.data import credit
from whyserve import InvalidInput
from whyserve.core.schema import Schema
from whyserve.model.spec import ReasonSpec
from whyserve.results.reasons import Reasoner, ReasonsRequest
from whyserve.results.terms import ModelTerms


def reasons_for(entry, asked, wording):
    terms = ModelTerms(Schema(()), "regression", ("bad",), None, wording)
    return Reasoner(asked, terms).reasons(entry, {})[0]


WEIGHTS = {"a": 1.0, "b": 2.0, "c": -3.0, "d": 0.5, "unused": 0.0}
ONES = [dict.fromkeys(WEIGHTS, 1)]


@pytest.fixture(scope="module")
def reasons(lender):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=list(WEIGHTS))
    model_id = lender.register(
        LinearRegression().fit(data, data @ pd.Series(WEIGHTS)),
        data,
        background=[[0, 0, 0, 0, 0]],
        backgrounds={"approved": [[-4, 2, 0, 1, 0]]},
        reasons={"b": {"code": 7, "text": "b of {value} is high"}},
    )

    def ask(count=4, direction="increase", **fields):
        asked = {"count": count, "direction": direction}
        return lender.explain(model_id, ONES, reasons=asked, **fields)["explanations"][0]["reasons"]

    return ask


def pushes(reasons):
    return [(reason["feature"], round(reason["attribution"], 9)) for reason in reasons]


def test_only_features_that_push_the_asked_way_are_reasons(reasons):
    assert pushes(reasons(10)) == [("b", 2), ("a", 1), ("d", 0.5)]
    assert pushes(reasons(2)) == [("b", 2), ("a", 1)]
    assert pushes(reasons(10, "decrease")) == [("c", -3)]


def test_reasons_follow_groups_and_the_background_but_not_top_k(reasons):
    assert pushes(reasons(groups={"bc": ["b", "c"]})) == [("a", 1), ("d", 0.5)]
    assert pushes(reasons(background="approved")) == [("a", 5)]
    assert reasons(top_k=1) == reasons()


def test_registered_wording_and_the_plain_default(reasons):
    first, second = reasons(2)
    assert (first["code"], first["text"], first["uncertain"]) == ("7", "b of 1 is high", False)
    assert second["code"] == "a"
    assert second["text"].startswith("a (1) raised")


def test_values_that_are_not_contributions_give_no_reasons(reasons):
    with pytest.raises(InvalidInput, match="no reasons"):
        reasons(method="lime", options={"neighborhood": "gaussian"})


def explanation(*entries):
    fields = ("feature", "value", "attribution", "stderr")
    attributions = [dict(zip(fields, entry, strict=True)) for entry in entries]
    return {"output": "bad", "base_value": 0.0, "attributions": attributions}


@pytest.mark.parametrize(
    ("value", "spec", "text"),
    [
        (1234567.0, {"text": "{value} or {value:,.0f}"}, "1234567 or 1,234,567"),
        (0.256, {"text": "{feature} is {value:.1%}"}, "f is 25.6%"),
        ({"Debt": 5, "Job": None}, {"text": "{Debt:.1f}, {Job:.1f}"}, "5.0, missing"),
        (None, {"text": "{value} is low", "if_missing": "{feature} is absent"}, "f is absent"),
        (None, {"text": "{value} is low"}, "f (missing) raised the score for bad"),
        ("{feature}", {"text": "{value} {other} {value.__class__} {"}, None),
    ],
)
def test_wording(value, spec, text):
    wording = {"f": ReasonSpec(**spec)}
    (reason,) = reasons_for(explanation(("f", value, 1.0, None)), ReasonsRequest(), wording)
    assert reason["text"] == (text or "{feature} {other} {value.__class__} {")


def test_a_reason_is_uncertain_if_it_could_swap_with_one_left_out_or_change_sign():
    entries = [("clear", 0, 3.0, 0.1), ("close", 0, 1.0, 0.1), ("left out", 0, 0.7, 0.1)]
    found = reasons_for(explanation(*entries), ReasonsRequest(count=2), {})
    assert [reason["uncertain"] for reason in found] == [False, True]
    assert reasons_for(explanation(("f", 0, 0.1, 0.1)), ReasonsRequest(), {})[0]["uncertain"]


def test_sampled_reasons_that_are_not_flagged_are_the_exact_ones(lender):
    rows, asked = credit()[0].head(40), {"reasons": {"count": 4}}
    exact = lender.explain("credit", rows, method="tree_shap", **asked)
    options = {"max_evaluations": 1500, "tolerance": 0}
    sampled = lender.explain("credit", rows, method="kernel_shap", options=options, **asked)
    right = {True: [], False: []}
    for truth, estimate in zip(exact["explanations"], sampled["explanations"], strict=True):
        true_order = [reason["feature"] for reason in truth["reasons"]]
        for place, reason in enumerate(estimate["reasons"]):
            right[reason["uncertain"]].append(true_order[place : place + 1] == [reason["feature"]])
    assert len(right[False]) >= 20
    assert np.mean(right[False]) >= 0.95
    assert right[True]
    assert any("within sampling error" in warning for warning in sampled["warnings"])
