"""What holds of every reason, on real tables and on awkward columns, at random thresholds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from xgboost import XGBRegressor

from tests.support import data
from whyserve import Explainer

WORDINGS = [
    {"low": "LOW", "high": "HIGH", "if_missing": "MISSING", "neutral": "neutral"},
    {"text": "too low"},
    {"text": "too high", "low": "LOW"},
    {"text": "TEXT", "code": "shared"},
    {"code": "shared"},
]
SIDES = {"LOW": -1, "too low": -1, "HIGH": 1, "too high": 1}
FOR_THE_ADVERSE = {*SIDES, "TEXT", "MISSING"}


def awkward():
    rng, count = np.random.default_rng(0), 1200
    table = pd.DataFrame(
        {
            "mostly zero": np.where(rng.random(count) < 0.96, 0, rng.uniform(1, 1e4, count)),
            "marker": np.where(rng.random(count) < 0.7, 999, rng.integers(0, 30, count)),
            "capped": rng.normal(size=count).clip(max=0),
            "mostly missing": np.where(rng.random(count) < 0.9, np.nan, rng.normal(size=count)),
            "never given": np.nan,
            "constant": 5.0,
            "flag": rng.random(count) < 0.03,
            "u-shaped": rng.normal(size=count),
            "skewed": -rng.lognormal(sigma=3, size=count),
        }
    ).astype(float)
    risk = (table["mostly zero"].between(2e3, 6e3) | (table["marker"] < 9)) + 2 * table["flag"]
    risk += table["u-shaped"] ** 2 * table["capped"].lt(0) + table["mostly missing"].fillna(0.3)
    return table, risk + table["skewed"].rank(pct=True)


@pytest.mark.parametrize(
    "load",
    [awkward, data.credit, data.lending_club, data.caravan, data.breast_cancer, data.hotel_rates],
)
@pytest.mark.parametrize(("seed", "adverse"), [(0, "above"), (1, "below")])
def test_no_reason_contradicts_its_decision_or_its_value(load, seed, adverse):
    rng, (table, labels) = np.random.default_rng(seed), load()
    order = rng.permutation(len(table))[:1200]
    table = data.as_numbers(table).iloc[order, :25]
    labels = data.as_numbers(labels.to_frame()).iloc[order, 0]
    model = XGBRegressor(n_estimators=12, max_depth=3, n_jobs=1).fit(table, labels)
    known, rows, background = table[:300], table[300:550], table[:40]
    scores, sign = model.predict(rows), 1 if adverse == "above" else -1
    share = rng.uniform(0.6, 0.95)  # most rows are adverse, so some have no feature against them
    threshold = float(sign * np.quantile(sign * np.unique(scores), 1 - share)) + 1e-5
    wording = {name: WORDINGS[rng.integers(len(WORDINGS))] for name in table}
    decision = {"threshold": threshold, "adverse": adverse}
    explainer = Explainer(model, known, decision=decision, reasons=wording, background=background)

    used = set()
    entries = explainer.explain(rows, reasons={"count": 25}).explanations
    for entry, score in zip(entries, scores.tolist(), strict=True):
        is_adverse = entry["decision"] == adverse
        assert entry["decision"] == ("above" if score >= threshold else "below")
        assert entry["reasons"] or not is_adverse
        for reason in entry["reasons"]:
            name, text, value = reason["feature"], reason["text"], reason["value"]
            assert reason["attribution"] * (sign if is_adverse else -sign) > 0
            assert is_adverse or text not in FOR_THE_ADVERSE
            assert text not in FOR_THE_ADVERSE or (text == "MISSING") == (value is None)
            if text in SIDES:
                levels = known[name].dropna().unique()
                middle = levels.mean() if np.ptp(levels) == 1 == len(levels) - 1 else None
                middle = background[name].median() if middle is None else middle
                assert np.sign(value - middle) == SIDES[text]
            used.add(text)
    assert used & {*SIDES}


@pytest.mark.parametrize("load", [data.credit, data.breast_cancer])
def test_a_plain_text_is_for_the_side_that_a_linear_models_weight_makes_adverse(load):
    table, labels = load()
    table = data.as_numbers(table).dropna().iloc[:400, :13]
    model = Ridge().fit(table, data.as_numbers(labels.to_frame()).iloc[:, 0][table.index])
    decision = {"threshold": float(np.median(model.predict(table))), "adverse": "above"}
    wording = {name: {"text": "TEXT"} for name in table}
    explainer = Explainer(model, table, decision=decision, reasons=wording, background=table)
    middles = table.median().where(table.nunique() > 2, (table.min() + table.max()) / 2)
    weights = dict(zip(table, model.coef_, strict=True))
    for entry in explainer.explain(table, reasons={"count": 13}).explanations:
        for reason in entry["reasons"]:
            name = reason["feature"]
            is_on_that_side = (reason["value"] - middles[name]) * weights[name] > 0
            assert (reason["text"] == "TEXT") == (entry["decision"] == "above" and is_on_that_side)
