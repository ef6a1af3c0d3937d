"""A rule's stated precision, on samples that it never saw."""

import numpy as np
import pandas as pd
import pytest

from tests.methods.models import TABLE, risk
from tests.support.data import credit
from whyserve import InvalidInput


def obeys(column, condition):
    if "values" in condition:
        return column.isna() if condition["values"] == [None] else column.isin(condition["values"])
    low, high = condition["min"], condition["max"]
    return column.between(-np.inf if low is None else low, np.inf if high is None else high)


def under(rule, table):
    holds = [obeys(table[condition["feature"]], condition) for condition in rule["conditions"]]
    return np.all([np.ones(len(table), bool), *holds], axis=0)


def test_precision_holds_on_applicants_that_registration_never_saw(shelf):
    rules = shelf.explain(shelf.model("boosted"), TABLE[:12], method="anchors")["rules"]
    fresh, rng = credit()[0][list(TABLE)][1200:], np.random.default_rng(0)
    assert sum(rule["reached"] for rule in rules) >= 10
    for at, rule in enumerate(rules):
        rows, covered = fresh.copy(), np.ones(len(TABLE), bool)
        for condition in rule["conditions"]:
            name = condition["feature"]
            assert obeys(TABLE[name], condition).iloc[at]
            covered &= obeys(TABLE[name], condition)
            holds = obeys(fresh[name], condition)
            rows.loc[~holds, name] = rng.choice(fresh[name][holds], (~holds).sum())
        same = (risk("boosted")(rows) > 0.5) == (rule["output"] == "1")
        assert same.mean() >= rule["precision_low"] - 0.03  # these are other people
        assert same.mean() == pytest.approx(rule["perturbed_precision"], abs=0.03)
        assert rule["rows"] == covered.sum()
        assert rule["coverage"] == pytest.approx(covered.mean())
        assert rule["reached"] == (rule["precision_low"] >= 0.95)


def test_precision_is_that_of_real_rows_though_columns_are_correlated(lab):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40_000, 1)) + 0.4 * rng.normal(size=(40_000, 3))
    table = pd.DataFrame(values, columns=list("abc"))

    def score(t):
        return 2 * t.a - t.b - 0.7 * t.c

    model_id = lab.register(score, table[:2_000], decision={"threshold": 0.3})
    rules, fresh = lab.explain(model_id, table[:20], method="anchors")["rules"], table[2_000:]
    reached = [rule for rule in rules if rule["reached"]]
    assert len(reached) >= 14
    for rule in reached:
        same = (score(fresh[under(rule, fresh)]) >= 0.3) == (rule["decision"] == "above")
        assert min(same.mean(), rule["precision"], rule["perturbed_precision"]) >= 0.95


def test_a_rule_that_no_stored_row_obeys_is_not_reached(lab):
    table = pd.DataFrame({"a": np.arange(500.0)})
    model_id = lab.register(lambda t: t.a, table, decision={"threshold": 600})
    (rule,) = lab.explain(model_id, [{"a": 700}], method="anchors")["rules"]
    assert (rule["text"], rule["rows"], rule["precision_low"]) == ("a ≥ 700", 0, 0)
    assert not rule["reached"]


def test_a_rule_can_bound_the_other_values_of_a_column_of_zeros(lab):
    table = pd.DataFrame({"gain": np.concatenate([np.zeros(1_860), np.linspace(1, 1e4, 140)])})
    model_id = lab.register(lambda t: 1.0 * (t.gain > 3e3), table, decision={"threshold": 0.5})
    (rule,) = lab.explain(model_id, [{"gain": 9e3}], method="anchors")["rules"]
    assert rule["reached"]
    assert 3e3 < rule["conditions"][0]["min"] < 3.7e3


def test_alike_categories_join_one_that_holds_too_few_rows(lab):
    shops = [f"s{at:03}" for at in range(200)]
    table = pd.DataFrame({"shop": shops * 10})
    model_id = lab.register(lambda t: 1.0 * (t.shop < "s020"), table, decision={"threshold": 0.5})
    (rule,) = lab.explain(model_id, table[7:8], method="anchors")["rules"]
    assert rule["reached"]
    assert rule["text"].startswith("shop is one of s007, ")
    assert set(rule["conditions"][0]["values"]) < set(shops[:20])


def test_it_finds_the_rule_that_the_model_is(lab):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": rng.integers(0, 8, 800), "b": rng.choice(list("xyz"), 800), "c": rng.random(800)}
    )
    model_id = lab.register(
        lambda t: 1.0 * ((t.a >= 5) & (t.b == "y")),
        table,
        decision={"threshold": 0.5, "above": "yes"},
    )
    (rule,) = lab.explain(model_id, [{"a": 7, "b": "y", "c": 0.2}], method="anchors")["rules"]
    assert sorted(rule["text"].split(" and ")) == ["a ≥ 5", "b is y"]
    assert (rule["decision"], rule["precision"]) == ("yes", 1)
    with pytest.raises(InvalidInput, match="needs classes, or a decision"):
        lab.explain(lab.register(lambda t: t.c, table), table[:1], method="anchors")
