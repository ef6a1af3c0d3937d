"""A method is listed as usable only once it has run on the model."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from whyserve import InvalidInput

IMAGES = [
    *map(Image.fromarray, np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype="u1"))
]


def unusable(lab, model_id):
    methods = lab.describe(model_id)["methods"]
    reasons = {name: each["reason"] for name, each in methods.items() if not each["usable"]}
    return {name: reason for name, reason in reasons.items() if "at registration" in reason}


class Features(nn.Module):
    def __init__(self, step):
        super().__init__()
        torch.manual_seed(0)
        self.convolution, self.step, self.last = nn.Conv2d(3, 2, 3), step, nn.Linear(72, 2)

    def forward(self, x):
        return self.last(self.step(self.convolution(x).relu()).flatten(1))


def test_a_plain_network_keeps_every_method(lab):
    model_id = lab.register(Features(nn.Identity()), IMAGES, image={"size": [8, 8]})
    assert unusable(lab, model_id) == {}
    assert lab.describe(model_id)["methods"]["grad_cam"]["usable"]


def test_methods_that_need_a_missing_gradient_are_off(lab):
    network = Features(lambda x: torch.special.zeta(x + 2, 1.0))  # torch has no derivative for it
    model_id = lab.register(network, IMAGES, image={"size": [8, 8]})
    assert unusable(lab, model_id).keys() >= {"deep_shap", "deeplift", "integrated_gradients"}
    row = lab.describe(model_id)["samples"][0]
    with pytest.raises(InvalidInput, match="zeta") as refused:
        lab.explain(model_id, [row], method="deeplift")
    assert refused.value.code == "method_not_usable"
    assert lab.describe(model_id)["auto"] == "kernel_shap"


def test_values_that_are_far_from_adding_up_are_not_offered(lab):
    model_id = lab.register(Features(lambda x: (20 * x).sin()), IMAGES[:2], image={"size": [8, 8]})
    assert "missed the prediction" in unusable(lab, model_id)["deeplift"]


def stay(rows):
    if (rows.leaves < rows.arrives).any():
        raise ValueError("left before arriving")
    return rows.leaves - rows.arrives + rows.guests


def test_a_model_that_refuses_mixed_rows_is_listed_so_and_still_serves_groups(lab):
    days = np.arange(1000.0, 1300.0, 10)
    table = pd.DataFrame({"arrives": days, "leaves": days + 2, "guests": days % 3})
    model_id = lab.register(stay, table)
    off = unusable(lab, model_id)
    assert off.keys() >= {"exact_shap", "kernel_shap", "lime", "permutation"}
    assert "left before arriving" in off["lime"]
    groups = {"dates": ["arrives", "leaves"]}
    assert lab.explain(model_id, table[:1], groups=groups)["explanations"][0]["exact"]
    assert unusable(lab, lab.register(stay, table, groups=groups)) == {}
