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
        assert rule["coverage"] == pytest.approx(covered.mean())
        assert rule["reached"] == (rule["precision_low"] >= 0.95)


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
