"""A category that registration never saw reaches the model as the text that was sent."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from whyserve.methods import METHODS
from whyserve.modalities import parse_rows
from whyserve.registry.loading import default_context, load

DATA = pd.DataFrame({"city": ["Oslo", "Paris"] * 10, "age": np.arange(20.0)})


def letters(rows):
    return rows["city"].str.len() * rows["age"]


@pytest.fixture
def model_id(lab):
    return lab.register(letters, DATA)


def test_it_is_mixed_with_a_background_that_has_others(lab, model_id):
    row, reference = {"city": "Lisbon", "age": 2.0}, {"city": "Ulm", "age": 1.0}
    (found,) = lab.explain(model_id, [row], background=[reference])["explanations"]
    values = {each["feature"]: each["attribution"] for each in found["attributions"]}
    assert values == {"city": (6 - 3) * 1.5, "age": 4.5}


def test_a_grid_may_name_one(lab, model_id):
    options = {"features": ["city"], "grid": {"city": ["Ulm", "Oslo"]}}
    (effect,) = lab.explain(model_id, None, method="partial_dependence", options=options)["effects"]
    assert effect["values"] == [3 * 9.5, 4 * 9.5]


def test_threads_share_a_model_and_none_of_their_texts(lab, model_id):
    context = default_context(load(lab.registry.get(model_id), 2**20))
    method = METHODS["exact_shap"]

    def prediction(length):
        batch = parse_rows(context.profile.schema, [{"city": "x" * length, "age": 1.0}])
        return method.explain(context, method.options(), batch, np.zeros((1, 1), int)).prediction

    prediction(1)
    with ThreadPoolExecutor(4) as pool:
        assert np.ravel([*pool.map(prediction, range(40))]).tolist() == [*range(40)]
    assert not context.texts
