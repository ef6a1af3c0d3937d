"""A model behind each protocol is explained as it is when it runs here."""

import threading

import numpy as np
import pandas as pd
import pytest

from tests.formats.remote.applicants import (
    applicants,
    assert_same_explanations,
    awkward_rows,
    scorecard,
)
from tests.formats.remote.model_server import Reply, read_rows, v2_output
from tests.support.lab import attributions
from tests.support.truth import brute_force_shapley
from whyserve import InvalidInput, RemoteModelError

PROTOCOLS = ["v1", "v2", "mlflow"]
WEIGHTS = np.array([1.0, 2.0, 3.0])


def sigmoid(rows):
    return 1 / (1 + np.exp(-np.asarray(rows) @ WEIGHTS))


def assert_linear(lab, model_id, table, **request):
    """The closed form for WEIGHTS, with all of the table as background."""
    values = np.asarray(table, dtype=float)
    found = attributions(lab.explain(model_id, table[:2], **request))
    np.testing.assert_allclose(found, (values[:2] - values.mean(axis=0)) * WEIGHTS, atol=1e-5)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_strings_and_gaps_give_the_true_shapley_values(lab, model_server, protocol):
    table, rows = applicants()[0], awkward_rows()
    model_server.predict = scorecard().predict_proba
    remote = model_server.remote(protocol)
    model_id = lab.register(None, table, remote=remote, background=table.tail(6))
    found = attributions(lab.explain(model_id, rows))
    for at in range(len(rows)):
        truth = brute_force_shapley(scorecard().predict_proba, rows.iloc[[at]], table.tail(6))
        np.testing.assert_allclose(found.iloc[at], truth[:, 1], atol=1e-12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_lone_row_with_a_missing_string_scores_as_it_does_locally(lab, model_server, protocol):
    model_server.predict = scorecard().predict_proba
    model_id = lab.register(None, applicants()[0], remote=model_server.remote(protocol))
    context = lab.context(model_id)
    row = context.sample[np.isnan(context.sample[:, 1])][:1]
    expected = scorecard().predict_proba(context.model.schema.to_frame(row))
    np.testing.assert_allclose(context.model.score_rows(row, "probability"), expected)


def test_every_model_agnostic_method_gives_the_local_answer(lab, model_server):
    table, labels = applicants()
    model_server.predict = scorecard().predict_proba
    spec = {"labels": labels, "outputs": ["bad", "good"], "background": 8}
    served = lab.register(None, table, remote=model_server.remote(), **spec)
    local = lab.register(scorecard(), table, **spec)
    for method, options in {"exact_shap": {}, "kernel_shap": {}, "lime": {"samples": 500}}.items():
        request = {"method": method, "options": options, "units": "log_odds"}
        ours, theirs = (lab.explain(m, awkward_rows(), **request) for m in (served, local))
        assert_same_explanations(ours, theirs)
    for method in ("permutation", "single_feature_auc", "feature_selection"):
        ours, theirs = (
            {i["feature"]: i["importance"] for i in result["importances"]}
            for result in (lab.explain(m, method=method, units="log_odds") for m in (served, local))
        )
        assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_tensor_keeps_its_shape(lab, model_server, protocol):
    images = np.random.default_rng(0).normal(size=(10, 2, 3))
    model_server.predict = lambda batch: batch[:, 1, :] @ WEIGHTS
    model_id = lab.register(None, images, remote=model_server.remote(protocol))
    (explanation,) = lab.explain(model_id, images[:1])["explanations"]
    expected = (images[0] - images.mean(axis=0)) * [[0, 0, 0], WEIGHTS]
    np.testing.assert_allclose(explanation["attributions"][0]["elements"], expected, atol=1e-12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_server_that_takes_only_arrays_gets_them(lab, model_server, numbers, protocol):
    table = pd.DataFrame(numbers, columns=["a", "b", "c"])
    model_server.predict = lambda rows: rows[:, :] @ WEIGHTS
    with pytest.warns(UserWarning, match="the model's own order"):
        assert_linear(lab, lab.register(None, table, remote=model_server.remote(protocol)), table)


def test_columns_go_by_name_when_the_server_takes_both(lab, model_server, numbers):
    table = pd.DataFrame(numbers, columns=["c", "a", "b"])
    model_server.predict = lambda rows: pd.DataFrame(rows).sort_index(axis=1) @ [2.0, 3.0, 1.0]
    assert_linear(lab, lab.register(None, table, remote=model_server.remote()), table)


def test_kserves_objects_of_lists_are_found(lab, model_server, numbers):
    def answer(body):
        frame = pd.concat(pd.DataFrame(instance) for instance in body["instances"])
        return Reply({"predictions": (frame[["a", "b", "c"]] @ WEIGHTS).tolist()})

    table, model_server.answer = pd.DataFrame(numbers[:5], columns=["a", "b", "c"]), answer
    assert_linear(lab, lab.register(None, table, remote=model_server.remote()), table)


@pytest.mark.parametrize("in_data", [np.nan, 0.5])
def test_a_server_that_refuses_null_gets_nan(lab, model_server, numbers, in_data):
    def answer(body):
        rows = np.array([[cell + 0.0 for cell in row] for row in body["instances"]])
        return Reply({"predictions": np.where(np.isnan(rows), 7, rows).sum(axis=1).tolist()})

    numbers[3, 1], model_server.answer = in_data, answer
    model_id = lab.register(None, numbers, remote=model_server.remote())
    assert lab.explain(model_id, [[1, None, 2]])["explanations"][0]["prediction"] == 10


@pytest.mark.filterwarnings("ignore:.*without column names")
def test_v2_metadata_gives_the_inputs_name_and_type(lab, model_server, numbers):
    def answer(body):
        (tensor,) = body["inputs"]
        assert (tensor["name"], tensor["datatype"]) == ("dense", "FP32")

    dense = {"name": "dense", "datatype": "FP32", "shape": [-1, 3]}
    model_server.pages["/v2/models/m"] = {"inputs": [dense]}
    table, model_server.answer = pd.DataFrame(numbers, columns=["a", "b", "c"]), answer
    assert_linear(lab, lab.register(None, table, remote=model_server.remote("v2")), table)


def test_a_fraction_in_an_integer_column_is_not_cut_short(lab, model_server):
    table = pd.DataFrame({"a": [0, 0], "b": [0, 0], "c": [0, 0]})
    model_id = lab.register(None, table, remote=model_server.remote("v2"), task="regression")
    found = attributions(lab.explain(model_id, [[0.9, 0.5, 2.5]]))
    np.testing.assert_allclose(found, [[0.9, 1.0, 7.5]])


def test_v2_is_asked_for_probabilities_when_it_gives_labels(lab, model_server, numbers):
    def answer(body):
        chance = sigmoid(read_rows(body))
        if body.get("outputs") == [{"name": "predict_proba"}]:
            return Reply({"outputs": [v2_output("predict_proba", np.c_[1 - chance, chance])]})
        return Reply({"outputs": [v2_output("predict", (chance > 0.5).astype(int))]})

    model_server.answer = answer
    model_id = lab.register(None, numbers, remote=model_server.remote("v2"))
    assert_linear(lab, model_id, numbers, units="log_odds")


def test_probabilities_are_found_among_named_outputs(lab, model_server, numbers):
    model_server.answer = lambda body: Reply(
        {
            "predictions": [
                {"class": "yes", "embedding": [p, 3.0], "scores": [1 - p, p]}
                for p in sigmoid(read_rows(body))
            ]
        }
    )
    model_id = lab.register(None, numbers, remote=model_server.remote(), outputs=["no", "yes"])
    assert_linear(lab, model_id, numbers, units="log_odds", outputs=["yes"])


def test_an_unclear_output_must_be_named(lab, model_server, numbers):
    def answer(body):
        rows = read_rows(body)
        nested = v2_output("score", rows @ WEIGHTS) | {"data": (rows @ WEIGHTS[:, None]).tolist()}
        return Reply({"outputs": [v2_output("embedding", rows), nested]})

    model_server.answer = answer
    with pytest.raises(RemoteModelError, match=r"'embedding', 'score'.*output_name"):
        lab.register(None, numbers, remote=model_server.remote("v2"))
    remote = model_server.remote("v2", output_name="score")
    assert_linear(lab, lab.register(None, numbers, remote=remote), numbers)


@pytest.mark.parametrize(
    "predict",
    [
        sigmoid,
        lambda rows: rows @ WEIGHTS,
        lambda rows: np.c_[rows[:, 0], rows[:, 0] + rows @ WEIGHTS],
    ],
    ids=["one probability", "one logit", "two logits"],
)
def test_each_form_of_binary_score_has_the_same_log_odds(lab, model_server, numbers, predict):
    model_server.predict = predict
    model_id = lab.register(None, numbers, remote=model_server.remote(), task="classification")
    assert_linear(lab, model_id, numbers, units="log_odds")
    (explanation,) = lab.explain(model_id, numbers[:1], units="probability")["explanations"]
    assert explanation["prediction"] == pytest.approx(sigmoid(numbers[0]))


def test_log_odds_of_a_certain_answer_are_refused(lab, model_server, numbers):
    model_server.predict = sigmoid
    model_id = lab.register(None, numbers, remote=model_server.remote(), task="classification")
    with pytest.raises(InvalidInput, match="ask for probability"):
        lab.explain(model_id, [[100, 100, 100]], units="log_odds")


def test_calls_are_batched_deduplicated_and_share_connections(lab, model_server, numbers):
    remote = model_server.remote(batch_size=7, concurrency=2)
    model = lab.context(lab.register(None, numbers, remote=remote)).model
    model_server.calls.clear()
    rows = np.tile(numbers, (3, 1))
    np.testing.assert_allclose(model.score_rows(rows, "value")[:, 0], rows @ WEIGHTS)
    sizes = [len(call.body["instances"]) for call in model_server.calls]
    assert (max(sizes), sum(sizes)) == (7, len(numbers) + len(sizes))  # a check row in each
    assert len({call.client_port for call in model_server.calls}) <= 2


def test_a_server_may_take_one_row_a_call(lab, model_server, numbers):
    remote = model_server.remote(batch_size=1)
    assert_linear(lab, lab.register(None, numbers[:3], remote=remote), numbers[:3])
    assert {len(call.body["instances"]) for call in model_server.calls} == {1}


def test_calls_run_side_by_side(lab, model_server, numbers):
    remote = model_server.remote(batch_size=11, concurrency=4)
    model = lab.context(lab.register(None, numbers, remote=remote)).model
    all_four = threading.Barrier(4, timeout=20)
    model_server.answer = lambda body: all_four.wait() and None
    np.testing.assert_allclose(model.score_rows(numbers, "value")[:, 0], numbers @ WEIGHTS)


@pytest.mark.parametrize(
    ("protocol", "place"), [("v1", None), ("v2", "parameters"), ("mlflow", "params")]
)
def test_parameters_go_where_the_protocol_has_them(lab, model_server, numbers, protocol, place):
    lab.register(None, numbers, remote=model_server.remote(protocol, parameters={"head": "a"}))
    assert all(call.body.get(place, call.body)["head"] == "a" for call in model_server.calls)
