"""The ways in which columns reach a network, and in which a network is handed over."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from tests.support import data, zoo
from tests.support.lab import attributions
from tests.support.zoo import Net, field, values
from whyserve import Explainer, Forbidden, InvalidInput

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"price": RNG.normal(size=30), "user": RNG.integers(5, size=30), "item": np.arange(30) % 7}
)
NUMBERS = RNG.normal(size=(30, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def additive(m, price, user, item):
    return 2 * price + m[0](user).sum(1) + m[1](item).sum(1)


@pytest.mark.parametrize(
    ("inputs", "forward"),
    [
        (None, lambda m, x: additive(m, x[:, 0], x[:, 1].long(), x[:, 2].long())),
        ("dict", lambda m, x: additive(m, **x)),
        (
            {"dense": ["price"], "ids": ["user", "item"]},
            lambda m, dense, ids: additive(m, dense[:, 0], ids[:, 0], ids[:, 1]),
        ),
    ],
)
def test_an_id_is_credited_with_its_embedding(lab, inputs, forward):
    module = Net(forward, nn.Embedding(5, 3), nn.Embedding(7, 3))
    model = lab.register(module, TABLE, inputs=inputs)
    user, item = (table.weight.detach().sum(1).numpy() for table in module.layers)
    terms = np.column_stack([2 * TABLE["price"], user[TABLE["user"]], item[TABLE["item"]]])
    found = attributions(lab.explain(model, TABLE, method="deep_shap"))
    np.testing.assert_allclose(found, terms - terms.mean(axis=0), atol=1e-5)
    for method in ("deeplift", "integrated_gradients"):
        found = attributions(lab.explain(model, TABLE, method=method))
        np.testing.assert_allclose(found, terms - [0, user[0], item[0]], atol=1e-5)
    for unknown in (7, -1):
        with pytest.raises(InvalidInput, match=f"no embedding for the id {unknown} in 'item'"):
            lab.explain(model, [{"price": 1, "user": 0, "item": unknown}], method="deep_shap")


@pytest.mark.parametrize("is_exported", [False, True])
def test_the_ids_of_an_embedding_are_categories_without_being_declared(is_exported):
    def forward(m, x):  # `user` and `item` share a table, and `age` is cut into buckets
        ids = x[:, 1:3].long() + torch.tensor([0, 5])
        return x[:, 0] + x[:, 3] + m[0](ids).sum((1, 2)) + m[1](x[:, 4].long() // 10).sum(1)

    table = TABLE.assign(item=RNG.permutation(30), visits=RNG.permutation(30), age=np.arange(30))
    model = Net(forward, nn.Embedding(35, 3), nn.Embedding(3, 3))
    if is_exported:
        model = torch.export.export(model, (torch.tensor(table[:4].to_numpy(np.float32)),))
    result = Explainer(model, table).explain(table[3:4], method="lime", options={"samples": 500})
    conditions = [each["condition"] for each in result.explanations[0]["attributions"]]
    assert sorted(each.split()[0] for each in conditions if " = " in each) == ["item", "user"]


def test_a_one_hot_sequence_against_its_base_frequencies(lab):
    sequences = np.eye(4, dtype=np.float32)[RNG.integers(4, size=(40, 10))]
    module = Net(lambda m, x: m[0](x.mT).relu().amax(2), nn.Conv1d(4, 1, 3))
    result = lab.explain(
        lab.register(module, sequences),
        sequences[:3],
        method="deeplift",
        options={"reference": "mean"},
    )
    change = zoo.predict(module, sequences[:3]) - zoo.predict(module, sequences.mean(0)[None])
    np.testing.assert_allclose(values(result).sum(axis=(1, 2)), change[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("outputs", "last", "spec", "probabilities"),
    [
        (1, nn.Identity(), {}, lambda y: y.sigmoid()[:, 0]),
        (2, nn.Identity(), {}, lambda y: y.softmax(1)[:, 1]),
        (3, nn.Identity(), {}, lambda y: y.softmax(1)[:, 1]),
        (1, nn.Sigmoid(), {"output_units": "probability"}, lambda y: y[:, 0]),
        (3, nn.Softmax(1), {"output_units": "probability"}, lambda y: y[:, 1]),
    ],
)
def test_a_classifier_adds_up_in_each_of_its_units(lab, outputs, last, spec, probabilities):
    module = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, outputs), last)
    model = lab.register(module, NUMBERS, task="classification", **spec)
    for units in lab.describe(model)["units"]:
        result = lab.explain(model, NUMBERS, method="deep_shap", outputs=["1"], units=units)
        assert np.abs(field(result, "residual")).max() < 1e-6
    result = lab.explain(model, NUMBERS, method="deep_shap", outputs=["1"], units="probability")
    own = probabilities(module(torch.tensor(NUMBERS))).detach()
    np.testing.assert_allclose(field(result, "prediction"), own, atol=1e-6)


def test_a_model_in_train_mode_is_explained_in_eval_mode_and_left_unchanged(lab):
    module = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    result = lab.explain(lab.register(module, NUMBERS), NUMBERS[:1], method="deep_shap")
    assert all(part.training for part in module.modules())
    assert all(torch.equal(before[name], now) for name, now in module.state_dict().items())
    own = zoo.predict(module, NUMBERS[:1])[0]
    np.testing.assert_allclose(field(result, "prediction"), own, atol=1e-6)


@pytest.mark.parametrize("dynamic", [True, False])
def test_an_exported_file_needs_trust_and_equals_the_live_module(lab, tmp_path, dynamic):
    module = nn.Sequential(nn.Linear(3, 8), nn.GELU(), nn.Linear(8, 1))
    shapes = ({0: torch.export.Dim.DYNAMIC},) if dynamic else None
    exported = torch.export.export(module, (torch.tensor(NUMBERS[:2]),), dynamic_shapes=shapes)
    torch.export.save(exported, path := tmp_path / "model.pt2")
    with pytest.raises(Forbidden):
        lab.register(path, NUMBERS)
    from_file, live = (
        values(lab.explain(lab.register(source, NUMBERS, trust=True), NUMBERS, method="deep_shap"))
        for source in (path, module)
    )
    np.testing.assert_allclose(from_file, live, atol=1e-7)


def test_weights_without_code_are_refused_with_the_way_out(lab, tmp_path):
    torch.save(nn.Linear(3, 1).state_dict(), path := tmp_path / "model.pt")
    with pytest.raises(InvalidInput, match="without the code"):
        lab.register(path, NUMBERS, trust=True)


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda _, x: x.sort(1).values[:, 0], "sort"),
        (lambda _, x: torch.stack([r.sum() if r[0] > 0 else r.prod() for r in x]), "export"),
    ],
)
def test_what_has_no_rule_is_named_and_auto_still_answers(lab, forward, named):
    rows = np.random.default_rng(0).normal(size=(4, 16))
    model = lab.register(Net(forward), rows)
    with pytest.raises(InvalidInput, match=named):
        lab.explain(model, rows, method="deep_shap")
    result = lab.explain(model, rows[:1], options={"max_evaluations": 1000})
    assert result["method"] == "kernel_shap"


def test_auto_picks_deep_shap_for_a_wide_network(lab):
    rows = RNG.normal(size=(20, 30))
    assert lab.explain(lab.register(nn.Linear(30, 1), rows), rows)["method"] == "deep_shap"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_a_scikit_learn_mlp_equals_the_same_network_in_torch(lab, activation):
    mlp = MLPRegressor(hidden_layer_sizes=(8,), activation=activation, max_iter=20, random_state=0)
    mlp.fit(NUMBERS, NUMBERS.prod(axis=1))
    (first, last), (shift, bias) = (map(torch.tensor, p) for p in (mlp.coefs_, mlp.intercepts_))
    curve = {"relu": F.relu, "tanh": F.tanh, "logistic": F.sigmoid}[activation]
    twin = Net(lambda _, x: curve(x @ first + shift) @ last + bias)
    ours, twins = (
        values(lab.explain(lab.register(model, NUMBERS), NUMBERS, method="deep_shap"))
        for model in (mlp, twin)
    )
    np.testing.assert_allclose(ours, twins, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_mlp_in_a_pipeline_is_explained_in_its_raw_columns(lab):
    table, labels = data.credit()
    mlp = MLPClassifier((8,), max_iter=10, random_state=0)
    pipeline = make_pipeline(data.impute_and_one_hot(), StandardScaler(), mlp).fit(table, labels)
    model, rows = lab.register(pipeline, table), table[table.isna().any(axis=1)].head(5)
    for method in ("deep_shap", "deeplift"):
        result = lab.explain(model, rows, method=method, units="probability")
        found = attributions(result)
        assert list(found) == list(table)
        total = field(result, "base_value") + found.sum(axis=1)
        np.testing.assert_allclose(total, pipeline.predict_proba(rows)[:, 1], atol=1e-9)


def test_memory_is_bounded_over_rows_and_background(lab):
    rows = RNG.normal(size=(500, 8))
    module = nn.Sequential(nn.Linear(8, 1024), nn.ReLU(), nn.Linear(1024, 1))
    model = lab.register(module, rows, background=500)
    tracemalloc.start()
    lab.explain(model, rows[:200], method="deep_shap")  # all pairs at once would take 400 MB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64 * 2**20
