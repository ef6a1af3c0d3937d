"""Small models of real applicants, whose every answer can be tried by brute force."""

from functools import cache

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from tests.support.data import credit, impute_and_one_hot

TABLE = credit()[0][["Seniority", "Home", "Time", "Expenses", "Records", "Income"]][:1200]
BAD = (credit()[1][:1200] == "bad").astype(int)
BOOSTED = {"n_estimators": 15, "max_depth": 4, "random_state": 0}
ENDINGS = {
    "boosted": [StandardScaler(), GradientBoostingClassifier(**BOOSTED)],
    "xgboost": [XGBClassifier(**BOOSTED, n_jobs=1)],
    "forest": [RandomForestClassifier(4, max_depth=12, random_state=0)],
    "calibrated": [CalibratedClassifierCV(GradientBoostingClassifier(**BOOSTED), cv=2)],
    "linear": [StandardScaler(), LogisticRegression()],
    "network": [
        StandardScaler(),
        MLPClassifier((12,), solver="lbfgs", max_iter=40, random_state=0),
    ],
}


@cache
def fitted(name):
    """The model, and its data."""
    if name == "categories":
        table = TABLE.astype({"Home": "category", "Records": "category"})
        return LGBMClassifier(**BOOSTED, verbose=-1, min_data_per_group=5).fit(table, BAD), table
    return make_pipeline(impute_and_one_hot(), *ENDINGS[name]).fit(TABLE, BAD), TABLE


def risk(name):
    model, table = fitted(name)
    return lambda rows: np.asarray(
        model.predict_proba(rows.astype(table.dtypes.drop("Income")))[:, 1], float
    )
