"""What a timm or torchvision network says of its own images and classes."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64
from whyserve.formats.base import comes_from
from whyserve.formats.images.preprocessing import Described
from whyserve.formats.images.probes import probes
from whyserve.modalities.image.conversion import as_viewed
from whyserve.modalities.image.parse import decoded
from whyserve.model.spec import ImageSpec

Transform = Callable[[Any], Any]  # from a Pillow image to a tensor


def carried_preprocessing(model: Any, given: Sequence[Any]) -> ImageSpec | Transform | None:
    """`given` is the data. A spec comes before a transform, which needs its library."""
    if comes_from(model, "timm"):
        return _of_timm(model, given)
    if not comes_from(model, "torchvision"):
        return None
    if weights := _published_weights(model):
        own = weights.transforms()
        fields = {"size": own.crop_size * 2, "resize": own.resize_size[0]}
        fields |= {"mean": own.mean, "std": own.std, "interpolation": own.interpolation.value}
        return _plainest(fields, own, given)
    raise InvalidInput.at(
        ["spec", "transform"],
        "a torchvision network doesn't carry its preprocessing, and these weights aren't published "
        "ones. Give the transform that you predict with, or describe it in `image`",
    )


def _of_timm(model: Any, given: Sequence[Any]) -> ImageSpec | Transform:
    from timm.data import create_transform, resolve_model_data_config

    own = resolve_model_data_config(model)
    channels, *size = own["input_size"]
    if getattr(model, "in_chans", channels) != channels:
        message = f"the network was made with in_chans={model.in_chans}, and its data config is for"
        raise InvalidInput.at(["spec", "image"], f"{message} {channels}; give this or `transform`")
    height, width = (math.floor(side / own["crop_pct"]) for side in size)
    fields = {name: own[name] for name in ("mean", "std", "interpolation", "crop_mode")}
    fields |= {"size": size, "resize": height if height == width else (height, width)}
    return _plainest(fields, create_transform(**own), given)


def _plainest(
    fields: dict[str, Any], own: Transform, given: Sequence[Any]
) -> ImageSpec | Transform:
    """The spec with these fields, if it gives the tensors of the model's own transform."""
    try:
        steps = Described(spec := ImageSpec(**fields))
    except ValidationError:
        return own
    files = [*map(as_b64, given)]
    made = probes(decoded(files[0]))
    for image in chain(map(decoded, files), [made["wide"], made["tall"]]):
        image = as_viewed(image).convert("L" if len(spec.mean) == 1 else "RGB")
        theirs, ours = own(image).numpy(), steps.tensor(steps.seen(image))
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, atol=1e-5):
            return own
    return spec


def _published_weights(model: Any) -> Any:
    """torchvision's own weights that a classifier holds, found among those that it downloaded."""
    import torch
    from torchvision import models

    count, held = sum(each.numel() for each in model.parameters()), model.state_dict()
    for name in models.list_models(models):
        for weights in models.get_model_weights(name):
            file = Path(torch.hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])
            if weights.meta["num_params"] == count and file.is_file():
                saved = torch.load(file, map_location="cpu", weights_only=True)
                shared = saved.keys() & held.keys()
                if shared and all(saved[key].equal(held[key].cpu()) for key in shared):
                    return weights
    return None


def class_names(model: Any) -> list[str] | None:
    if not comes_from(model, "timm"):
        return None
    from timm.data import ImageNetInfo, infer_imagenet_subset

    own = getattr(model, "pretrained_cfg", {}).get("label_names")
    if isinstance(own, list | tuple) and len(own) == model.num_classes:
        return told_apart([*map(str, own)])
    if not (subset := infer_imagenet_subset(model)):
        return None
    info = ImageNetInfo(subset)
    return told_apart([info.index_to_description(at) for at in range(info.num_classes())])


def told_apart(names: Sequence[str]) -> list[str]:
    """Class names, with a position after any that repeats: ImageNet has two cranes."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(names)]
