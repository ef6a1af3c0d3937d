"""The two backends give the same numbers wherever `rules` gives them one formula."""

import numpy as np
import pytest
import torch
from torch import nn

from tests.support import zoo
from whyserve.gradients.autograd.backend import AutogradBackend
from whyserve.gradients.graph.backend import GraphBackend
from whyserve.gradients.rules import ELEMENTWISE

ROWS = np.random.default_rng(0).normal(size=(8, zoo.WIDTH)).astype(np.float32)
ARGUMENTS = {
    "clamp": (0.8, 1.2),
    "clamp_max": (1,),
    "clamp_min": (1,),
    "pow": (3,),
    "prelu": (torch.tensor([0.3]),),
}


def every_elementwise_operation(layers, x):
    hidden, parts = layers[0](x), []
    for name in sorted(ELEMENTWISE):
        function = getattr(torch, name, None) or getattr(nn.functional, name)
        is_defined = name not in ("log", "log1p", "reciprocal", "rsqrt", "sqrt")
        parts.append(function(hidden if is_defined else hidden.exp(), *ARGUMENTS.get(name, ())))
    return layers[1](torch.cat(parts, dim=1))


def normalized():
    layers = [nn.Unflatten(1, (4, 3)), nn.GroupNorm(2, 4), nn.Tanh(), nn.LayerNorm(3)]
    module = nn.Sequential(*layers, nn.Flatten(), nn.RMSNorm(12, eps=1e-6), nn.Linear(12, 2))
    for weight in module.parameters():
        nn.init.normal_(weight)
    return module


NETWORKS = {
    "element-wise": lambda: zoo.Net(
        every_elementwise_operation, nn.Linear(12, 4), nn.Linear(4 * len(ELEMENTWISE), 2)
    ),
    "products": lambda: zoo.Net(lambda m, x: m[0](x) * m[1](x), nn.Linear(12, 2), nn.Linear(12, 2)),
    "norms": normalized,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_backends_agree(lab, name):
    torch.manual_seed(0)
    module, outputs = NETWORKS[name]().eval().requires_grad_(False), np.array([[1, 0]])
    graph = lab.context(lab.register(module, ROWS)).model.network.graphs["value"]

    def backends(baselines):
        base_values = zoo.predict(module, baselines).mean(axis=0, keepdims=True)
        yield GraphBackend(graph, ROWS[:1], baselines[None], base_values)
        yield AutogradBackend(
            module, torch.tensor(ROWS[0]), torch.tensor(baselines), lambda _: None
        )

    for ours, theirs in [
        [backend.deeplift(outputs) for backend in backends(ROWS[1:])],
        [backend.integrated_gradients(outputs, 16) for backend in backends(ROWS[1:2])],
    ]:
        size = np.abs(ours.values).max()
        assert size > 0.01
        np.testing.assert_allclose(ours.values, theirs.values, atol=1e-4 * size)
        np.testing.assert_allclose(ours.base_value, theirs.base_value, rtol=1e-5, atol=1e-6)


def test_patches_that_become_tokens_after_a_batch_norm_keep_their_places():
    """The network is linear, so each element's value is its change times its own weight."""
    torch.manual_seed(0)
    norm, weights = nn.BatchNorm2d(4).eval(), torch.randn(9, 4)
    x, first = torch.randn(4, 3, 3), np.array([[0]])

    def forward(images):
        return (
            nn.functional.linear(norm(images).flatten(2).mT, weights).diagonal(0, 1, 2).sum(1, True)
        )

    backend = AutogradBackend(forward, x, [0 * x], lambda count: None)
    for found in (backend.deeplift(first), backend.integrated_gradients(first, steps=1)):
        np.testing.assert_allclose(found.values[0, 0], x * weights.T.reshape(4, 3, 3), rtol=1e-4)
