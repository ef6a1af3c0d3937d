"""What Client.register sends, opened as a server opens it."""

import io
import json
import pickle
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from xgboost import XGBRegressor

from tests.support.lab import Lab
from whyserve import Forbidden, InvalidInput
from whyserve.registry import bundle

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"n": RANDOM.integers(-1, 5, 60), "home": RANDOM.choice(["own", "rent"], 60)})
TYPED = ROWS.astype({"home": "category"})
LABELS = np.where((ROWS["n"] > 1) ^ (ROWS["home"] == "own"), "good", "bad")
ENCODER = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
PIPELINE = make_pipeline(ENCODER, LogisticRegression()).fit(ROWS, LABELS)


def packed(lab, model, data):
    bundle.pack(lab.registry.register("m", model, data), path := lab.registry.path / "sent")
    return path


def receive(lab, path, model_id="received", trust=False):
    with lab.registry.staging() as staging:
        bundle.unpack(path, staging / "version", trust=trust)
        return lab.registry.publish(model_id, staging / "version", if_changed=True)


# A library's own file would drop the classes' names and the missing marker.
@pytest.mark.parametrize(
    ("model", "data", "labels"),
    [
        (PIPELINE, ROWS, LABELS),
        (LGBMClassifier(n_estimators=3, min_child_samples=2, verbose=-1), TYPED, LABELS),
        (XGBRegressor(n_estimators=3, missing=-1, enable_categorical=True), TYPED, ROWS["n"] < 0),
    ],
    ids=["pipeline", "lightgbm", "xgboost"],
)
def test_a_stock_model_needs_no_trust_and_predicts_as_itself(lab, model, data, labels):
    sent = packed(lab, model.fit(data, labels), data)
    assert not [name for name in ZipFile(sent).namelist() if name.endswith(".pkl")]
    receive(lab, sent)
    is_classifier = hasattr(model, "predict_proba")
    fields = {"outputs": ["good"], "units": "probability"} if is_classifier else {}
    explained = lab.explain("received", data[:9], method="exact_shap", **fields)["explanations"]
    own = model.predict_proba(data[:9])[:, 1] if is_classifier else model.predict(data[:9])
    np.testing.assert_allclose([e["prediction"] for e in explained], own, rtol=1e-6)
    assert receive(lab, sent, "m").version == 1  # the same as what was registered in the folder


def test_own_code_needs_trust(lab):
    model = make_pipeline(FunctionTransformer(lambda rows: rows[["n"]] ** 2), LinearRegression())
    sent = packed(lab, model.fit(ROWS, 3 * ROWS["n"] ** 2), ROWS)
    with pytest.raises(Forbidden, match="--trust-uploads"):
        receive(lab, sent)
    receive(lab, sent, trust=True)
    [explained] = lab.explain("received", [{"n": 2, "home": "own"}])["explanations"]
    assert explained["prediction"] == pytest.approx(12)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the pickle was opened",)


def array_file(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def with_fields(**fields):
    return lambda old: json.dumps(json.loads(old) | fields)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model/estimator.pkl", lambda old: pickle.dumps(Trap()), "--trust-uploads"),
        ("model/steps.code/x.py", lambda old: "", "--trust-uploads"),
        ("manifest.json", with_fields(format="torch"), "--trust-uploads"),
        ("manifest.json", with_fields(format="remote"), "remote spec"),
        ("manifest.json", with_fields(format_version=99), "newer whyserve"),
        ("manifest.json", lambda old: old[:50], "not a whole version"),
        ("expected.npy", lambda old: array_file([Trap()]), "not a whole version"),
        ("expected.npy", lambda old: array_file(np.load(io.BytesIO(old)) + 1), "scikit-learn 1"),
    ],
)
def test_an_altered_upload_is_refused(lab, sent_pipeline, tmp_path, name, change, message):
    with ZipFile(altered := tmp_path / "altered", "w") as archive:
        for member, content in (sent_pipeline | {name: change(sent_pipeline.get(name))}).items():
            archive.writestr(member, content)
    with pytest.raises((Forbidden, InvalidInput), match=message):
        receive(lab, altered)
    assert lab.registry.model_ids() == []


@pytest.fixture(scope="module")
def sent_pipeline(tmp_path_factory):
    archive = ZipFile(packed(Lab(tmp_path_factory.mktemp("sender")), PIPELINE, ROWS))
    return {name: archive.read(name) for name in archive.namelist()}
