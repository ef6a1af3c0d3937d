"""What a model's numbers mean is read from it, or asked for."""

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import expit, softmax
from sklearn.svm import LinearSVC
from torch import nn

from whyserve import Explainer
from whyserve.core.errors import InvalidInput

X = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
FRAME = pd.DataFrame(X.astype(float), columns=[*"abcd"])


class Ending(nn.Module):
    def __init__(self, width, end):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(4, 6), nn.Sigmoid(), nn.Linear(6, width))
        self.end = end

    def forward(self, x):
        return self.end(8 * self.layers(x))


def profile_of(explainer):
    return explainer._snapshot.loaded.version.profile


def logits(net):
    return (8 * net.layers(torch.tensor(X))).detach().numpy().astype(float)


def predicted(explainer, row, **fields):
    explanations = explainer.explain([row], **fields)["explanations"]
    return {each["output"]: each["prediction"] for each in explanations}


def probabilities(explainer, row):
    outputs = list(profile_of(explainer).outputs)
    return list(predicted(explainer, row, units="probability", outputs=outputs).values())


def binary(z):
    return np.hstack([expit(-z), expit(z)])


def of_classes(z):
    return softmax(z, axis=1)


def mixture(z):
    return torch.bmm(z[:, None].softmax(2), z[:, :, None].sigmoid())[:, 0]


CLASSES, LABELS = {"task": "classification"}, {"task": "multilabel"}
ENDINGS = {
    "sigmoid": (1, torch.sigmoid, {}, "classification", binary),
    "sigmoid, told": (1, lambda z: z.sigmoid_().squeeze(1), CLASSES, "classification", binary),
    "sigmoid by hand": (1, lambda z: 1 / (1 + (-z).exp()), CLASSES, "classification", binary),
    "sigmoids": (3, torch.sigmoid, {}, "multilabel", expit),
    "softmax": (3, nn.Softmax(1), CLASSES, "classification", of_classes),
    "log-softmax": (3, nn.LogSoftmax(1), {}, "classification", of_classes),
    "one class of two": (2, lambda z: z.softmax(1)[:, 1], {}, "classification", of_classes),
    "logits of classes": (3, nn.Identity(), CLASSES, "classification", of_classes),
    "logits of labels": (3, nn.Identity(), LABELS, "multilabel", expit),
    "classes for labels": (3, nn.Identity(), {"labels": [0, 2] * 20}, "classification", of_classes),
    "logits that look like probabilities": (
        *(1, lambda z: z / 100 + 0.5, CLASSES, "classification"),
        lambda z: binary(z / 100 + 0.5),
    ),
    "a mixture of experts": (
        *(3, mixture, CLASSES, "classification"),
        lambda z: np.abs([1, 0] - (of_classes(z) * expit(z)).sum(axis=1, keepdims=True)),
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_a_network_is_squashed_once(name):
    width, end, spec, task, truth = ENDINGS[name]
    explainer = Explainer(net := Ending(width, end), X, **spec)
    assert profile_of(explainer).task == task
    assert probabilities(explainer, X[0]) == pytest.approx(truth(logits(net))[0], abs=1e-5)
    for units in profile_of(explainer).units:
        for each in explainer.explain(X[:1], method="deep_shap", units=units)["explanations"]:
            assert abs(each["residual"]) < 1e-4


def test_a_scripted_network_is_read_too():
    net = torch.jit.trace(Ending(1, torch.sigmoid), torch.tensor(X))
    own = net(torch.tensor(X))[0, 0].item()
    assert predicted(Explainer(net, X, **CLASSES), X[0]) == {"1": pytest.approx(own)}


@pytest.mark.parametrize(
    ("end", "spec"),
    [
        (nn.Identity(), {}),
        (lambda z: 5 * z.sigmoid(), {}),
        (torch.sigmoid, {"task": "regression"}),
        (torch.sigmoid, {"labels": np.linspace(0.1, 0.9, 40)}),
    ],
)
def test_a_regression_keeps_its_own_numbers(end, spec):
    explainer = Explainer(net := Ending(1, end), X, **spec)
    assert profile_of(explainer).units == ("value",)
    assert predicted(explainer, X[0]) == {"y": pytest.approx(net(torch.tensor(X))[0].item())}


@pytest.mark.parametrize(
    ("width", "end", "spec", "field"),
    [
        (1, torch.sigmoid, {"output_units": "log_odds"}, "output_units"),
        (1, nn.LogSigmoid(), CLASSES, "output_units"),
        (1, lambda z: 100 * z.sigmoid(), CLASSES, "output_units"),
        (2, lambda z: torch.cat([z[:, :1].sigmoid(), z[:, 1:]], 1), LABELS, "output_units"),
        (3, nn.LogSoftmax(1), LABELS, "task"),
        (1, nn.Identity(), {"decision": {"threshold": 0.5}}, "task"),
    ],
)
def test_a_network_that_could_mean_two_things_is_refused(width, end, spec, field):
    with pytest.raises(InvalidInput) as refused:
        Explainer(Ending(width, end), X, **spec)
    assert refused.value.errors[0]["loc"] == [field]


@pytest.mark.parametrize(
    ("width", "spec"), [(1, {"labels": X[:, 0] > 0}), (3, {"output_units": "log_odds"})]
)
def test_no_probability_is_made_up(width, spec):
    explainer = Explainer(Ending(width, nn.Identity()), X, **spec)
    assert profile_of(explainer).units == ("margin",)
    with pytest.raises(InvalidInput, match="output_units"):
        explainer.explain(X[:1], units="probability")


@pytest.mark.parametrize(("width", "end"), [(1, nn.Sigmoid()), (3, nn.Softmax(1)), (3, None)])
def test_a_cnn_gives_its_own_numbers(width, end):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(72, width), end or nn.Identity()]
    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    images, net = [*map(Image.fromarray, pixels)], nn.Sequential(*layers)
    explainer = Explainer(net, images, image={"size": [8, 8]})
    own = net(torch.tensor(pixels / np.float32(255)).permute(0, 3, 1, 2))[0]
    assert [*predicted(explainer, images[0]).values()] == pytest.approx([own.max().item()])
    assert ("probability" in profile_of(explainer).units) == (end is not None)


def graph(last, width, scale=1.0):
    weights = scale * np.random.default_rng(1).normal(size=(4, width)).astype(np.float32)
    make, kind = onnx.helper, onnx.TensorProto.FLOAT
    constants = {"w": weights, "b": np.full(width, 0.5, np.float32)}
    body = make.make_graph(
        [make.make_node("Gemm", ["x", "w", "b"], ["z"]), make.make_node(last, ["z"], ["y"])],
        "net",
        [make.make_tensor_value_info("x", kind, [None, 4])],
        [make.make_tensor_value_info("y", kind, [None, width])],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = make.make_model(body, opset_imports=[make.make_opsetid("", 17)], ir_version=9)
    return model, X @ weights + 0.5


@pytest.mark.parametrize(
    ("last", "width", "scale", "spec", "truth"),
    [
        ("Sigmoid", 1, 1, {}, binary),
        ("Sigmoid", 3, 1, {}, expit),
        ("LogSoftmax", 3, 1, {}, of_classes),
        ("Identity", 3, 1, LABELS, expit),
        ("Identity", 1, 0.01, CLASSES, binary),
    ],
)
def test_an_onnx_graph_is_read(last, width, scale, spec, truth):
    model, z = graph(last, width, scale)
    found = probabilities(Explainer(model, X, **spec), X[0])
    assert found == pytest.approx(truth(z)[0], abs=1e-6)


@pytest.mark.parametrize(
    ("function", "spec", "truth"),
    [
        (lambda rows: expit(rows.a), CLASSES, lambda z: binary(z[:, :1])),
        (lambda rows: rows.a, CLASSES, lambda z: binary(z[:, :1])),
        (lambda rows: np.log(of_classes(rows.to_numpy())), {}, of_classes),
        (lambda rows: rows[["a", "b"]], {"labels": [*"ab"] * 20}, lambda z: of_classes(z[:, :2])),
        (lambda rows: rows, LABELS, expit),
        (lambda rows: expit(rows), LABELS, expit),
    ],
)
def test_a_function_is_read_from_its_values(function, spec, truth):
    found = probabilities(Explainer(function, FRAME, **spec), FRAME.iloc[0].to_dict())
    assert found == pytest.approx(truth(FRAME.to_numpy())[0])


@pytest.mark.parametrize("function", [lambda r: 0.5 + r.a / 10, lambda r: 100 * expit(r.a)])
def test_a_function_of_neither_logits_nor_probabilities_is_refused(function):
    with pytest.raises(InvalidInput, match="output_units"):
        Explainer(function, FRAME, **CLASSES)
    explainer = Explainer(function, FRAME, output_units="margin")
    assert predicted(explainer, FRAME.iloc[0].to_dict()) == {"1": function(FRAME)[0]}


def test_a_margin_is_no_logit():
    machine = LinearSVC().fit(FRAME, FRAME.a > 0)
    explainer = Explainer(machine.decision_function, FRAME, **CLASSES)
    assert profile_of(explainer).units == ("margin",)
