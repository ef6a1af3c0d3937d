"""Tiny image networks of many architectures, and the check that each must pass."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from tests.modalities.models import as_tensor, only, photos, values_of
from tests.support.truth import shapley_values
from whyserve import Explainer
from whyserve.core.arrays import unpacked

SIDE = 32
_VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_VIT |= {"intermediate_size": 24, "image_size": SIDE, "patch_size": 8}
_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
_SWIN = {"image_size": SIDE, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2]}
_PYRAMID = _STAGES | {"num_encoder_blocks": 2, "patch_sizes": [4, 2], "strides": [4, 2]}
_PVT = _PYRAMID | {"num_attention_heads": [1, 2], "mlp_ratios": [1, 1]}

# By the stem of its classes' names: its processor's stem, and its configuration.
ARCHITECTURES = {
    "ViT": ("ViT", _VIT),
    "DeiT": ("DeiT", _VIT),
    "Beit": ("Beit", _VIT),
    "Data2VecVision": ("Beit", _VIT),
    "Dinov2": ("Bit", _VIT),
    "Dinov2WithRegisters": ("Bit", _VIT),
    "IJepa": ("ViT", _VIT),
    "CLIP": ("CLIP", {"vision_config": _VIT}),
    "Siglip": ("Siglip", {"vision_config": _VIT}),
    "Swin": ("ViT", _SWIN | {"window_size": 4}),
    "Swinv2": ("ViT", _SWIN | {"window_size": 4}),
    "FocalNet": ("Bit", _SWIN | _STAGES | {"focal_levels": [1, 1], "focal_windows": [3, 3]}),
    "ResNet": ("ConvNext", _STAGES | {"embedding_size": 8}),
    "RegNet": ("ConvNext", _STAGES | {"embedding_size": 8, "groups_width": 4}),
    "Bit": ("Bit", {"hidden_sizes": [32, 64], "depths": [1, 1], "num_groups": 2}),
    "ConvNext": ("ConvNext", _STAGES | {"num_stages": 2}),
    "ConvNextV2": ("ConvNext", _STAGES | {"num_stages": 2}),
    "EfficientNet": (
        "EfficientNet",
        {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
    ),
    "MobileNetV1": ("MobileNetV1", {"depth_multiplier": 0.1}),
    "MobileNetV2": ("MobileNetV2", {"depth_multiplier": 0.1, "finegrained_output": False}),
    "MobileViT": (
        "MobileViT",
        {
            "hidden_sizes": [8, 8, 8],
            "neck_hidden_sizes": [4, 4, 8, 8, 8, 8, 16],
            "output_stride": 8,
        },
    ),
    "PoolFormer": ("PoolFormer", _PYRAMID | {"padding": [0, 0]}),
    "Pvt": ("Pvt", _PVT | {"image_size": SIDE, "sequence_reduction_ratios": [2, 1]}),
    "Segformer": ("Segformer", _PVT | {"sr_ratios": [2, 1]}),
    "Levit": (
        "Levit",
        {"image_size": SIDE, "hidden_sizes": [16, 24, 32], "depths": [1, 1, 1]}
        | {"num_attention_heads": [1, 1, 1], "key_dim": [8, 8, 8]},
    ),
    "Perceiver": (
        "Perceiver",
        {"image_size": SIDE, "num_latents": 4, "d_latents": 16, "d_model": 512}
        | {"num_self_attends_per_block": 1, "num_self_attention_heads": 1}
        | {"num_cross_attention_heads": 1},
    ),
}
_SQUARE = {"height": SIDE, "width": SIDE}


def awaken(network, transform=as_tensor):
    """Random weights under which every layer matters, and its outputs differ by image."""
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if weight.ndim > 1 and not name.endswith(("token", "embeddings", "gamma")):
                weight.normal_(0, weight[0].numel() ** -0.5)
            elif not weight.any() or weight.abs().max() < 1e-3:
                weight.normal_(0, 0.3)
        norms = [each for each in network.eval().modules() if hasattr(each, "running_mean")]
        for norm in norms:
            norm.train().momentum = 1.0
            norm.weight.fill_(1)
            norm.bias.fill_(1)  # with half of its units off, a deep one would magnify rounding
        if norms:
            network(torch.stack([transform(photo) for photo in photos()]))
    return network.eval()


def drawn_pipeline(name, seed=0, *, backend="Pil", settings=None, **processing):
    """`backend` is the ending of the processor's class: "" for the one that uses torchvision."""
    rng, (reader, fields) = np.random.default_rng([seed, *name.encode()]), ARCHITECTURES[name]
    torch.manual_seed(seed)
    labels = {at: f"label {at}" for at in range(rng.choice([1, 2, 3, 7]) if seed else 3)}
    kind = rng.choice([None, "multi_label_classification", "regression"]) if seed else None
    config = getattr(transformers, f"{name}Config")(
        **fields, id2label=labels, num_labels=len(labels), problem_type=kind
    )
    ending = "Learned" * (name == "Perceiver")
    network = getattr(transformers, f"{name}ForImageClassification{ending}")(config)

    processor = getattr(transformers, f"{reader}ImageProcessor{backend}")
    by_edge = "shortest_edge" in processor.size
    spare = 8 * bool(
        getattr(processor, "do_center_crop", False) and reader not in ("PoolFormer", "Levit")
    )
    own = {"size": {"shortest_edge": SIDE + spare} if by_edge else _SQUARE, "crop_size": _SQUARE}
    own |= {"resample": int(rng.choice([0, 1, 2, 3] if seed else [3]))}
    own |= {"image_mean": rng.uniform(0.3, 0.6, 3).tolist()}
    own |= {"image_std": rng.uniform(0.3, 0.6, 3).tolist()}
    if settings is None:
        chosen = rng.choice([None, None, "sigmoid", "none"]) if seed else None
        settings = {"function_to_apply": chosen} if chosen else {}
    processor = processor(**own | processing)
    awaken(network, lambda image: processor(image, return_tensors="pt")["pixel_values"][0])
    return transformers.pipeline(
        "image-classification", network, image_processor=processor, device="cpu", **settings
    )


def check_against_brute_force(explainer, image, transform, score, output, units):
    """`score` gives one output for a batch of the tensors that `transform` makes of images."""
    fields = {"method": "exact_shap", "options": {"segments": 4, "absent": "black"}}
    result = explainer.explain(image, outputs=[output], units=units, **fields)
    explanation, entry = only(result)
    labels, tensor = torch.tensor(unpacked(entry["segments"]).astype(int)), transform(image)
    black = transform(Image.new("RGB", (64, 64)))
    black = black[:, black.shape[1] // 2, black.shape[2] // 2, None, None]

    def worth(masks):
        with torch.no_grad():
            batch = torch.where(torch.tensor(masks > 0)[:, None, labels], tensor, black)
            return score(batch).double().numpy()

    whole = worth(np.ones((1, len(entry["parts"]))))[0]
    truth = shapley_values(worth, len(entry["parts"]))
    allowed = 2e-5 * max(1, abs(whole))
    assert len(truth) > 1
    assert np.abs(truth).max() > 10 * allowed, "the network must tell the images apart"
    assert explanation["prediction"] == pytest.approx(whole, abs=allowed)
    np.testing.assert_allclose(values_of(entry), truth, atol=allowed)
    return explanation["prediction"]


def check_gradient_methods(explainer, image, output, network):
    """Both run, and DeepLIFT adds up."""
    _, entry = only(explainer.explain(image, method="grad_cam", outputs=[output]))
    assert unpacked(entry["map"]).min() >= 0
    result = explainer.explain(image, method="deeplift", outputs=[output])
    explanation, entry = only(result)
    allowed = 2e-3 * np.abs(unpacked(entry["map"])).sum() + 1e-5
    assert abs(explanation["residual"]) <= allowed, type(network).__name__


def check_pipeline(pipeline):
    """It is registered on square images, and asked about an oblong one."""
    explainer = Explainer(pipeline, [photo.resize((SIDE, SIDE)) for photo in photos()[:3]])
    image, config = photos()[1].resize((71, 45)), pipeline.model.config
    best = pipeline(image)[0]

    def transform(image):
        return pipeline.preprocess(image)["pixel_values"][0]

    def score(batch):
        answers = (
            pipeline.postprocess(
                pipeline.model(pixel_values=tensor[None]),
                **pipeline._postprocess_params | {"top_k": 7},
            )
            for tensor in batch
        )
        return torch.tensor(
            [e["score"] for own in answers for e in own if e["label"] == best["label"]]
        )

    chosen = pipeline._postprocess_params.get("function_to_apply")
    is_raw = chosen.value == "none" if chosen else config.problem_type == "regression"
    units = None if is_raw else "probability"
    found = check_against_brute_force(explainer, image, transform, score, best["label"], units)
    assert found == pytest.approx(best["score"], abs=2e-5 * max(1, abs(found)))
    check_gradient_methods(explainer, image, best["label"], pipeline.model)
