import numpy as np
import pytest
import torch
from captum.attr import LayerGradCam
from torch import nn

from tests.formats.images.sweep import awaken, drawn_pipeline
from tests.modalities.models import only, photos
from whyserve import Explainer
from whyserve.core.pixel_maps import by_pixel
from whyserve.gradients.autograd.grad_cam import class_map


def unpadded(*convolutions):
    torch.manual_seed(0)
    layers = [layer for each in convolutions for layer in (nn.Conv2d(*each), nn.ReLU())]
    return awaken(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)))


def check_proportional(maps, truths):
    """Each output's map against a coarse one."""
    for found, coarse in zip(maps, truths, strict=True):
        truth = nn.functional.interpolate(coarse.detach(), found.shape, mode="bilinear")[0, 0]
        expected = truth.numpy() * coarse.numel() / found.size
        np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max() + 1e-12)
    assert any(found.any() for found in maps)


@pytest.mark.parametrize(
    "convolutions",
    [
        [(3, 6, 5), (6, 8, 5)],
        [(3, 6, 3, (1, 2)), (6, 8, (3, 1), (4, 1))],
        [(3, 6, 5, 2), (6, 8, (14, 3))],
    ],
    ids=["unpadded", "uneven strides", "a strip"],
)
def test_an_oblong_input_gets_captums_map(convolutions):
    network, image = unpadded(*convolutions), photos()[0].resize((96, 32))
    explainer = Explainer(network, photos()[:2], image={"size": [32, 96]})
    result = explainer.explain(image, method="grad_cam", outputs=["0", "1", "2"])
    tensor = torch.tensor(np.asarray(image) / 255).permute(2, 0, 1)[None].float()
    peer = LayerGradCam(network, network[3])
    check_proportional(
        [by_pixel(only(result, output)[1]) for output in range(3)],
        [peer.attribute(tensor, output, relu_attributions=True) for output in range(3)],
    )


def test_features_that_the_output_does_not_read_are_passed_over():
    network, side, image = unpadded((3, 8, 3)), nn.Conv2d(8, 2, 3), torch.rand(3, 12, 20)

    def with_a_side_head(batch):
        side(features := network[:2](batch))
        return network[2:](features)

    peer = LayerGradCam(network, network[1])
    check_proportional(
        [class_map(with_a_side_head, image, output)[0, 0].numpy() for output in range(3)],
        [peer.attribute(image[None], output, relu_attributions=True) for output in range(3)],
    )


@pytest.mark.parametrize(
    ("name", "layer", "extra_tokens"),
    [
        ("ViT", "layernorm_before", 1),
        ("Dinov2WithRegisters", "registers.layernorm", 5),
        ("Swin", "swin.layernorm", 0),
        ("ConvNext", "convnext.encoder.stages.1", None),
        ("MobileViT", "conv_1x1_exp", None),
    ],
)
def test_each_family_gets_the_map_of_its_last_features(name, layer, extra_tokens):
    network, image, kept = drawn_pipeline(name).model, torch.rand(3, 32, 32), []
    *_, module = (each for path, each in network.named_modules() if path.endswith(layer))
    hook = module.register_forward_hook(lambda *call: kept.append(call[2]))
    scores, truths = network(image[None]).logits[0], []
    hook.remove()
    for score in scores:
        pair = kept[0], torch.autograd.grad(score, kept[0], retain_graph=True)[0]
        if extra_tokens is not None:
            pair = [each[:, extra_tokens:].mT.unflatten(2, (4, 4)) for each in pair]
        truths.append((pair[0] * pair[1].mean((2, 3), keepdim=True)).sum(1, keepdim=True).relu())
    maps = [class_map(lambda batch: network(batch).logits, image, at)[0, 0] for at in range(3)]
    check_proportional([each.numpy() for each in maps], truths)
