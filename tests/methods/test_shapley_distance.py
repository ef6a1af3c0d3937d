"""deep_shap says how far it is from the Shapley values, and `auto` goes by that."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from tests.methods.test_trials import Features
from tests.modalities.models import photos
from tests.support.sequences import by_lstm, lstm, windows
from tests.support.truth import brute_force_shapley
from whyserve import Explainer, Registry

ROWS = windows()[0]
NUMBERS = np.random.default_rng(0).normal(size=(60, 20)).astype(np.float32)


def elements(result):
    return np.array([np.ravel(e["attributions"][0]["elements"]) for e in result.explanations])


def distance_of(result):
    (distance,) = {e["diagnostics"]["shapley_distance"] for e in result.explanations}
    return distance


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    registry.register("lstm", lstm(), ROWS, background=ROWS[::5])
    return registry


@pytest.fixture(scope="module")
def truth():
    background = ROWS[::5].reshape(-1, 12)
    return np.array([brute_force_shapley(by_lstm, row.ravel(), background) for row in ROWS[1::50]])


def test_auto_gives_the_shapley_values_of_a_small_lstm(registry, truth):
    result = registry.explainer("lstm").explain(ROWS[1::50])
    assert result.method == "kernel_shap"
    assert np.linalg.norm(elements(result) - truth) < 0.03 * np.linalg.norm(truth)


def test_deep_shap_says_about_how_far_off_it_is(registry, truth):
    result = registry.explainer("lstm").explain(ROWS[1::50], method="deep_shap")
    actual = np.linalg.norm(elements(result) - truth) / np.linalg.norm(truth)
    assert 0.05 < actual / 2 < distance_of(result) < 2 * actual
    assert f"{distance_of(result):.0%} from this model's Shapley values" in result.warnings[0]


def test_a_version_that_was_never_measured_keeps_deep_shap_and_says_so(registry):
    path = registry.register("older", lstm(), ROWS).folder / "manifest.json"
    del (fields := json.loads(path.read_bytes()))["profile"]["deep_shap"]
    path.write_text(json.dumps(fields))
    result = Registry(registry.path).explainer("older").explain(ROWS[:2])
    assert (result.method, distance_of(result)) == ("deep_shap", None)
    assert "wasn't measured" in result.warnings[0]


def test_each_of_the_units_has_its_own_distance():
    torch.manual_seed(0)
    explainer = Explainer(nn.Linear(20, 1), 8 * NUMBERS, task="classification")
    additive = explainer.explain(NUMBERS[:1])
    assert (additive.method, distance_of(additive), additive.warnings) == ("deep_shap", 0, [])
    assert explainer.explain(NUMBERS[:1], units="probability").method == "kernel_shap"


def test_a_large_network_keeps_deep_shap_and_is_measured_on_few_rows():
    torch.manual_seed(0)
    layers = nn.Linear(20, 1200), nn.Tanh(), nn.Linear(1200, 1200), nn.ReLU(), nn.Linear(1200, 1)
    explainer = Explainer(nn.Sequential(*layers), 4 * NUMBERS)
    result = explainer.explain(NUMBERS[:1])
    assert result.method == "deep_shap"
    assert distance_of(result) > 0.02
    few = {"first": [f"x{at}" for at in range(15)]}
    assert explainer.explain(NUMBERS[:1], groups=few).method == "exact_shap"


def test_a_summary_of_the_stored_rows_can_afford_less_than_one_row():
    torch.manual_seed(0)
    explainer = Explainer(nn.Sequential(nn.Linear(20, 800), nn.ReLU(), nn.Linear(800, 1)), NUMBERS)
    assert explainer.explain(NUMBERS[:1], summarize=True).method == "kernel_shap"
    assert explainer.explain(summarize=True).method == "deep_shap"


def test_an_image_network_that_does_not_add_up_is_sampled():
    """Its residual is small enough for the method to stay usable."""
    network = Features(lambda x: x + 0.05 * (x - x.detach()))  # its gradient is 5% too large
    explainer = Explainer(network, photos(), image={"size": [8, 8]})
    assert explainer.explain(photos()[0], method="deep_shap").explanations[0]["residual"]
    assert explainer.explain(photos()[0]).method == "kernel_shap"


def test_an_image_network_that_is_additive_over_its_pixels_has_no_distance():
    network = nn.Sequential(nn.Tanh(), nn.Flatten(), nn.Linear(192, 2))
    result = Explainer(network, photos(), image={"size": [8, 8]}).explain(photos()[0])
    assert (result.method, distance_of(result)) == ("deep_shap", 0)
