import asyncio

import numpy as np
from sklearn.linear_model import Ridge

from whyserve.decisions.records import Selection
from whyserve.monitoring.measures import measure_one

DATA = np.random.default_rng(0).normal(size=(40, 2))


def test_recorded_plans_do_not_move_the_drift(lab):
    model_id = lab.register(Ridge().fit(DATA, DATA.sum(axis=1)), DATA, decision={"threshold": 0})

    def shift():
        selection = Selection(model_id=model_id, version=1)
        result = asyncio.run(measure_one(lab.service, selection, "drift", {}))
        return result["details"]["prediction_shift"], result["warnings"]

    lab.explain(model_id, DATA[:20], record=True)
    before = shift()
    lab.explain(model_id, [[3, 3], [2, 3]], method="counterfactual", record=True)
    assert shift() == before
