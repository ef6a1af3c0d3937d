"""A small model of each form that a registry stores, with the requests whose results are kept."""

import inspect
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from mlflow.sklearn import save_model
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn
from xgboost import XGBClassifier, XGBRegressor

from tests.formats.remote.model_server import PATHS
from tests.stored.remote import HOST
from whyserve.core.errors import Unsupported
from whyserve.nn import SENet

ROWS = 40
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(rng.normal(size=(ROWS, 3)).round(2), columns=["a", "b", "c"])
WIDE = rng.normal(size=(ROWS, 12)).round(1)
VALUES = (NUMBERS.a * NUMBERS.b + NUMBERS.c).to_numpy()
FLAGS = np.where(VALUES > 0, "bad", "good")
THIRDS = np.argsort(np.argsort(VALUES)) * 3 // ROWS
EVERY_KIND = pd.DataFrame(
    {
        "income": NUMBERS.c.mask(np.arange(ROWS) % 7 == 0),
        "ratio": NUMBERS.a.astype("float32"),
        "children": pd.array(rng.integers(4, size=ROWS), "Int64"),
        "branch": rng.choice([10, 20, 30], ROWS),
        "insured": NUMBERS.b > 0,
        "home": rng.choice(["rent", "owner", "Wohnung über dem Café"], ROWS),
        "grade": pd.Categorical(rng.choice(["B", "A"], ROWS), ["B", "A"], ordered=True),
        "applied": pd.date_range("2024-03-01", periods=ROWS, tz="Europe/Paris"),
    }
)
BOAT = EVERY_KIND[:4].assign(home="boat")  # stored rows with a text outside the categories


def register_all(registry, scratch, prefix=""):
    """Yields each model's id with a list of requests."""
    for family in (_scikit_learn, _boosters, _networks, _others):
        for model_id, model, data, spec, requests in family(scratch):
            registry.register(prefix + model_id, model, data, **{"background": 8} | spec)
            yield prefix + model_id, requests


def _methods(*names):
    return [{"method": name} for name in names]


def _scikit_learn(scratch):
    columns = make_column_transformer(
        (SimpleImputer(), ["income", "ratio", "children"]),
        (OneHotEncoder(handle_unknown="ignore"), ["branch", "insured", "home", "grade"]),
    )
    forest = RandomForestClassifier(3, max_depth=3, random_state=0)
    spec = {
        "labels": FLAGS,
        "backgrounds": {"afloat": BOAT},
        "groups": {"family": ["children", "insured"]},
        "categorical": ["branch"],
        "reasons": {"income": {"code": "R1", "text": "Income is {value}", "if_missing": "None"}},
    }
    requests = [
        {"reasons": {"count": 2}, "top_k": 3, "outputs": ["bad"]},
        {"background": "afloat", "summarize": True},
        {"method": "exact_shap", "groups": {}},
        {"method": "lime", "seed": 3},
        *({"method": name, "instances": None} for name in ("permutation", "single_feature_auc")),
        {"method": "tree_importance", "instances": None},
    ]
    pipeline = make_pipeline(columns, forest).fit(EVERY_KIND, FLAGS)
    yield "every-column", pipeline, EVERY_KIND, spec, requests
    linear = LogisticRegression().fit(NUMBERS, THIRDS)
    requests = [{}, {"method": "exact_shap", "units": "probability"}]
    yield "linear", linear, NUMBERS, {"outputs": ["low", "mid", "high"]}, requests
    boosted = HistGradientBoostingRegressor(max_iter=3, min_samples_leaf=4).fit(NUMBERS, VALUES)
    requests = [{}, {"method": "feature_selection", "instances": None}]
    yield "histogram", boosted, NUMBERS, {"labels": VALUES}, requests
    perceptron = MLPClassifier([4], max_iter=20, random_state=0).fit(NUMBERS, FLAGS)
    yield "perceptron", perceptron, NUMBERS, {}, _methods("deep_shap", "integrated_gradients")
    neighbours = KNeighborsRegressor(3, weights="distance").fit(WIDE + 0.05, VALUES)
    yield "neighbours", neighbours, WIDE, {}, _methods("kernel_shap")


def _boosters(scratch):
    labelled = EVERY_KIND[["income", "ratio", "grade"]]
    trees = XGBClassifier(n_estimators=2, max_depth=2, enable_categorical=True)
    yield "xgboost-classes", trees.fit(labelled, THIRDS), labelled, {}, [{}]
    linear = XGBRegressor(n_estimators=3, booster="gblinear").fit(NUMBERS, VALUES)
    yield "xgboost-linear", linear.get_booster(), NUMBERS, {"missing": -1}, [{}]
    light = LGBMClassifier(n_estimators=3, min_child_samples=3, verbose=-1).fit(labelled, FLAGS)
    yield "lightgbm-categories", light, labelled, {}, [{}]
    texts = EVERY_KIND[["ratio", "home"]]
    cat = CatBoostClassifier(3, depth=2, cat_features=["home"], allow_writing_files=False)
    yield "catboost-texts", cat.fit(texts, FLAGS, verbose=0), texts, {}, [{}]


def _networks(scratch):
    torch.manual_seed(0)
    images = rng.normal(size=(12, 1, 3, 3)).round(1).astype("float32")
    convolution = nn.Sequential(nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3))
    requests = [
        *_methods("deep_shap", "exact_shap"),
        {"method": "deeplift", "options": {"reference": "blur", "rule": "reveal_cancel"}},
    ]
    yield "torch-tensor", convolution, images, {"task": "classification"}, requests
    ids = pd.DataFrame(rng.integers(5, size=(ROWS, 3)), columns=["user", "item", "slot"])
    gated = nn.Sequential(nn.Embedding(5, 2), SENet(3), nn.Flatten(), nn.Linear(6, 1)).eval()
    spec = {"inputs": {"ids": list(ids)}}
    yield "torch-gates", gated, ids, spec, _methods("deep_shap", "senet_gates")
    dense = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).eval()
    with patch("torch._sources.get_source_lines_and_file", _source_without_its_path):
        scripted = torch.jit.script(dense)
    yield "torch-script", scripted, NUMBERS, {}, [{}]
    batches = ({0: torch.export.Dim.DYNAMIC},)
    exported = torch.export.export(dense, (torch.zeros(5, 3),), dynamic_shapes=batches)
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)  # paths of the machine that made the archive
    # A real module without a graph has code of its own, whose pickle suits one Python only.
    with patch("whyserve.formats.torch.exporting.to_program", side_effect=Unsupported("no graph")):
        yield "torch-pickle", gated, ids, spec, [{}]
        yield "torch-export", exported, NUMBERS, {}, [{}]


def _source_without_its_path(code, _message=None):
    return *inspect.getsourcelines(code), "model.py"


def _others(scratch):
    singles = NUMBERS.to_numpy("float32")
    converted = to_onnx(LogisticRegression().fit(singles, FLAGS), singles[:1])
    yield "onnx-classes", converted, singles, {}, [{}]
    folder = scratch / "mlflow"
    save_model(Ridge().fit(NUMBERS, VALUES), folder, pip_requirements=[])
    yield "mlflow", folder, NUMBERS, {"trust": True}, [{}]
    for protocol, path in PATHS.items():
        remote = {"url": f"http://{HOST}{path}", "protocol": protocol, "revision": "7"}
        yield f"remote-{protocol}", None, NUMBERS, {"remote": remote}, [{}]
