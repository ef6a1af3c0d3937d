"""The forms of model that format 2 added, with the requests whose results are kept."""

import importlib
import sys

import numpy as np
import scipy.sparse
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from skorch import NeuralNetRegressor
from torch import nn
from xgboost import XGBClassifier

from tests.golden import models as golden
from tests.modalities.models import image_pipeline, photos
from tests.stored.models import FLAGS, NUMBERS, VALUES
from tests.support.data import credit, impute_and_one_hot

DECISION = {"output": "bad", "threshold": 0.3, "above": "decline", "below": "approve"}
_TABLE, _STATUS = (part[:120] for part in credit())
APPLICANTS = _TABLE[["Seniority", "Income", "Amount", "Home", "Records"]].assign(
    email=[f"trained-{at}@example.com" for at in range(120)],
    application=[f"T-{at}" for at in range(120)],
)
_OWN_CODE = """
import numpy as np

def add_product(rows):
    return rows.assign(product=rows["a"] * rows["b"])

def score(rows):
    return np.tanh(rows["a"]) * rows["b"] + rows["c"]

def redness(images):
    return np.array([np.asarray(image)[:6, :, 0].mean() / 255 for image in images])
"""


def register_all(registry, scratch):
    """Yields each model's id with a list of requests."""
    for family in (_lenders, _links, _libraries, _own_code, _texts_and_images):
        for model_id, given, requests in family(scratch):
            registry.register(model_id, **{"background": 6} | given)
            yield model_id, requests


def _method(name, **options):
    return {"method": name, "options": options}


def _lenders(scratch):
    columns = make_column_transformer(  # it drops `email`
        (SimpleImputer(), ["Seniority", "Income", "Amount"]),
        (OneHotEncoder(handle_unknown="ignore"), ["Home", "Records"]),
    )
    spec = {
        "data": APPLICANTS,
        "labels": _STATUS,
        "id_column": "application",
        "decision": DECISION,
        "backgrounds": {"approved": APPLICANTS[_STATUS == "good"][:5]},
        "reasons": {
            "Income": {"code": "01", "text": "Income of {value:,.0f} is too low"},
            "Seniority": {"code": "01", "text": "Too few years in the job"},
            "Home": {"code": "02", "text": "Housing: {value}", "if_missing": "No housing is given"},
        },
        "tags": {"git": "3f2a"},
    }
    requests = [
        {"reasons": {"count": 3}, "ids": ["007", 7], "background": "approved"},
        {"units": "probability", "reasons": {"exclude": ["Home"], "one_per_code": False}},
        {"summarize": True, "group_by": "Records", "instances": None},
        *map(_method, ("counterfactual", "anchors", "shap_interactions", "drift")),
        _method("partial_dependence", features=["Income", ["Amount", "Home"]], grid=3, ice=1),
        _method("ale", features=["Income", "Home"], grid=3) | {"instances": None},
        _method("lime", neighborhood="gaussian", samples=300),
    ]
    for trees in (4, 6):
        last = GradientBoostingClassifier(n_estimators=trees, learning_rate=0.5, random_state=0)
        model = make_pipeline(columns, last).fit(APPLICANTS.drop(columns="application"), _STATUS)
        yield "lender", {"model": model} | spec, requests if trees == 4 else [{}]
    slow = make_pipeline(impute_and_one_hot(), KNeighborsClassifier(9)).fit(_TABLE, _STATUS)
    requests = [_method("kernel_shap", max_evaluations=2000, tolerance=0) | {"reasons": {}}]
    yield "slow-lender", {"model": slow, "data": _TABLE, "decision": DECISION}, requests


def _links(scratch):
    both = [{}, {"units": "uncalibrated"}]
    yield "sigmoid-calibration", golden.sigmoid_calibration(), both
    yield "isotonic-calibration", golden.isotonic_calibration(), both
    yield "voting", golden.voting(), [{}]
    yield "poisson", golden.poisson(), [{}, {"units": "value"}]
    yield "isolation", golden.isolation(), [{}]
    yield "components", golden.components_then_trees(), [{}]
    tuned = FixedThresholdClassifier(LogisticRegression(), threshold=0.4).fit(NUMBERS, FLAGS)
    yield "own-threshold", {"model": tuned, "data": NUMBERS}, [{"reasons": {}}]


def _libraries(scratch):
    boosted = make_pipeline(impute_and_one_hot(), XGBClassifier(n_estimators=3, max_depth=2))
    given = {"model": boosted.fit(_TABLE, _STATUS == "bad"), "data": _TABLE}
    yield "xgboost-pipeline", given | {"decision": {"threshold": 0.3}}, [{}]
    yield "catboost-decision", golden.catboost() | {"decision": DECISION}, [{}]
    sparse = scipy.sparse.csr_matrix(NUMBERS.clip(lower=0).to_numpy())
    trees = XGBClassifier(n_estimators=2, max_depth=2).fit(sparse, FLAGS == "bad")
    yield "sparse", {"model": trees, "data": sparse}, [{}]
    fitted = smf.ols("y ~ a * b + c", NUMBERS.assign(y=VALUES + NUMBERS.a**2)).fit()
    yield "statsmodels", {"model": fitted, "data": NUMBERS}, [{}]
    singles = NUMBERS.to_numpy("float32")
    layers = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    network = NeuralNetRegressor(layers, max_epochs=1, verbose=0)
    network.fit(singles, np.float32(VALUES)[:, None])
    yield "skorch", {"model": network, "data": singles}, [{}]


def _own_code(scratch):
    (scratch / "features.py").write_text(_OWN_CODE)
    sys.path.insert(0, str(scratch))
    features = importlib.import_module("features")
    model = make_pipeline(FunctionTransformer(features.add_product), Ridge()).fit(NUMBERS, VALUES)
    yield "own-step", {"model": model, "data": NUMBERS, "derived": {"product": ["a", "b"]}}, [{}]
    yield "own-function", {"model": features.score, "data": NUMBERS}, [{}]
    given = {"model": features.redness, "data": golden.images()}
    yield "image-function", given, [_method("exact_shap", segments=4)]


def _texts_and_images(scratch):
    lime = _method("lime", samples=200)
    yield "tf-idf", golden.tf_idf(), [{}, lime]
    yield "text-in-a-table", golden.text_in_a_table(), [{}]
    gradients = [*map(_method, ("deep_shap", "deeplift", "integrated_gradients"))]
    yield (
        "transformer",
        golden.transformer(),
        [{}, _method("exact_shap", absent="mask"), *gradients],
    )
    regions = [_method("kernel_shap", segments=9, max_evaluations=100), _method("grad_cam")]
    yield "image-network", golden.image_network(), [*gradients, *regions]
    small = [photo.resize((24, 24)) for photo in photos()[:3]]
    yield "vision-transformer", {"model": image_pipeline(), "data": small}, gradients[1:2]
