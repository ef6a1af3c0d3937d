"""Each kind of model and request gets the route that it should, from its stored profile."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 9)), columns=list("abcdefghi"))
TARGET = (TABLE.a * TABLE.b > 0).astype(int)
VOTE = VotingRegressor([("tree", DecisionTreeRegressor()), ("line", Ridge())])
CALIBRATED = CalibratedClassifierCV(DecisionTreeClassifier(max_depth=3), cv=2)


@pytest.mark.parametrize(
    ("model", "fields", "kind"),
    [
        (LogisticRegression(), {}, "exact"),
        (LogisticRegression(), {"units": "probability"}, "linked"),
        (VOTE, {}, "exact"),
        (CALIBRATED, {}, "linked"),
        (CALIBRATED, {"units": "uncalibrated"}, "exact"),
        (make_pipeline(PCA(2), Ridge()), {}, "black_box"),
        (make_pipeline(PCA(2), Ridge()), {"groups": {"first": ["a", "b"]}}, "mixed"),
        (KNeighborsRegressor(), {}, "black_box"),
    ],
)
def test_the_route_follows_from_the_link_and_the_players(lab, model, fields, kind):
    context = lab.context(lab.register(model.fit(TABLE, TARGET), TABLE), **fields)
    assert context.route.kind == kind
    assert (context.linked_structure() is None) == (kind == "black_box")
