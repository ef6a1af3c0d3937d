"""Networks off the CPU, with stand-ins for a GPU.

`meta` refuses to mix with the CPU's tensors. `cpu:0` holds real values, and takes a GPU's path.
"""

from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from tests.modalities.models import IMAGE, convolutions, instance, only, photos, text_pipeline
from tests.support.zoo import Net, field
from whyserve import InvalidInput, Unavailable
from whyserve.core.errors import Unsupported
from whyserve.formats.torch import model as torch_model
from whyserve.formats.torch.ids import UnknownId, call_checked
from whyserve.formats.torch.modules import private_copy
from whyserve.formats.transformers import texts as transformer_models
from whyserve.registry.loading import open_model

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")

GPU = torch.device("cpu:0")
IDS = np.column_stack([np.arange(30) % 5, np.arange(30) % 3]).astype(np.float32)
FORMS = ["graph", "pickle", "script", "export"]


class Kernels(TorchDispatchMode):
    """Counts the kernels that fail. On a GPU, each would ruin the process."""

    failures = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        try:
            return func(*args, **kwargs or {})
        except (IndexError, RuntimeError):
            self.failures += 1
            raise


def register(lab, module, form, data=IDS):
    if form == "graph":
        return lab.register(module, data)
    example = (torch.tensor(data[:5]),)
    if form == "script":
        module = torch.jit.script(module)
    elif form == "export":
        module = torch.export.export(module, example, dynamic_shapes=({0: torch.export.Dim.AUTO},))
    with patch("whyserve.formats.torch.exporting.to_program", side_effect=Unsupported("no graph")):
        return lab.register(module, data)


LOOKUPS = {
    "embedding": lambda table, ids: F.embedding(ids, table),
    "embedding with a largest norm": lambda table, ids: F.embedding(ids, table, max_norm=9.0),
    "bag": lambda table, ids: F.embedding_bag(ids[None], table),
    "bag by maximum": lambda table, ids: F.embedding_bag(ids[None], table, mode="max"),
    "one-hot": lambda table, ids: F.one_hot(ids, 5),
    "subscript": lambda table, ids: table[ids],
    "subscript of a later axis": lambda table, ids: table.T[:, ids],
    "subscript after a mask": lambda table, ids: table.T[None][torch.eye(1, 3).bool(), ids],
    "assignment": lambda table, ids: table.index_put_([ids], torch.zeros(())),
    "index_select": lambda table, ids: table.T.index_select(-1, ids),
    "index_fill": lambda table, ids: table.index_fill(0, ids, 0),
    "gather": lambda table, ids: table.gather(0, ids[:, None]),
    "scatter": lambda table, ids: table.scatter_(0, ids[:, None], 0),
    "take": lambda table, ids: table[:, 0].take(ids),
}


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
@pytest.mark.parametrize("name", LOOKUPS)
def test_exactly_the_ids_that_torch_refuses_are_stopped_before_the_kernel(name, mode):
    for last in (-6, -5, -1, 0, 4, 5):
        arguments = torch.ones(5, 3), torch.tensor([1, last])
        with mode():
            try:
                expected = LOOKUPS[name](*arguments)
            except (IndexError, RuntimeError):
                with Kernels() as kernels, pytest.raises((UnknownId, RuntimeError)):
                    call_checked(GPU, LOOKUPS[name], *arguments)
                assert not kernels.failures, last
            else:
                assert torch.equal(call_checked(GPU, LOOKUPS[name], *arguments), expected)


class Shifted(nn.Module):
    """The second column's ids follow the first's in one table."""

    def __init__(self):
        super().__init__()
        self.table = nn.EmbeddingBag(8, 1, mode="sum")
        self.starts = torch.tensor([0, 5])

    def forward(self, x):
        return self.table(x.long() + self.starts)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("device", [torch.device("cpu"), GPU], ids=str)
def test_an_unknown_id_is_refused_by_row_and_column(lab, monkeypatch, form, device):
    model = register(lab, module := Shifted(), form)
    monkeypatch.setattr(torch_model, "device", lambda: device)
    with Kernels() as kernels:
        for row, cause in [([-1, 0], "id -1 in 'x0'"), ([0, 3], "id 8, .* from 3 in 'x1'")]:
            with pytest.raises(InvalidInput, match=rf"instances\.1: .*{cause}"):
                lab.explain(model, [[1, 1], row, [2, 2]], method="exact_shap")
    assert device != GPU or not kernels.failures
    result = lab.explain(model, [[4, 2]], method="exact_shap")
    assert field(result, "prediction")[0] == pytest.approx(module(torch.tensor([[4, 2]])).item())


def test_a_crossed_id_blames_the_column_that_left_its_range(lab):
    module = Net(lambda m, x: m[0]((3 * x[:, 0] + x[:, 1]).long()), nn.Embedding(15, 1))
    with pytest.raises(InvalidInput, match="id 15, which it computes from 5 in 'x0'"):
        lab.explain(lab.register(module, IDS), [[5, 0]], method="deep_shap")


@pytest.mark.parametrize("method", ["deep_shap", "deeplift", "integrated_gradients"])
@pytest.mark.parametrize("unknown", [-1, 99])
def test_an_unknown_id_in_a_baseline_is_refused(lab, method, unknown):
    row = [unknown, 0]
    given = {"background": [row]} if method == "deep_shap" else {"options": {"reference": row}}
    with pytest.raises(InvalidInput, match=f"no embedding for the id {unknown} in 'x0'"):
        lab.explain(lab.register(Shifted(), IDS), [[1, 1]], method=method, **given)


@pytest.mark.parametrize("table", ["word_embeddings", "position_embeddings"])
def test_a_transformers_token_and_position_ids_are_checked(lab, monkeypatch, table):
    version = lab.registry.get(lab.register(text_pipeline(), ["the screen", "lovely"]))
    monkeypatch.setattr(transformer_models, "device", lambda: GPU)
    model = open_model(version)
    setattr(model._network.bert.embeddings, table, nn.Embedding(7, 16))
    with Kernels() as kernels, pytest.raises(InvalidInput, match="ids from 0 to 6"):
        model.logits_of([["the screen is lovely and the screen was slow"]])
    assert not kernels.failures


@pytest.mark.parametrize("failure", [torch.AcceleratorError, torch.OutOfMemoryError])
def test_a_failing_device_is_not_blamed_on_the_rows(lab, failure):
    model = lab.register(Shifted(), IDS)
    lab.explain(model, [[1, 1]], method="exact_shap")
    with (
        patch("whyserve.formats.torch.program.Program.values", side_effect=failure("CUDA error")),
        pytest.raises(Unavailable, match="The device cpu failed"),
    ):
        lab.explain(model, [[1, 2]], method="exact_shap")


class Attributes(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.device = nn.Linear(2, 2), torch.device("cpu")
        self.plain, self.listed = torch.ones(2), [torch.ones(2)]
        self.named = {"scale": torch.ones(2)}

    def forward(self, x):
        made = torch.arange(2, device=x.device)
        return self.layer(x) * self.plain + self.listed[0] * self.named["scale"] + made


@pytest.mark.parametrize("form", FORMS)
def test_plain_tensors_move_with_their_module(lab, monkeypatch, form):
    version = lab.registry.get(register(lab, Attributes(), form))
    monkeypatch.setattr(torch_model, "device", lambda: torch.device("meta"))
    scores = open_model(version).forward(torch.zeros(3, 2, device="meta"), "value")
    assert (scores.device.type, scores.shape) == ("meta", (3, 2))


def test_tensors_within_other_objects_and_device_attributes_move_too(lab, monkeypatch):
    module = Net(lambda m, x: x.to(m.device) * m.settings.scale[0])
    module.layers.settings = SimpleNamespace(scale=(torch.ones(2),))
    module.layers.device = torch.device("cpu")
    version = lab.registry.get(register(lab, module, "pickle"))
    monkeypatch.setattr(torch_model, "device", lambda: torch.device("meta"))
    assert open_model(version).forward(torch.zeros(3, 2, device="meta"), "value").is_meta


def test_a_copy_drops_a_tensors_history_and_shares_no_memory():
    module = Attributes()
    module.cached = module.layer(torch.ones(2))
    copied = private_copy(module)
    copied.listed[0].zero_()
    assert copied.cached.grad_fn is None and module.listed[0].all()


@pytest.mark.parametrize("method", ["deeplift", "integrated_gradients", "grad_cam"])
def test_the_check_leaves_an_images_gradients_as_they_are(lab, monkeypatch, method):
    maps = []
    for device in (torch.device("cpu"), GPU):
        model = lab.register(convolutions(), photos(), image=IMAGE)
        monkeypatch.setattr(torch_model, "device", lambda device=device: device)
        maps.append(only(lab.explain(model, [instance(photos()[0])], method=method))[1]["map"])
    assert maps[0] == maps[1]
