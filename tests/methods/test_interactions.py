"""Interaction indices, against their definition."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from tests.methods.models import TABLE, risk
from tests.support.lab import attributions

BACKGROUND = TABLE[20:26]


def brute_force(predict, row, background, players):
    """`players` maps names to columns."""
    names, count = list(players), len(players)
    sets = [s for size in range(count + 1) for s in combinations(names, size)]
    mixes = [background.assign(**{c: row[c] for name in s for c in players[name]}) for s in sets]
    means = predict(pd.concat(mixes)).reshape(len(sets), -1).mean(axis=1)
    v = dict(zip(map(frozenset, sets), means, strict=True))
    return {
        frozenset(pair): sum(
            factorial(len(s))
            * factorial(count - len(s) - 2)
            / factorial(count - 1)
            * (v[s | set(pair)] - v[s | {pair[0]}] - v[s | {pair[1]}] + v[s])
            for s in v
            if not s & set(pair)
        )
        for pair in combinations(names, 2)
    }


def pairs_of(entry, field="interaction"):
    return {frozenset(pair["features"]): pair[field] for pair in entry["pairs"]}


@pytest.mark.parametrize("groups", [{}, {"money": ["Expenses", "Income"]}])
@pytest.mark.parametrize(
    ("name", "units"),
    [
        *[(name, "log_odds") for name in ("boosted", "categories", "linear", "network")],
        *[(name, "probability") for name in ("forest", "calibrated")],
    ],
)
def test_exact_pairs_and_main_effects(shelf, name, units, groups):
    def predict(rows):
        chance = risk(name)(rows)
        return chance if units == "probability" else np.log(chance / (1 - chance))

    rows = TABLE.loc[[0, TABLE["Income"].isna().idxmax()]]
    asked = {"units": units, "groups": groups, "background": BACKGROUND}
    result = shelf.explain(shelf.model(name), rows, method="shap_interactions", **asked)
    shapley = attributions(shelf.explain(name, rows, **asked))
    players = {c: [c] for c in TABLE if c not in groups.get("money", ())} | groups
    for at, entry in enumerate(result["interactions"]):
        truth = brute_force(predict, rows.iloc[at], BACKGROUND, players)
        assert dict.fromkeys(truth, 0) | pairs_of(entry) == pytest.approx(truth, abs=1e-6)
        for main in entry["main"]:
            halves = sum(value for pair, value in truth.items() if main["feature"] in pair) / 2
            assert main["attribution"] + halves == pytest.approx(
                shapley[main["feature"]][at], abs=1e-6
            )
        assert entry["exact"]
        assert entry["residual"] == pytest.approx(0, abs=1e-6)


def test_deep_trees_without_tables_agree_with_enumeration(lab):
    table = np.random.default_rng(0).normal(size=(900, 11))
    tree = DecisionTreeRegressor(random_state=0).fit(table, np.sign(table).prod(axis=1))
    found = [
        lab.explain(
            lab.register(model, table, background=3), table[:70], method="shap_interactions"
        )
        for model in (tree, tree.predict)
    ]
    for parsed, played in zip(*(each["interactions"] for each in found), strict=True):
        ours, truth = pairs_of(parsed), pairs_of(played)
        nothing = dict.fromkeys([*ours, *truth], 0)
        assert nothing | ours == pytest.approx(nothing | truth, abs=1e-9)


def test_a_product_of_three_and_top_k(lab):
    model_id = lab.register(lambda rows: rows.prod(axis=1), np.eye(3), background=[[0, 0, 0]])
    (entry,) = lab.explain(model_id, [[1, 1, 1]], method="shap_interactions", top_k=2)[
        "interactions"
    ]
    assert [pair["interaction"] for pair in entry["pairs"]] + [entry["rest"]] == pytest.approx(
        [0.5] * 3
    )
    assert [main["attribution"] for main in entry["main"]] == pytest.approx([-1 / 6] * 3)


@pytest.mark.parametrize("references", [2, 30])
def test_sampled_error_bars_cover_the_truth(lab, references):
    table = np.random.default_rng(0).normal(size=(60, 11))
    model_id = lab.register(
        lambda rows: np.tanh(rows[:, :6].sum(axis=1)) * np.maximum(rows[:, 6], rows[:, 7]),
        table,
        background=references,
    )
    exact, sampled = (
        lab.explain(model_id, table[-12:], method="shap_interactions", options=options)[
            "interactions"
        ]
        for options in ({}, {"max_evaluations": 3_000})
    )
    covered = []
    for truth, entry in zip(exact, sampled, strict=True):
        assert (truth["exact"], entry["exact"]) == (True, False)
        assert entry["residual"] == pytest.approx(0, abs=1e-9)
        errors, main = (
            pairs_of(entry, "stderr"),
            {m["feature"]: m["attribution"] for m in truth["main"]},
        )
        covered += [
            abs(pairs_of(entry)[pair] - value) <= 1.96 * errors[pair]
            for pair, value in pairs_of(truth).items()
        ]
        covered += [
            abs(m["attribution"] - main[m["feature"]]) <= 1.96 * m["stderr"] for m in entry["main"]
        ]
    assert 0.92 <= np.mean(covered) < 1
