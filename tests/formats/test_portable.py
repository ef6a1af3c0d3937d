"""A version whose pickle no longer opens gives the answers that it gave."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from tests.support.data import credit, impute_and_one_hot
from tests.support.lab import as_json
from whyserve import Unavailable
from whyserve.service import work
from whyserve.service.verify import verify

TABLE, LABELS = (part[:600] for part in credit())
TABLE = TABLE[["Home", "Job", "Income", "Amount", "Seniority"]]


@pytest.fixture
def break_pickles(monkeypatch):
    def gone(path):
        raise ModuleNotFoundError("No module named 'sklearn.gone'")

    def broken():
        work._models().clear()
        monkeypatch.setattr("whyserve.formats.tabular.format.load_object", gone)

    yield broken
    work._models().clear()


@pytest.mark.parametrize(
    "ending",
    [
        [GradientBoostingClassifier(n_estimators=8)],
        [RandomForestClassifier(3, max_depth=5)],
        [StandardScaler(), LogisticRegression()],
        [XGBClassifier(n_estimators=5, missing=0, n_jobs=1)],
        [
            CalibratedClassifierCV(
                LGBMClassifier(n_estimators=4, verbose=-1), method="isotonic", cv=2
            )
        ],
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_saved_results_hold_without_the_pickle(lab, break_pickles, ending):
    model = make_pipeline(impute_and_one_hot(), *ending).fit(TABLE, LABELS == "bad")
    # The data lacks a category that the model knows.
    data = TABLE[TABLE["Home"] != "parents"]
    model_id = lab.register(model, data, background=8, decision={"threshold": 0.3})
    rows = as_json(
        TABLE[:4].assign(Home=["parents", "boat", None, "rent"], Income=[np.nan, 0, 9e9, 80])
    )
    saved = [
        lab.explain(model_id, rows, units=units, reasons={}) for units in (None, "probability")
    ]
    break_pickles()
    for result in saved:
        assert verify(result, lab.local.explain).differences == []
    assert "doesn't load" in lab.explain(model_id, rows[3:])["warnings"][0]


def test_a_copy_that_predicts_otherwise_never_answers(lab, break_pickles, monkeypatch):
    model = make_pipeline(impute_and_one_hot(), LogisticRegression(max_iter=2_000))
    model_id = lab.register(model.fit(TABLE, LABELS), TABLE)
    break_pickles()
    monkeypatch.setattr(
        "whyserve.structure.additive.Structure.margins", lambda self, rows: rows[:, :1]
    )
    with pytest.raises(Unavailable, match="can't be loaded"):
        lab.explain(model_id, TABLE[:1])
