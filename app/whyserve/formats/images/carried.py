"""What a timm or torchvision network says of its own images and classes."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from whyserve.core.errors import DataWarning, InvalidInput
from whyserve.formats.base import comes_from
from whyserve.formats.images.preprocessing import Preprocessing
from whyserve.model.spec import ImageSpec

_IMAGENET = ImageSpec(
    size=(224, 224), resize=256, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]
)


def carried_preprocessing(model: Any) -> ImageSpec | None:
    if comes_from(model, "timm"):
        from timm.data import resolve_model_data_config

        own = resolve_model_data_config(model)
        size = own["input_size"][1:]
        return ImageSpec(
            size=size,
            mean=own["mean"],
            std=own["std"],
            interpolation=own["interpolation"],
            resize=max(int(size[0] / own["crop_pct"]), *size),
        )
    if not comes_from(model, "torchvision"):
        return None
    warnings.warn(
        "A torchvision network doesn't carry its preprocessing, so ImageNet's usual one is used: "
        "the shorter side to 256, and the middle 224. Give `image` if its weights had another.",
        DataWarning,
        stacklevel=2,
    )
    return _IMAGENET


def check_against_timm(model: Any, steps: Preprocessing, images: Sequence[Any]) -> None:
    if not comes_from(model, "timm"):
        return
    from timm.data import create_transform, resolve_model_data_config

    own = create_transform(**resolve_model_data_config(model))
    for image in images:
        if not np.allclose(own(image).numpy(), steps.normalized(steps.seen(image)), atol=1e-5):
            raise InvalidInput(
                "This network's own preprocessing is not a resize and a cut from the middle. "
                "Register a function from images to scores.",
                code="unfaithful_model",
            )


def class_names(model: Any) -> list[str] | None:
    if not comes_from(model, "timm"):
        return None
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if not (subset := infer_imagenet_subset(model)):
        return None
    info = ImageNetInfo(subset)
    return told_apart([info.index_to_description(at) for at in range(info.num_classes())])


def told_apart(names: Sequence[str]) -> list[str]:
    """Class names, with a position after any that repeats: ImageNet has two cranes."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(names)]
