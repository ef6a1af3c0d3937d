from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost

from whyserve.formats.xgboost.dense import dense_predictor


def test_no_call_sees_the_rows_of_another():
    random = np.random.default_rng(0)
    table = random.normal(size=(300, 4)).astype(np.float32)
    table[random.random(table.shape) < 0.1] = np.nan
    model = xgboost.XGBClassifier(n_estimators=20, n_jobs=1).fit(table, np.arange(300) % 3)
    expected, predict = model.predict_proba(table), dense_predictor(model.get_booster(), 0)
    with pytest.raises(xgboost.core.XGBoostError):
        predict(np.zeros((2, 5), np.float32), False)
    picks = [random.integers(300, size=count) for count in [1, 200, 2, 70] * 50]
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda pick: predict(table[pick], False), picks)
    np.testing.assert_array_equal(np.concatenate(list(found)), expected[np.concatenate(picks)])
