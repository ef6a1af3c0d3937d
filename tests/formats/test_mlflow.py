"""A model that MLflow saved is explained as the live one, by the same exact methods."""

import importlib
import sys

import catboost
import lightgbm
import mlflow
import numpy as np
import pytest
import torch
import xgboost
import yaml
from skl2onnx import to_onnx
from sklearn.linear_model import LinearRegression

from tests.formats.remote.applicants import (
    applicants,
    assert_same_explanations,
    awkward_rows,
    scorecard,
)
from tests.support.data import as_numbers
from tests.support.lab import attributions
from whyserve import Forbidden, InvalidInput

pytestmark = pytest.mark.filterwarnings("ignore:.*Inferred schema contains integer")


def save(flavour, model, folder, **options):
    getattr(mlflow, flavour).save_model(model, str(folder), pip_requirements=[], **options)
    return folder


def untrusted_types(model):
    import skops.io

    return skops.io.get_untrusted_types(data=skops.io.dumps(model))


def linear(numbers, weights):
    return LinearRegression().fit(numbers, numbers @ weights)


def assert_like_the_live_model(lab, folder, model, table, method, **spec):
    result = lab.explain(lab.register(folder, table, **spec), table[:3])
    assert result["method"] == method
    assert_same_explanations(result, lab.explain(lab.register(model, table), table[:3]), atol=1e-6)


def test_a_registry_alias_imports_its_version_and_says_which(lab, numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    logged = [
        mlflow.sklearn.log_model(
            linear(numbers, weights),
            name="model",
            input_example=numbers,
            registered_model_name="credit",
            pip_requirements=[],
        )
        for weights in ([1, 2, 3], [4, 5, 6])
    ]
    mlflow.end_run()
    mlflow.MlflowClient().set_registered_model_alias("credit", "champion", 1)
    for uri, weights, version in [
        ("models:/credit@champion", [1, 2, 3], 1),
        ("models:/credit/2", [4, 5, 6], 2),
        ("models:/credit/latest", [4, 5, 6], 2),
        (logged[0].model_uri, [1, 2, 3], None),
    ]:
        model_id = lab.register(uri, None)
        result = lab.explain(model_id, numbers[:1])
        assert result["method"] == "linear_shap"
        np.testing.assert_allclose(attributions(result), (numbers[:1] - numbers.mean(0)) * weights)
        origin = lab.describe(model_id)["origin"]["mlflow"]
        assert (origin["uri"], origin.get("version")) == (uri, version)
    with pytest.raises(InvalidInput, match="challenger"):
        lab.register("models:/credit@challenger", numbers)


def test_the_input_example_stands_in_for_data(lab, tmp_path):
    table = applicants()[0].tail(30)
    options = {"input_example": table, "skops_trusted_types": untrusted_types(scorecard())}
    from_folder = lab.register(save("sklearn", scorecard(), tmp_path / "m", **options), None)
    assert_same_explanations(
        lab.explain(from_folder, awkward_rows()),
        lab.explain(lab.register(scorecard(), table), awkward_rows()),
    )


def test_the_signature_names_and_orders_the_columns(lab, tmp_path):
    table = applicants()[0][["Seniority", "Amount"]].astype(float)
    signature = mlflow.models.infer_signature(table)
    folder = save("sklearn", linear(table.to_numpy(), [1, 0]), tmp_path / "m", signature=signature)
    model_id = lab.register(folder, applicants()[0].iloc[:, ::-1], background=[[0, 0]])
    found = attributions(lab.explain(model_id, [{"Amount": 7, "Seniority": 5}]))
    assert found.iloc[0].to_dict() == pytest.approx({"Seniority": 5, "Amount": 0})


@pytest.mark.filterwarnings("ignore:.*UBJSON format as default")
@pytest.mark.parametrize("model_format", ["ubj", "xgb"])  # the default from 3.6 on, and before
def test_an_xgboost_classifier_keeps_its_early_stop(lab, tmp_path, model_format):
    table, good = as_numbers(applicants()[0]), applicants()[1] == "good"
    model = xgboost.XGBClassifier(early_stopping_rounds=5, n_jobs=1)
    model.fit(table[:200], good[:200], eval_set=[(table[200:], good[200:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    folder = save("xgboost", model, tmp_path / "m", model_format=model_format)
    assert_like_the_live_model(lab, folder, model, table, "tree_shap")


@pytest.mark.parametrize("as_booster", [False, True])
def test_lightgbm_needs_no_trust(lab, tmp_path, as_booster):
    table, labels = as_numbers(applicants()[0]), applicants()[1]
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(table, labels)
    options = {"skops_trusted_types": untrusted_types(model)}
    model = model.booster_ if as_booster else model
    folder = save("lightgbm", model, tmp_path / "m", **options)
    assert_like_the_live_model(lab, folder, model, table, "tree_shap")


def test_catboost_keeps_tree_shap(lab, tmp_path):
    table, labels = as_numbers(applicants()[0]), applicants()[1]
    model = catboost.CatBoostClassifier(5, verbose=0, thread_count=1, allow_writing_files=False)
    folder = save("catboost", model.fit(table, labels), tmp_path / "m")
    assert_like_the_live_model(lab, folder, model, table, "tree_shap")


def test_onnx_is_opened(lab, numbers, tmp_path):
    model = to_onnx(linear(numbers, [1, 2, 3]), numbers[:1])
    folder = save("onnx", model, tmp_path / "m")
    assert_like_the_live_model(lab, folder, model, numbers, "exact_shap")


@pytest.mark.parametrize("serialization", ["pt2", "pickle"])
def test_a_network_needs_trust_and_keeps_deep_shap(lab, tmp_path, serialization):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(30, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    table = torch.randn(20, 30).numpy()
    options = {"input_example": table, "serialization_format": serialization}
    folder = save("pytorch", network, tmp_path / "m", **options)
    with pytest.raises(Forbidden, match="--trust"):
        lab.register(folder, table)
    models = lab.register(folder, table, trust=True), lab.register(network, table)
    results = (lab.explain(each, table[:3], method="deep_shap") for each in models)
    assert_same_explanations(*results, atol=1e-6)


def test_a_pickle_finds_the_code_that_was_logged_with_it(lab, numbers, tmp_path, monkeypatch):
    (tmp_path / "doubling.py").write_text(
        "from sklearn.linear_model import LinearRegression\n"
        "class Doubled(LinearRegression):\n"
        "    def predict(self, X):\n"
        "        return 2 * super().predict(X)\n"
    )
    with monkeypatch.context() as training:
        training.syspath_prepend(tmp_path)
        model = importlib.import_module("doubling").Doubled().fit(numbers, numbers[:, 0])
        options = {"serialization_format": "pickle", "code_paths": [str(tmp_path / "doubling.py")]}
        folder = save("sklearn", model, tmp_path / "m", **options)
    del sys.modules["doubling"]
    with pytest.raises(Forbidden):
        lab.register(folder, numbers)
    assert "doubling" not in sys.modules
    model_id = lab.register(folder, numbers, trust=True)
    del sys.modules["doubling"]
    (explanation,) = lab.explain(model_id, [[4, 0, 0]])["explanations"]
    assert explanation["prediction"] == pytest.approx(8)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (None, "no MLmodel file"),
        ("just text", "can't be read"),
        ({"flavors": {"python_function": {}}}, "mlflow models serve"),
        ({"flavors": {"sklearn": {"pickled_model": "../other.skops"}}}, "outside its folder"),
        ({"flavors": {"sklearn": {"pickled_model": "gone.skops"}}}, "no model file"),
    ],
)
def test_a_folder_that_cannot_be_opened_says_why(lab, numbers, tmp_path, description, message):
    if description:
        (tmp_path / "MLmodel").write_text(yaml.safe_dump(description))
    with pytest.raises(InvalidInput, match=message):
        lab.register(tmp_path, numbers)
