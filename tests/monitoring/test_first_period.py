"""Which rows drift over the log is measured from."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from tests.support.lab import Lab, as_json
from whyserve.decisions.records import Selection, now
from whyserve.engine.request import ExplainRequest
from whyserve.monitoring.drift import drift_over_log

TABLE = pd.DataFrame({"x": np.random.default_rng(0).normal(size=120)})
MODEL = LinearRegression().fit(TABLE, TABLE.x)


def shifts_of_three_periods(lab, model_id, first_rows):
    """The first period lies 1 above the stored rows, the second 3 and the third 7."""

    async def measured():
        times = []
        for rows in (TABLE[:first_rows] + 1, TABLE + 3, TABLE + 7):
            request = ExplainRequest(model_id=model_id, instances=as_json(rows), record=True)
            times.append(now())
            await lab.service.explain(request)
        start = lab.service.log.earliest(Selection(None, model_id))
        # A period that holds the third and is no longer than the first.
        third = lab.service.log.earliest(Selection(None, model_id, since=times[2]))
        asked = {
            "all": ((None, times[1]), None),
            "open": ((third, None), None),
            "closed": ((third, third + times[1] - start), None),
            "stored": ((third, None), "default"),
        }
        shifts = {}
        for name, (period, reference) in asked.items():
            selection = Selection(None, model_id, 1, None, None, *period)
            result = await drift_over_log(lab.service, selection, reference)
            shifts[name] = result["details"]["prediction_shift"]
        return shifts

    return asyncio.run(measured())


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
