"""An ONNX file is explained as the model that it was converted from."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from tests.formats.remote.applicants import applicants, assert_same_explanations, awkward_rows
from tests.support.lab import attributions
from whyserve import InvalidInput

FLOAT32 = 2e-5
NAMES = {"Seniority": "years in job", "Income": "2nd.income"}


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g {text}')


def weighted_sum(rows="N"):
    signature = f"(float[{rows}, 3] x) => (float[{rows}] y)"
    return graph(signature + " <float[3] w = {1, 2, 3}> { y = MatMul(x, w) }")


@pytest.fixture(scope="module")
def converted_pipeline():
    table, labels = applicants()
    table = table.rename(columns=NAMES)
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["2nd.income", "Amount"]),
        (StandardScaler(), ["years in job"]),
        (OneHotEncoder(handle_unknown="ignore"), ["Home", "Job"]),
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(table, labels)
    kinds = [Int64TensorType, StringTensorType, StringTensorType, FloatTensorType, FloatTensorType]
    types = [(name, kind([None, 1])) for name, kind in zip(table, kinds, strict=True)]
    return pipeline, to_onnx(pipeline, initial_types=types), table


def test_a_pipeline_file_takes_its_raw_columns_by_name(lab, converted_pipeline, tmp_path):
    pipeline, converted, table = converted_pipeline
    onnx.save(converted, tmp_path / "credit.onnx")
    from_file = lab.register(tmp_path / "credit.onnx", table[table.columns[::-1]], background=10)
    rows = awkward_rows().rename(columns=NAMES)
    result = lab.explain(from_file, rows, units="log_odds")
    expected = lab.explain(lab.register(pipeline, table, background=10), rows, units="log_odds")
    assert {e["output"] for e in result["explanations"]} == {"good"}
    np.testing.assert_allclose(
        attributions(result)[table.columns], attributions(expected), atol=FLOAT32
    )


def test_zipmap_is_dropped_from_the_stored_copy_only(lab, converted_pipeline):
    _, converted, table = converted_pipeline
    version = lab.registry.register("credit", converted, table)
    stored = onnx.load(next(version.folder.rglob("*.onnx")))
    has_zipmap = [any(n.op_type == "ZipMap" for n in m.graph.node) for m in (converted, stored)]
    assert has_zipmap == [True, False]


@pytest.mark.parametrize("value", [None, 2.5])
def test_an_integer_input_refuses_what_it_cannot_hold(lab, converted_pipeline, value):
    _, converted, table = converted_pipeline
    row = table.iloc[0].to_dict() | {"years in job": value}
    with pytest.raises(InvalidInput, match="'years in job' as int64"):
        lab.explain(lab.register(converted, table), [row])


def test_an_absent_input_is_named(lab, converted_pipeline):
    _, converted, table = converted_pipeline
    with pytest.raises(InvalidInput, match="'Job'"):
        lab.register(converted, table.drop(columns="Job"))


@pytest.mark.parametrize(
    ("model", "classes", "options", "units"),
    [
        (RandomForestClassifier(5, max_depth=3, random_state=0), "cab", {}, "probability"),
        (RandomForestClassifier(5, max_depth=3, random_state=0), "caa", {}, "probability"),
        (LogisticRegression(), [7, 3, 5], {"zipmap": False}, "probability"),
        (KNeighborsClassifier(1), "cab", {"zipmap": False}, "probability"),
        (LinearSVC(), "cab", {}, "margin"),
        (LinearSVC(), "caa", {}, "margin"),
        (LinearRegression(), [0.5, 2, 9], {}, "value"),
        (DecisionTreeRegressor(random_state=0), [0.0, 1, 2], {}, "value"),
    ],
)
def test_outputs_keep_their_classes_and_units(lab, model, classes, options, units):
    table, species = load_iris(return_X_y=True)
    table = (table + np.random.default_rng(0).normal(0, 0.05, table.shape)).astype(np.float32)
    model.fit(table, np.array(list(classes))[species])
    converted = to_onnx(model, table[:1], options=options or None)
    result, expected = (
        lab.explain(lab.register(m, table, background=10), table[::50], units=units)
        for m in (converted, model)
    )
    assert_same_explanations(result, expected, atol=FLOAT32)


def test_a_mirrored_margin_is_not_taken_for_two_logits(lab, numbers):
    model = LogisticRegression().fit(numbers, numbers.sum(axis=1) > 0)
    converted = to_onnx(model, numbers[:1], options={"raw_scores": True, "zipmap": False})
    model_id = lab.register(converted, numbers, output_units="log_odds")
    (explanation,) = lab.explain(model_id, numbers[:1])["explanations"]
    assert explanation["prediction"] == pytest.approx(model.decision_function(numbers[:1])[0])


@pytest.mark.parametrize("rows", ["N", 1, 7])
def test_a_fixed_batch_size_changes_nothing(lab, numbers, rows):
    found = attributions(lab.explain(lab.register(weighted_sum(rows), numbers), numbers[:2]))
    np.testing.assert_allclose(found, (numbers[:2] - numbers.mean(0)) * [1, 2, 3], atol=FLOAT32)


def test_inputs_of_several_columns_come_from_the_spec(lab):
    model = graph(
        """(float[N, 2] dense, int64[N] id) => (float[N] y, float[N, 2] echo)
        <float[2] w = {1, 2}, float[3] table = {0, 10, 50}>
        { sum = MatMul(dense, w) looked = Gather(table, id) y = Add(sum, looked)
          echo = Identity(dense) }"""
    )
    table = pd.DataFrame({"item": [0, 0], "b": [0.0, 0.0], "a": [0.0, 0.0]})
    inputs = {"dense": ["a", "b"], "id": ["item"]}
    with pytest.raises(InvalidInput, match="'y', 'echo'"):
        lab.register(model, table, inputs=inputs)
    model_id = lab.register(model, table, inputs=inputs, outputs=["y"])
    np.testing.assert_allclose(attributions(lab.explain(model_id, [[2, 1, 1]])), [[50, 2, 1]])
    with pytest.raises(InvalidInput, match="refused"):
        lab.explain(model_id, [[3, 1, 1]])


def test_a_tensor_input_with_logits_is_a_classifier(lab):
    model = graph('(float[N, 3, 2] x) => (float[N, 3] y) { y = Einsum<equation = "nij->ni">(x) }')
    images = np.random.default_rng(0).normal(size=(10, 3, 2))
    model_id = lab.register(model, images, task="classification")
    (explanation,) = lab.explain(model_id, images[:1], units="probability")["explanations"]
    odds = np.exp(images[0].sum(axis=1))
    assert explanation["output"] == str(odds.argmax())
    assert explanation["prediction"] == pytest.approx(odds.max() / odds.sum(), abs=FLOAT32)


@pytest.mark.parametrize("place", ["initializer", "attribute"])
def test_external_data_is_read_only_with_trust(lab, numbers, tmp_path, monkeypatch, place):
    model = weighted_sum()
    weights = onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w")
    del model.graph.initializer[:]
    if place == "initializer":
        model.graph.initializer.append(weights)
    else:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weights))
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "m.onnx", save_as_external_data=True, size_threshold=0, convert_attribute=True)
    with pytest.raises(InvalidInput, match="keeps data in other files"):
        lab.register("m.onnx", numbers)
    model_id = lab.register("m.onnx", numbers, trust=True)
    monkeypatch.undo()
    assert lab.explain(model_id, [[1, 1, 1]])["explanations"][0]["prediction"] == 6


@pytest.mark.parametrize("content", [b"", b"not a model", weighted_sum().SerializeToString()[:-9]])
def test_a_damaged_file_is_bad_input(lab, numbers, tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InvalidInput) as caught:
        lab.register(tmp_path / "m.onnx", numbers)
    assert caught.value.code == "unreadable_model"


def test_data_of_another_width_is_refused(lab, numbers):
    with pytest.raises(InvalidInput, match="takes 3 values a row, but gets 2"):
        lab.register(weighted_sum(), numbers[:, :2])


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    """With telemetry on, it stores a device id and a queue of events in the user's folder."""
    onnx.save(graph("(float[N, 1] x) => (float[N, 1] y) { y = Neg(x) }"), tmp_path / "model.onnx")
    script = "import numpy, whyserve; whyserve.Explainer('model.onnx', numpy.eye(3, 1))"
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)
    assert not list(tmp_path.rglob(".onnxruntime"))
