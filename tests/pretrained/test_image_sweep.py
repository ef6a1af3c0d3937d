"""The sweep's part that needs timm and torchvision. It downloads nothing."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from torchvision import transforms
from torchvision.transforms import v2

from tests.formats.images import sweep
from tests.modalities.models import convolutions, only, photos
from whyserve import Explainer, InvalidInput

_VIT = {"img_size": 64, "embed_dim": 24, "depth": 2, "num_heads": 2}
_NARROW = {"dims": (8, 16, 24, 32), "depths": (1, 1, 1, 1)}
TIMM = {
    "test_resnet": {},
    "test_efficientnet": {},
    "test_efficientnet_gn": {},
    "test_byobnet": {},
    "test_nfnet": {},
    "test_convnext": {},
    "test_mambaout": {},
    "convnextv2_atto": _NARROW,
    "mobilenetv3_small_050": {},
    "regnety_002": {},
    "densenet121": {"growth_rate": 4, "block_config": (1, 2, 1)},
    "skresnet18": {"layers": (1, 1, 1, 1)},
    "poolformer_s12": {},
    "mobilevit_xxs": {},
    "vit_tiny_patch16_224": _VIT,
    "deit_tiny_distilled_patch16_224": _VIT,
    "beit_base_patch16_224": _VIT,
    "eva02_tiny_patch14_224": _VIT | {"patch_size": 16},
    "cait_xxs24_224": _VIT,
    "xcit_nano_12_p16_224": _VIT | {"embed_dim": 32},
    "swin_tiny_patch4_window7_224": {"img_size": 64, "embed_dim": 8, "window_size": 4}
    | {"depths": (1, 2), "num_heads": (1, 2)},
    "pvt_v2_b0": {"depths": (1, 1, 1, 1)},
    "mixer_s16_224": {"img_size": 64},
    "resmlp_12_224": {"img_size": 64},
}
WITHOUT_TORCHVISION = """
import pickle, sys
sys.modules["torchvision"] = sys.modules["timm"] = None
explainer, image = pickle.load(sys.stdin.buffer)
result = explainer.explain(image, method="deeplift", units="probability")
print(result["explanations"][0]["prediction"])
"""


def drawn_network(name, seed, **config):
    rng, fields = np.random.default_rng([seed, *name.encode()]), TIMM[name]
    torch.manual_seed(seed)
    network = timm.create_model(name, num_classes=4, **fields)
    drawn = {
        "input_size": (3, 64, 64 if "img_size" in fields else int(rng.choice([64, 96]))),
        "crop_mode": str(rng.choice(["center", "squash", "border"])),
        "crop_pct": float(rng.choice([0.875, 0.95, 1.0, 1.15])),
        "interpolation": str(rng.choice(["bilinear", "bicubic", "lanczos", "nearest", "box"])),
    }
    network.pretrained_cfg |= drawn | config
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    return sweep.awaken(network, transform), transform


def check_network(network, transform, /, units="probability", **spec):
    """It is registered on square images, and asked about oblong ones."""
    explainer = Explainer(network, [photo.resize((50, 50)) for photo in photos()[:3]], **spec)
    best = int(network(transform(photos()[1])[None]).argmax())

    def score(batch):
        return (network(batch).softmax(1) if units == "probability" else network(batch))[:, best]

    for size in ((131, 77), (45, 70)):
        image = photos()[1].resize(size)
        sweep.check_against_brute_force(explainer, image, transform, score, str(best), units)
    sweep.check_gradient_methods(explainer, image, str(best), network)
    return explainer


def served_without_torchvision(explainer, image):
    command, given = [sys.executable, "-c", WITHOUT_TORCHVISION], pickle.dumps((explainer, image))
    return float(subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("name", TIMM)
def test_a_drawn_timm_network_gives_its_own_answer_and_brute_force_values(name):
    check_network(*drawn_network(name, seed=0))


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("width", [64, 96])
def test_each_crop_mode_is_described_without_timm(crop_mode, width):
    config = {"crop_mode": crop_mode, "crop_pct": 0.9, "interpolation": "bicubic"}
    explainer = check_network(*drawn_network("test_resnet", 0, input_size=(3, 64, width), **config))
    assert explainer._snapshot.loaded.version.manifest.settings["image"]["crop_mode"] == crop_mode


def test_a_grey_network_with_a_data_config_for_colour_is_refused_by_name():
    with pytest.raises(InvalidInput, match="in_chans=1"):
        Explainer(timm.create_model("test_resnet", in_chans=1), photos()[:2])


@pytest.mark.parametrize("name", sweep.ARCHITECTURES)
def test_a_drawn_pipeline_beside_torchvision_gives_its_own_answer(name):
    sweep.check_pipeline(sweep.drawn_pipeline(name, seed=4, backend=""))


@pytest.mark.parametrize("name", ["ConvNext"])
def test_a_pipeline_registered_beside_torchvision_is_served_without_it(name):
    pipeline, image = sweep.drawn_pipeline(name, backend=""), photos()[1].resize((171, 93))
    found = served_without_torchvision(Explainer(pipeline, photos()[:3]), image)
    assert pipeline.image_processor.backend == "torchvision"
    assert found == pytest.approx(pipeline(image)[0]["score"], abs=1e-6)


def test_a_pipeline_around_a_timm_network():
    network, _ = drawn_network("test_resnet", 0)
    own = network.pretrained_cfg | {"crop_mode": "squash", "crop_pct": 0.9}
    config = transformers.TimmWrapperConfig(
        architecture="test_resnet", num_labels=4, pretrained_cfg=own
    )
    wrapper = transformers.TimmWrapperForImageClassification(config).eval()
    wrapper.timm_model.load_state_dict(network.state_dict())
    reader = transformers.TimmWrapperImageProcessor(own, "test_resnet")
    pipeline = transformers.pipeline("image-classification", wrapper, image_processor=reader)
    sweep.check_pipeline(pipeline)


@pytest.mark.parametrize(
    "steps",
    [
        [torchvision.models.EfficientNet_B1_Weights.IMAGENET1K_V2.transforms()],
        [transforms.ToTensor(), transforms.Resize((30, 44)), transforms.Normalize(0.5, 0.2)],
        [transforms.Resize(40), transforms.Grayscale(3), v2.CenterCrop(36), transforms.ToTensor()],
        [v2.ToImage(), v2.Resize(32), v2.CenterCrop(32), v2.ToDtype(torch.float32, scale=True)],
    ],
)
def test_a_torchvision_transform_is_served_as_it_is(steps):
    transform = transforms.Compose(steps)
    check_network(sweep.awaken(convolutions()), transform, "margin", transform=transform)


def test_torchvisions_published_weights_bring_their_own_steps(tmp_path, monkeypatch):
    """A stand-in for the downloaded file. These weights scale to 232, where most take 256."""
    weights = torchvision.models.ShuffleNet_V2_X1_5_Weights.DEFAULT
    network = sweep.awaken(torchvision.models.shufflenet_v2_x1_5(), weights.transforms())
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (folder := tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(network.state_dict(), folder / weights.url.rpartition("/")[2])
    explanation, _ = only(Explainer(network, photos()[:2]).explain(photos()[2], method="grad_cam"))
    own = network(weights.transforms()(photos()[2])[None]).max().item()
    assert explanation["prediction"] == pytest.approx(own, 1e-4)
