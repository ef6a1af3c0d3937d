"""Proofs with one-hot and computed columns and relations, against every row that could exist."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from xgboost import XGBRegressor

from tests.methods.plans import ask, typed_in
from whyserve import Explainer

VALUES = {
    "debt": np.arange(0, 15),
    "income": np.arange(1, 14),
    "housing": np.arange(0, 12) / 2,
    "term": np.array([36, 60]),
    "job": np.arange(3),
}
SUM, RATIO = {"total": ["debt", "+", "housing"]}, {"dti": ["debt", "/", "income"]}
# By name: the columns that are computed, and the relations.
CASES = {
    "one-hot": ({}, []),
    "relations": ({}, [["housing", "<=", "debt"], ["income", ">", "housing"]]),
    "sum": (SUM, [["total", ">=", "income"]]),
    "long sum": ({"total": ["debt", "+", "housing", "+", "income"]}, []),
    "long difference": ({"left": ["income", "-", "debt", "+", "housing"]}, [["left", ">", "debt"]]),
    "ratio": (RATIO, [["housing", "<=", "debt"]]),
    "chain": (SUM | {"load": ["total", "/", "income"], "square": ["income", "*", "income"]}, []),
}
MODELS = {
    "xgboost": lambda: XGBRegressor(n_estimators=25, max_depth=4, n_jobs=1),
    "forest": lambda: RandomForestRegressor(3, max_depth=8, random_state=0),
    "ridge": Ridge,
}


@cache
def every_row(case):
    """Each feature's value, and the table that the model takes."""
    computed, relations = CASES[case]
    features = pd.MultiIndex.from_product(VALUES.values(), names=list(VALUES)).to_frame(index=False)
    table = pd.get_dummies(features, columns=["job"], dtype=int)
    for name, formula in computed.items():
        table[name] = table.eval(" ".join(formula))
    for relation in relations:
        table = table.query(" ".join(relation))
    return features.loc[table.index], table


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("case", CASES)
def test_a_proof_agrees_with_exhaustive_search(case, name):
    features, table = every_row(case)
    rng = np.random.default_rng(0)
    values = ((table - table.mean()) / table.std()) @ rng.normal(size=table.shape[1])
    model = MODELS[name]().fit(table, values + rng.normal(size=len(table)))
    scores = model.predict(table)
    actions = {"relations": CASES[case][1], "constraints": {"housing": {"step": 0.5}}}
    explainer = Explainer(model, table, actions=actions)
    statuses = []
    for at, share, most in zip(
        rng.choice(len(table), 6), [0.3, 0.1, 0.02] * 2, [3, 3, 2, 1, 2, 3], strict=True
    ):
        limit, row = float(np.quantile(scores, share)) + 1e-4, table.iloc[[at]]
        if scores[at] <= limit:
            continue
        (entry,) = ask(explainer, row, target={"max": limit}, max_changes=most, count=2)
        assert entry["details"]["computed"].keys() == CASES[case][0].keys()
        moves = (features - features.iloc[at]).abs()
        costs = (moves / pd.Series(entry["details"]["scales"])).sum(axis=1) + (moves["job"] > 0)
        sets = (moves > 0) @ (1 << np.arange(len(VALUES)))
        cheapest = costs[(scores <= limit) & ((moves > 0).sum(axis=1) <= most)].groupby(sets).min()
        useful = sorted(
            cost
            for own, cost in cheapest.items()
            # Costs that are equal may differ in their last bit.
            if all(cost < c - 1e-9 for some, c in cheapest.items() if some & own == some != own)
        )[:2]
        found = [plan["cost"] for plan in entry["plans"]]
        statuses.append(entry["status"])
        if name == "ridge" and case in ("ratio", "chain"):
            assert entry["status"] == ("found" if useful else "not_found")
            assert found[:1] == pytest.approx(useful[:1], rel=0.15)
        else:
            assert entry["status"] == ("optimal" if useful else "impossible")
            assert found == pytest.approx(useful)
        for plan in entry["plans"]:
            after = typed_in(row, plan)
            assert len(after.merge(table)) == 1
            assert model.predict(after)[0] <= limit
    assert {"optimal", "found"} & {*statuses}
