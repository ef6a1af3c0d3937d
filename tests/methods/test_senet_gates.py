import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch_rechub.basic.features import DenseFeature, SparseFeature
from torch_rechub.models.ranking import DeepFM, FiBiNet

from tests.support.lab import attributions
from tests.support.zoo import Net, field
from whyserve import InvalidInput
from whyserve.nn import SENet

FIELDS = ["user", "item", "city", "hour", "device", "slot"]
IDS = pd.DataFrame(np.random.default_rng(0).integers(6, size=(50, 6)), columns=FIELDS)
TENSORS = {name: torch.tensor(IDS[name].to_numpy()) for name in FIELDS}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def shaken(module):
    """Fresh embeddings are nearly zero, which would make every check too easy."""
    for weights in module.parameters():
        nn.init.normal_(weights, std=0.5)
    return module.eval()


def eager_output(module, part, inputs):
    seen = []
    hook = part.register_forward_hook(lambda _, __, output: seen.append(output.detach().numpy()))
    module(inputs)
    hook.remove()
    return seen[0]


def with_senet(activation):
    def forward(m, x):
        # In another order than the columns, which the fields' names must follow.
        ids = torch.stack([x[name] + 6 * at for at, name in enumerate(FIELDS[::-1])], dim=1)
        return m[2](m[1](m[0](ids)).flatten(1))

    return shaken(Net(forward, nn.Embedding(36, 4), SENet(6, 2, activation), nn.Linear(24, 1)))


@pytest.mark.parametrize("activation", ["sigmoid", "2sigmoid", "relu"])
def test_gates_equal_the_eager_modules_and_need_no_spec(lab, activation):
    module = with_senet(activation)
    own = pd.DataFrame(eager_output(module, module.layers[1].gate, TENSORS), columns=FIELDS[::-1])
    model = lab.register(module, IDS, inputs="dict")
    result = lab.explain(model, IDS, method="senet_gates", summarize=True)
    np.testing.assert_allclose(attributions(result), own[FIELDS], atol=1e-6)
    assert result["details"]["activation"] == activation
    assert "not contributions" in result["warnings"][0]
    assert {*field(result, "base_value"), *field(result, "residual")} == {None}
    summary = pd.DataFrame(result["details"]["summary"]).set_index("feature")
    expected = {
        "mean": own.mean(),
        "std": own.std(ddof=0),
        "dropped": (own == 0).mean(),
        "suppressed": ((own > 0) & (own < 1)).mean(),
        "boosted": (own > 1).mean(),
    }
    for name, figures in expected.items():
        np.testing.assert_allclose(summary.loc[FIELDS, name], figures[FIELDS], atol=1e-5)


def fibinet():
    features = [SparseFeature(name, 6, 4) for name in FIELDS]
    return shaken(FiBiNet(features, {"dims": [8]}, reduction_ratio=2))


def deepfm():
    sparse = [SparseFeature(name, 6, 4) for name in FIELDS[:-1]]
    return shaken(DeepFM([*sparse, DenseFeature("slot")], sparse, {"dims": [8], "dropout": 0.2}))


@pytest.mark.parametrize("build", [fibinet, deepfm])
def test_torch_rechubs_models_work_unchanged(lab, build):
    module = build()
    spec = {"inputs": "dict", "task": "classification", "output_units": "probability"}
    model = lab.register(module, IDS, **spec)
    result = lab.explain(model, IDS, method="deep_shap", units="probability")
    own, found = module(TENSORS).detach().numpy(), attributions(result)
    np.testing.assert_allclose(found.sum(axis=1), own - own.mean(), atol=1e-4 * np.ptp(own))
    exact = attributions(lab.explain(model, IDS, method="exact_shap", units="probability"))
    assert np.corrcoef(np.ravel(found), np.ravel(exact))[0, 1] > 0.8


@pytest.mark.parametrize("named", [{}, {"fields": FIELDS}])
def test_fibinets_gates_are_named_by_the_spec(lab, named):
    module = fibinet()
    model = lab.register(module, IDS, inputs="dict", gates={"module": "senet_layer.mlp"} | named)
    result = lab.explain(model, IDS, method="senet_gates")
    own = eager_output(module, module.senet_layer.mlp, TENSORS)
    assert own.max() > 0
    np.testing.assert_allclose(attributions(result), own, atol=1e-6)
    assert result["details"]["activation"] == "relu"


@pytest.mark.parametrize(
    ("gates", "cause"),
    [
        ({"module": "senet"}, "no submodule 'senet'"),
        ({"module": "layers.1", "fields": ["user"]}, "needs 6 different names"),
    ],
)
def test_a_spec_that_cannot_work_is_refused(lab, gates, cause):
    with pytest.raises(InvalidInput, match=cause):
        lab.register(with_senet("relu"), IDS, inputs="dict", gates=gates)


def test_a_model_without_gates_says_how_to_name_them(lab):
    with pytest.raises(InvalidInput, match="`gates` spec"):
        lab.explain(lab.register(nn.Linear(6, 1), IDS), IDS, method="senet_gates")


def test_the_layer_refuses_an_unknown_activation():
    with pytest.raises(ValueError, match="2sigmoid"):
        SENet(4, activation="tanh")
