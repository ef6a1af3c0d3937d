"""Triton gets the types, shapes and batches that it declares.

tests/integration/test_triton.py runs these same tests on the real server.
"""

from functools import partial

import httpx
import numpy as np
import pandas as pd
import pytest

from tests.formats.remote.strict_servers import act_as_triton
from tests.formats.remote.weighted_sum import true_attributions
from tests.support.lab import attributions
from whyserve import InvalidInput

NUMBERS = np.random.default_rng(0).integers(0, 200, (4, 6))
TABLE = pd.DataFrame(NUMBERS / 8, columns=[*"abcdef"])


@pytest.fixture
def triton(model_server):
    return partial(act_as_triton, model_server)


def assert_true_values(lab, model_id, rows, background):
    result = lab.explain(model_id, rows[:1], method="exact_shap", outputs=["y0"])
    (attribution, *_) = result["explanations"][0]["attributions"]
    found = np.ravel(attribution["elements"]) if "elements" in attribution else attributions(result)
    np.testing.assert_allclose(np.ravel(found), true_attributions(rows[:1], background)[0], 0, 1e-9)


def test_calls_stay_within_max_batch_size(lab, triton):
    model_id = lab.register(None, NUMBERS / 8, remote=triton({"x": ("FP32", [6])}, 16))
    assert_true_values(lab, model_id, NUMBERS / 8 + 1, NUMBERS / 8)


@pytest.mark.parametrize("shape", [[6], [-1], [1, 6], [8, 6], [-1, 6], [-1, 1, 6], [-1, 2, 3]])
def test_one_input_gets_its_declared_shape(lab, triton, shape):
    table = NUMBERS[:2] / 8
    model_id = lab.register(None, table, remote=triton({"x": ("FP32", shape)}))
    assert_true_values(lab, model_id, table + 1, table)


@pytest.mark.parametrize(("shape", "max_batch_size"), [([1], 64), ([1], 0), ([-1, 1], 0)])
def test_inputs_take_the_columns_of_their_names(lab, triton, shape, max_batch_size):
    inputs = {"c": ("INT32", shape), "a": ("BOOL", shape), "b": ("BYTES", shape)}
    table = pd.DataFrame({"a": [True, False], "b": ["own", "other"], "c": [4, 9], "unread": [1, 2]})
    remote = triton(inputs | {"mask": ("FP32", shape)}, max_batch_size, optional=["mask"])
    result = lab.explain(lab.register(None, table, remote=remote), table[:1], outputs=["y0"])
    expected = [*true_attributions([[4, 1, 3]], [[4, 1, 3], [9, 0, 5]])[0], 0]
    np.testing.assert_allclose(attributions(result)[["c", "a", "b", "unread"]], [expected], 0, 1e-9)


WIDE = {"dense": ("FP32", [4]), "ids": ("INT64", [2])}
MIXED = TABLE.assign(e=NUMBERS[:, 4], f=NUMBERS[:, 5])


def test_wide_inputs_take_the_columns_in_order_and_say_so(lab, triton):
    with pytest.warns(UserWarning, match="4 for dense, then 2 for ids"):
        model_id = lab.register(None, MIXED, remote=triton(WIDE, 64))
    assert_true_values(lab, model_id, MIXED, MIXED)


@pytest.mark.filterwarnings("error::UserWarning")
def test_wide_inputs_take_the_columns_that_the_spec_names(lab, triton):
    inputs = {"ids": [*"ef"], "dense": [*"abcd"]}
    model_id = lab.register(None, MIXED[[*"fbadce"]], remote=triton(WIDE, 64), inputs=inputs)
    found = attributions(lab.explain(model_id, MIXED[:1], outputs=["y0"]))[[*"abcdef"]]
    np.testing.assert_allclose(found, true_attributions(MIXED[:1], MIXED), 0, 1e-9)


@pytest.mark.parametrize(
    ("dims", "data"), [([3], NUMBERS), ([3, 2], NUMBERS.reshape(4, 2, 3))], ids=["wider", "turned"]
)
def test_data_of_another_shape_is_refused(lab, triton, dims, data):
    with pytest.raises(InvalidInput, match=r"doesn't fill .* x \[-1, 3"):
        lab.register(None, data, remote=triton({"x": ("FP32", dims)}, 64))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"method": "lime", "options": {"neighborhood": "gaussian"}}, "`gaussian`.*`bins` can"),
        ({"rows": [[300, 0, 0, 0, 0, 0]]}, "can't hold 300"),
        ({"rows": [[None, 0, 0, 0, 0, 0]]}, "can't hold a missing value"),
    ],
)
def test_an_integer_input_is_sent_nothing_that_it_cannot_hold(lab, triton, fields, cause):
    model_id = lab.register(None, NUMBERS, remote=triton({"x": ("UINT8", [6])}, 512))
    with pytest.raises(InvalidInput, match=f"'x' is UINT8.*{cause}"):
        lab.explain(model_id, **{"rows": NUMBERS[:1]} | fields)


def test_lime_with_bins_explains_an_integer_input(lab, triton):
    model_id = lab.register(None, NUMBERS, remote=triton({"x": ("INT64", [6])}, 512))
    result = lab.explain(model_id, NUMBERS[:1], method="lime", outputs=["y0"])
    assert result["explanations"][0]["prediction"] == pytest.approx(NUMBERS[0] @ np.r_[1:7] / 3)


def test_a_missing_value_is_read_though_the_data_had_none(lab, triton):
    model_id = lab.register(None, NUMBERS / 8, remote=triton({"x": ("FP32", [6])}, 512))
    assert_true_values(lab, model_id, np.array([[np.nan, 1, 2, 3, 4, 5]]), NUMBERS / 8)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({}, 200),
        ({"data": [None, 1]}, 500),
        ({"data": [True, 1]}, 500),
        ({"data": [8.0, 1]}, 500),
        ({"datatype": "FP64"}, 400),
        ({"shape": [2]}, 400),
        ({"name": "y"}, 400),
        ({"shape": [3, 2], "data": [1] * 6}, 400),
    ],
)
def test_the_server_is_as_strict_as_these_tests_assume(triton, fault, status):
    url = triton({"x": ("INT64", [2])}, 2)["url"]
    tensor = {"name": "x", "datatype": "INT64", "shape": [1, 2], "data": [8, 1]} | fault
    reply = httpx.post(url, json={"inputs": [tensor]}, trust_env=False, verify=False)
    assert reply.status_code == status, reply.text
