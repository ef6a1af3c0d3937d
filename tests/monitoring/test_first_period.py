"""Which rows drift over the log is measured from."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.lab import Lab
from whyserve.decisions.records import Selection
from whyserve.monitoring.measures import measure_one

DAY = 86_400 * 10**6
TABLE = pd.DataFrame({"x": np.random.default_rng(0).normal(size=120)})
MODEL = LinearRegression().fit(TABLE, TABLE.x)


def shifts_of_three_periods(lab, model_id, first_rows):
    """The first period lies 1 above the stored rows, the second 3 and the third 7."""
    for day, rows in enumerate((TABLE[:first_rows] + 1, TABLE + 3, TABLE + 7), 1):
        lab.explain(model_id, rows, record=True, times=[f"1970-01-0{day + 1}T09:00"] * len(rows))

    def shift(since, until, reference=None):
        selection = Selection(None, model_id, 1, None, None, since, until)
        result = asyncio.run(measure_one(lab.service, selection, "drift", {"reference": reference}))
        return result["details"]["prediction_shift"]

    return {
        "all": shift(None, 2 * DAY),
        "open": shift(3 * DAY, None),
        "closed": shift(3 * DAY, 4 * DAY),
        "stored": shift(3 * DAY, None, "default"),
    }


def test_the_first_period_serves_unless_it_is_short_or_a_reference_is_registered(tmp_path):
    lab = Lab(tmp_path)
    found = shifts_of_three_periods(lab, lab.register(MODEL, TABLE), 120)
    assert found == pytest.approx({"all": 1, "open": 5, "closed": 6, "stored": 7})
    found = shifts_of_three_periods(lab, lab.register(MODEL, TABLE), 20)
    earlier = pd.concat([TABLE.x[:20] + 1, TABLE.x + 3])
    assert found["closed"] == pytest.approx(TABLE.x.mean() + 7 - earlier.mean())
    registered = lab.register(MODEL, TABLE, backgrounds={"reference": TABLE - 1})
    found = shifts_of_three_periods(lab, registered, 120)
    assert found == pytest.approx({"all": 2, "open": 8, "closed": 8, "stored": 7})
