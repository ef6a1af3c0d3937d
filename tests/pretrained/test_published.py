import asyncio
import json
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision

from tests.pretrained.published import SENTENCES, distilbert, instance, photos, resnet, vit
from tests.support.lab import Lab
from tests.support.servers import ROOT
from whyserve import InvalidInput
from whyserve.core.pixel_maps import by_pixel
from whyserve.service.compare.methods import compare
from whyserve.service.compare.schema import CompareRequest

MEMORY = """
import resource, sys
from tests.pretrained.published import instance, photos
from tests.support.lab import Lab

lab, rows = Lab(sys.argv[1]), [instance(photos()[0])]
lab.explain(sys.argv[2], rows, method="exact_shap", options={"segments": 2})
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
for method in ("kernel_shap", "deep_shap", "integrated_gradients", "grad_cam"):
    lab.explain(sys.argv[2], rows, method=method, timeout_s=600)
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) - before)
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("registry"))


def check(lab, model_id, row, methods, label, probability):
    """Each gives the library's own prediction, adds up, and beats a random order."""
    fields = {"instances": [row], "units": "probability", "timeout_s": 600}
    request = CompareRequest(model_id=model_id, methods=methods, **fields)
    found = json.loads(b"".join(asyncio.run(compare(lab.service, request))))
    for each in found["methods"]:
        (explanation,) = each["explanations"]
        (entry,) = explanation["attributions"]
        assert explanation["output"] == label or len(lab.describe(model_id)["outputs"]) == 2
        own = probability if explanation["output"] == label else 1 - probability
        assert explanation["prediction"] == pytest.approx(own, abs=1e-4)
        if each["method"] not in ("lime", "grad_cam", "integrated_gradients"):
            total = by_pixel(entry).sum() if "picture" in entry else entry["attribution"]
            assert total == pytest.approx(own - explanation["base_value"], abs=1e-3)
    areas = {each["method"]: each["deletion"]["area"] for each in found["methods"]}
    print(areas, found["random"]["area"])
    return {method: area - found["random"]["area"] for method, area in areas.items()}


def test_distilbert(lab):
    pipeline = distilbert()
    model_id = lab.register(pipeline, SENTENCES)
    methods = ["kernel_shap", "lime", "deep_shap", "integrated_gradients"]
    gains = [
        check(lab, model_id, [text], methods, top["label"], top["score"])
        for text, top in zip(SENTENCES, pipeline(SENTENCES), strict=True)
    ]
    for method in methods:
        assert np.mean([gain[method] for gain in gains]) < 0, method


@pytest.fixture(scope="module")
def resnet18(lab):
    return lab.register(resnet(), photos())


def test_resnet(lab, resnet18):
    network, cat = resnet(), photos()[0]
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    scores = network(prepare(cat)[None])[0].softmax(0).detach()
    label = lab.describe(resnet18)["outputs"][scores.argmax()]
    assert "cat" in label
    methods = ["kernel_shap", "lime", "deep_shap", "deeplift", "integrated_gradients", "grad_cam"]
    gains = check(lab, resnet18, instance(cat), methods, label, float(scores.max()))
    assert max(gains.values()) < 0, gains


def test_a_resnet_request_takes_less_than_a_gigabyte(lab, resnet18):
    command = [sys.executable, "-c", MEMORY, lab.registry.path, resnet18]
    print(more := int(subprocess.check_output(command, cwd=ROOT)))
    assert more < 10**9


def test_vit(lab):
    pipeline, coffee = vit(), photos()[1]
    top, model_id = pipeline(coffee)[0], lab.register(pipeline, photos())
    methods = [{"method": "kernel_shap", "options": {"segments": 12, "max_evaluations": 120}}]
    methods += ["deeplift", "grad_cam"]
    gains = check(lab, model_id, instance(coffee), methods, top["label"], top["score"])
    assert max(gains.values()) < 0, gains


def test_a_torchvision_network_with_other_weights_needs_its_preprocessing(lab):
    network, cat = torchvision.models.resnet18().eval(), photos()[0]
    network.load_state_dict(resnet().state_dict())
    with pytest.raises(InvalidInput, match="transform that you predict with"):
        lab.register(network, photos())
    imagenet = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    model_id = lab.register(network, photos(), image={"size": [224, 224], "resize": 256} | imagenet)
    with torch.no_grad():
        logits = network(torchvision.models.ResNet18_Weights.DEFAULT.transforms()(cat)[None])[0]
    (explanation,) = lab.explain(model_id, [instance(cat)], method="deeplift")["explanations"]
    assert explanation["prediction"] == pytest.approx(float(logits.max()), abs=1e-4)
