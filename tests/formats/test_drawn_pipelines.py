"""Any frame and Pipeline is refused, or served with its own predictions and their true values."""

import json
import os
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

from tests.support.truth import brute_force_shapley
from whyserve import InvalidInput
from whyserve.core.python_values import as_instances

SEEDS = int(os.environ.get("DRAWN_PIPELINES", "24"))
ROWS = 80
NAMES = [
    ["a", "b", "c", "d"],
    ["x1", "x0", "value", "Größe (m)"],
    [3, 1, 0, 2],
    [" a", "A", "a", "1"],
]


def draw(rng, choices):
    return choices[rng.integers(len(choices))]


def with_holes(rng, cells, marker):
    cells = np.array(cells, dtype=object)
    cells[rng.random(ROWS) < 0.15] = marker
    return cells


def number_column(rng):
    """The column, and a step that makes floats of it."""
    values, whole = rng.normal(5, 2, ROWS), rng.integers(0, 4, ROWS)
    hours = pd.to_timedelta(whole * 7, unit="h")
    days = pd.Timestamp("2024-03-30") + hours
    floats = FunctionTransformer(lambda t: t.astype("Float64").astype(float))
    dates = FunctionTransformer(lambda t: t.apply(lambda column: column.dt.hour))
    seconds = FunctionTransformer(lambda t: t.apply(lambda column: column.dt.total_seconds()))
    return draw(
        rng,
        [
            (values, "passthrough"),
            (values.astype(np.float32), StandardScaler()),
            (with_holes(rng, values, np.nan).astype(float), "passthrough"),
            (np.where(whole == 0, -999, whole), SimpleImputer(missing_values=-999)),
            (pd.array(with_holes(rng, whole, None), dtype="Int64"), floats),
            (pd.array(with_holes(rng, values, None), dtype="double[pyarrow]"), floats),
            (pd.array(with_holes(rng, whole > 1, None), dtype="boolean"), floats),
            (whole.astype(np.uint8), FunctionTransformer(lambda t: t * 100)),  # it wraps around
            (whole > 1, "passthrough"),
            ([Decimal(f"{v:.2f}") for v in values], FunctionTransformer(lambda t: t.astype(float))),
            (hours, seconds),
            (days, dates),
            (days.tz_localize("UTC").tz_convert("Europe/Berlin"), dates),
        ],
    )


def category_column(rng):
    labels = draw(rng, [["rent", "own", "other"], ["007", "7", "7.0"], ["", "None", "nan"]])
    texts, codes = rng.choice(labels, ROWS), rng.integers(-1, 3, ROWS)
    column = draw(
        rng,
        [
            pd.Series(with_holes(rng, texts, draw(rng, [None, np.nan])), dtype=object),
            pd.Series(with_holes(rng, with_holes(rng, texts, None), np.nan), dtype=object),
            pd.Series(with_holes(rng, texts, None), dtype="str"),
            pd.Categorical.from_codes(codes, labels, ordered=bool(rng.integers(2))),
            pd.Categorical.from_codes(codes, [30, 10, 20]),
        ],
    )
    encoder = draw(
        rng,
        [
            OneHotEncoder(handle_unknown="ignore"),
            OneHotEncoder(drop="first", min_frequency=20, sparse_output=False),
            OrdinalEncoder(),
            FunctionTransformer(lambda t: t.astype(object).map(lambda cell: len(str(cell)))),
        ],
    )
    return column, encoder


def drawn(rng):
    names = draw(rng, NAMES)
    columns = [draw(rng, [number_column, number_column, category_column])(rng) for _ in names]
    table = pd.DataFrame({name: pd.Series(c) for name, (c, _) in zip(names, columns, strict=True)})
    steps = [
        make_column_transformer(
            *((columns[at][1], [int(at)]) for at in rng.permutation(len(names))),
            sparse_threshold=draw(rng, [0, 1]),
        ),
        SimpleImputer(add_indicator=bool(rng.integers(2))),
        draw(
            rng,
            ["passthrough", MaxAbsScaler(), PolynomialFeatures(), PCA(2, svd_solver="arpack")],
        ),
    ]
    tree = DecisionTreeRegressor(max_depth=5, random_state=0)
    head = draw(
        rng,
        [
            Ridge(),
            tree,
            XGBRegressor(n_estimators=4, n_jobs=1),
            LGBMRegressor(n_estimators=4, min_child_samples=2, verbose=-1, n_jobs=1),
            HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=2),
            VotingRegressor([("tree", tree), ("line", Ridge())]),
            TransformedTargetRegressor(tree, func=np.log, inverse_func=np.exp),
            KNeighborsRegressor(ROWS, weights=lambda distances: 1 / (1 + distances**2)),
        ],
    )
    return table, make_pipeline(*steps, head)


def fitted(rng):
    while True:
        table, model = drawn(rng)
        try:
            with warnings.catch_warnings(action="ignore"):
                return table, model.fit(table, rng.uniform(1, 9, ROWS))
        except (TypeError, ValueError):  # scikit-learn itself refuses this pairing
            continue


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "seed", [pytest.param(at, marks=[pytest.mark.slow] * (at > 2)) for at in range(SEEDS)]
)
def test_a_drawn_pipeline_is_refused_or_right(lab, seed):
    rng = np.random.default_rng(seed)
    table, model = fitted(rng)
    named = hasattr(model, "feature_names_in_")
    handed = table[list(rng.permutation(list(table)))] if named else table
    try:
        model_id = lab.register(model, handed)
    except InvalidInput as refusal:
        two_markers = [{type(None), float} <= set(map(type, c)) for _, c in table.items()]
        assert refusal.code == "unfaithful_model"
        assert any(two_markers)
        return
    sent = json.loads(json.dumps(as_instances(table)))
    result = lab.explain(model_id, sent, background=sent[-5:])["explanations"]
    own = model.predict(table)
    close = {"rtol": 0, "atol": 1e-5 * np.abs(own).max()}
    np.testing.assert_allclose([entry["prediction"] for entry in result], own, **close)
    names = list(table) if named else [f"x{at}" for at in range(table.shape[1])]
    for at in range(4):
        values = {each["feature"]: each["attribution"] for each in result[at]["attributions"]}
        truth = brute_force_shapley(model.predict, table.iloc[[at]], table[-5:])
        np.testing.assert_allclose([values[name] for name in names], truth, **close)
        assert result[at]["exact"]
