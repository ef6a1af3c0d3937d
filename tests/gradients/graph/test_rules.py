"""Adding up proves little, so these compare the values with independent truth."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from captum.attr import DeepLift, DeepLiftShap, IntegratedGradients
from scipy.ndimage import gaussian_filter
from scipy.stats import spearmanr
from sklearn.datasets import load_diabetes
from torch import nn

from tests.support import zoo
from tests.support.truth import brute_force_shapley
from tests.support.zoo import Net, field, values
from whyserve import InvalidInput

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:captum")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def relu_network():
    return nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 1))


def convolutional():
    layers = [nn.Conv2d(1, 3, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(27, 1)]
    return nn.Sequential(*layers)


@pytest.mark.parametrize(("build", "shape"), [(relu_network, (6,)), (convolutional, (1, 8, 8))])
def test_relu_networks_equal_captum(lab, build, shape):
    module, data = build(), normal(25, *shape)
    model = lab.register(module, data[:20])
    rows, x, reference = data[20:], torch.tensor(data[20:]), torch.tensor(data[:1])
    against = {"reference": data[0].tolist()}
    for method, options, theirs in [
        ("deep_shap", {}, DeepLiftShap(module).attribute(x, torch.tensor(data[:20]))),
        ("deeplift", {}, DeepLift(module).attribute(x)),
        ("deeplift", against, DeepLift(module).attribute(x, reference)),
        (
            "integrated_gradients",
            against | {"steps": 64},
            IntegratedGradients(module).attribute(x, reference, n_steps=64),
        ),
    ]:
        found = values(lab.explain(model, rows, method=method, options=options))
        np.testing.assert_allclose(found, theirs.detach(), atol=1e-6, err_msg=method)


def test_a_linear_network_and_a_product_get_their_shapley_values(lab):
    module = Net(
        lambda m, x: m[1](m[0](x)) + x[:, :1] * x[:, 1:2], nn.Linear(4, 3), nn.Linear(3, 1)
    )
    data = normal(11, 4)
    found = values(lab.explain(lab.register(module, data[1:]), data[:1], method="deep_shap"))
    truth = brute_force_shapley(lambda x: zoo.predict(module, x)[:, 0], data[0], data[1:])
    np.testing.assert_allclose(found[0], truth, atol=1e-6)


def minimum(_, x):
    return x[:, 0] - F.relu(x[:, 0] - x[:, 1])


def saturated(_, x):
    return 1 - F.relu(1 - x[:, 0] - x[:, 1])


@pytest.mark.parametrize(
    ("function", "row", "rule", "known"),
    [
        (minimum, [3, 1], "rescale", [0, 1]),
        (minimum, [3, 1], "reveal_cancel", [0.5, 0.5]),
        (saturated, [1, 1], "rescale", [0.5, 0.5]),
    ],
)
def test_known_values(lab, function, row, rule, known):
    model = lab.register(Net(function), normal(9, 2))
    result = lab.explain(model, [row], method="deeplift", options={"rule": rule})
    np.testing.assert_allclose(values(result)[0], known, atol=1e-6)
    assert not result["warnings"]


def test_reveal_cancel_says_what_it_does_not_cover(lab):
    model = lab.register(nn.Sequential(nn.LayerNorm(3), nn.ReLU(), nn.Linear(3, 1)), normal(9, 3))
    result = lab.explain(model, [[1, 2, 4]], method="deeplift", options={"rule": "reveal_cancel"})
    assert "layer_norm" in result["warnings"][0]


def test_softmax_credits_both_inputs(lab):
    model = lab.register(nn.Softmax(1), normal(9, 2), task="regression")
    first, second = values(lab.explain(model, [[1, 2]], method="deeplift", outputs=["y0"]))[0]
    assert (first, second) == (pytest.approx(0.19, abs=0.06), pytest.approx(-0.42, abs=0.06))


def test_every_spelling_of_relu_gives_the_same_values(lab):
    plain, data = relu_network(), normal(24, 6)
    first, second, last = plain[::2]
    shared = nn.ReLU()
    spellings = [
        Net(lambda m, x: m[2](F.relu(m[1](m[0](x).relu()))), first, second, last),
        nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), last),
        nn.Sequential(first, shared, second, shared, last),
    ]
    expected, *others = (
        values(lab.explain(lab.register(module, data[:20]), data[20:], method="deep_shap"))
        for module in (plain, *spellings)
    )
    for found in others:
        np.testing.assert_allclose(found, expected, atol=1e-7)


def symmetric(m, x):
    tokens = m[0](x[:, :, None])
    mixed = m[1](tokens, tokens, tokens)[0]
    return m[2](mixed.amax(1) * mixed.softmax(1).square().sum(1)) + x.max(1, keepdim=True).values


@pytest.mark.parametrize("method", ["deep_shap", "deeplift", "integrated_gradients"])
def test_symmetric_inputs_get_equal_values(lab, method):
    layers = nn.Linear(1, 4), nn.MultiheadAttention(4, 2, batch_first=True), nn.Linear(4, 1)
    data = normal(12, 4)
    data[:, 2] = data[:, 0]
    found = values(lab.explain(lab.register(Net(symmetric, *layers), data), data, method=method))
    assert np.abs(found[:, 0]).max() > 0.1
    np.testing.assert_allclose(found[:, 0], found[:, 2], atol=1e-5)


def gated(m, x):
    return m[2](m[0](x).tanh() * m[1](x).sigmoid())


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1)),
        lambda: nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 1)),
        lambda: Net(gated, nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 1)),
    ],
)
def test_rankings_agree_with_exact_shap_on_trained_networks(lab, build):
    data, target = load_diabetes(return_X_y=True)
    data = (data[:, :8] / data.std()).astype(np.float32)
    y = torch.tensor((target - target.mean()) / target.std()).float()
    optimizer = torch.optim.Adam((module := build()).parameters(), 0.01, weight_decay=1e-3)
    for _ in range(80):
        optimizer.zero_grad()
        F.mse_loss(module(torch.tensor(data))[:, 0], y).backward()
        optimizer.step()
    model = lab.register(module, data, background=20)
    deep, exact = (
        values(lab.explain(model, data[:20], method=m)) for m in ("deep_shap", "exact_shap")
    )
    assert np.mean([spearmanr(a, b).statistic for a, b in zip(deep, exact, strict=True)]) > 0.9


def test_integrated_gradients_reports_its_true_residual(lab):
    model = lab.register(Net(lambda _, x: (9 * x).sin().sum(1)), normal(9, 2))
    coarse, fine = (
        lab.explain(model, [[1, 2]], method="integrated_gradients", options={"steps": steps})
        for steps in (1, 128)
    )
    midpoint_rule = 9 * np.cos(4.5) + 18 * np.cos(9)
    assert field(coarse, "residual")[0] == pytest.approx(np.sin([9, 18]).sum() - midpoint_rule)
    assert "Raise steps" in coarse["warnings"][0]
    assert abs(field(fine, "residual")[0]) < 1e-4 and not fine["warnings"]


def test_each_reference_is_what_it_says(lab):
    module, data = convolutional(), normal(20, 1, 8, 8)
    model = lab.register(module, data)
    references = {
        "zeros": np.zeros((1, 8, 8)),
        "mean": data.mean(axis=0),
        "blur": gaussian_filter(data[0], 1, axes=(1, 2)),
    }
    for name, image in references.items():
        result = lab.explain(model, data[:1], method="deeplift", options={"reference": name})
        base_value = zoo.predict(module, image[None])[0]
        np.testing.assert_allclose(field(result, "base_value"), base_value, atol=1e-6)
        assert values(result).shape == (1, 1, 8, 8)


def test_a_reference_that_cannot_work_is_refused(lab):
    model = lab.register(relu_network(), normal(9, 6))
    for reference, cause in [("blur", "only an image"), ([1, 2], "6"), ("median", "zeros, mean")]:
        with pytest.raises(InvalidInput, match=cause):
            lab.explain(model, [[0] * 6], method="deeplift", options={"reference": reference})
