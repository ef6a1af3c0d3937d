"""TF Serving, and Open Inference servers other than Triton, get the inputs that they declare."""

import numpy as np
import pandas as pd
import pytest

from tests.formats.remote.strict_servers import act_as_tf_serving, act_as_triton
from tests.formats.remote.test_triton import MIXED, NUMBERS, TABLE, assert_true_values
from tests.formats.remote.weighted_sum import weights
from whyserve import InvalidInput

pytestmark = pytest.mark.filterwarnings("ignore:.*without column names")

DUMMIES = pd.get_dummies(TABLE[["a"]].assign(home=["own", "rent", "own", "other"], n=[1, 2, 3, 4]))
PIXELS = NUMBERS.reshape(4, 2, 3).astype(np.uint8)


@pytest.mark.parametrize("metadata", [True, False], ids=["signature", "no signature"])
@pytest.mark.parametrize(
    ("inputs", "data"),
    [
        ({"x": ("FP32", [-1, 5])}, DUMMIES),
        ({name: ("FP32", [-1, 1]) for name in DUMMIES}, DUMMIES),
        ({"x": ("UINT8", [-1, 2, 3])}, PIXELS),
        ({"x": ("INT64", [-1, 6])}, NUMBERS.astype(float)),
    ],
    ids=["dummies", "dummies by name", "uint8", "whole floats"],
)
def test_tf_serving_gets_each_inputs_own_type(lab, model_server, inputs, data, metadata):
    remote = act_as_tf_serving(model_server, inputs, metadata)
    assert_true_values(lab, lab.register(None, data, remote=remote), data, data)


def test_tf_serving_gets_a_shape_and_a_type_for_each_column(lab, model_server):
    table = pd.DataFrame({"a": [2**25, 2**26], "b": [0, 1], "c": [3.0, 5.0]})
    inputs = {"a": ("FP32", [-1]), "b": ("BOOL", [-1, 1]), "c": ("INT32", [-1])}
    remote = act_as_tf_serving(model_server, inputs)
    result = lab.explain(lab.register(None, table, remote=remote), table[1:], outputs=["y0"])
    assert result["explanations"][0]["prediction"] == pytest.approx(
        table.iloc[1] @ weights(3), 1e-12
    )


@pytest.mark.parametrize("metadata", [True, False], ids=["signature", "no signature"])
def test_tf_serving_reads_a_missing_value_though_the_data_had_none(lab, model_server, metadata):
    remote = act_as_tf_serving(model_server, {"x": ("FP32", [-1, 6])}, metadata)
    row = np.array([[1, np.nan, 2, 3, 4, 5]])
    assert_true_values(lab, lab.register(None, NUMBERS / 8, remote=remote), row, NUMBERS / 8)


def test_the_order_of_tf_servings_wide_inputs_is_never_guessed(lab, model_server):
    remote = act_as_tf_serving(model_server, {"p": ("FP32", [-1, 3]), "q": ("FP32", [-1, 3])})
    with pytest.raises(InvalidInput, match='"inputs"'):
        lab.register(None, MIXED, remote=remote)
    with pytest.raises(InvalidInput, match="no column 'z'"):
        lab.register(None, MIXED, remote=remote, inputs={"p": [*"abz"]})
    model_id = lab.register(None, MIXED, remote=remote, inputs={"p": [*"abc"], "q": [*"def"]})
    assert_true_values(lab, model_id, MIXED, MIXED)


@pytest.mark.parametrize("shapes", [[[3]], [[1, 3]], [[-1, 2], [-1, 1]]])
def test_a_server_with_no_config_gets_its_declared_shapes(lab, model_server, shapes):
    inputs = {f"in{at}": ("FP32", shape) for at, shape in enumerate(shapes)}
    remote, table = act_as_triton(model_server, inputs, config=False), TABLE[[*"abc"]]
    assert_true_values(lab, lab.register(None, table, remote=remote), table, table)


def test_a_server_that_only_hints_at_one_row_still_gets_batches(lab, model_server, numbers):
    hint = {"name": "x", "datatype": "FP64", "shape": [1, 3]}
    model_server.pages["/v2/models/m"] = {"inputs": [hint]}
    lab.register(None, numbers, remote=model_server.remote("v2"))
    assert len(model_server.calls) < len(numbers)
