"""Drift, against its definition and on random halves of real data."""

import numpy as np
import pytest
from scipy.stats import ttest_ind
from statsmodels.stats.multitest import multipletests

from tests.decisions.lending import TABLE
from tests.support.data import credit_pipeline
from tests.support.lab import attributions
from whyserve.methods import METHODS
from whyserve.methods.drift import DriftOptions, holm
from whyserve.registry.catalog import sample_of


def test_the_shifts_are_those_of_the_attributions_and_add_up(lender):
    rows = TABLE.assign(Income=TABLE["Income"] / 2).sample(400, random_state=0)
    stored = sample_of(lender.registry.get("credit"), 2_000)["instances"]
    result = lender.explain("credit", rows, method="drift")
    before, after = (lender.explain("credit", some) for some in (stored, rows))
    means = [np.mean([e["prediction"] for e in each["explanations"]]) for each in (before, after)]
    details = result["details"]
    assert details["prediction_shift"] == pytest.approx(means[1] - means[0])
    assert sum(e["importance"] for e in result["importances"]) == pytest.approx(means[1] - means[0])
    assert -credit_pipeline().decision_function(rows).mean() == pytest.approx(means[1])
    for entry in result["importances"]:
        new, old = (attributions(each)[entry["feature"]] for each in (after, before))
        assert entry["importance"] == pytest.approx(new.mean() - old.mean())
        welch = ttest_ind(new, old, equal_var=False).statistic
        assert entry["importance"] / entry["stderr"] == pytest.approx(welch)
    assert details["drifted"] == ["Income"] == [result["importances"][0]["feature"]]
    assert details["psi"]["Income"] > 0.25 > max(details["psi"][name] for name in ("Age", "Job"))


def test_the_stability_index_of_a_category(lender):
    rows = TABLE[:100].assign(Records=["yes", "no"] * 50)
    stored = sample_of(lender.registry.get("credit"), 2_000)["instances"]
    share = np.mean([row["Records"] == "yes" for row in stored])
    expected = sum((0.5 - p) * np.log(0.5 / p) for p in (share, 1 - share))
    found = lender.explain("credit", rows, method="drift")["details"]["psi"]["Records"]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("new_rows", [20, 500])
def test_false_alarms_on_random_parts_of_real_data(lender, new_rows):
    context, rng = lender.context("credit"), np.random.default_rng(0)
    alarms = 0
    for trial in range(100):
        rows = rng.permutation(context.sample)
        halved = type(context)(**vars(context) | {"sample": rows[:500], "seed": trial})
        options = DriftOptions(reference_rows=500)
        found = METHODS["drift"].measure(halved, options, rows[-new_rows:], None, None)
        alarms += bool(found.details["drifted"])
    assert alarms <= 9  # at a true 5%, more has a chance of 3%


def test_holms_correction():
    for chances in np.random.default_rng(0).random((50, 8)) ** 4:
        assert holm(chances, 0.05).tolist() == multipletests(chances, 0.05, "holm")[0].tolist()
