"""Images of the kinds that a sample may lack, which is often all square RGB photographs."""

from typing import Any

import numpy as np

from whyserve.core.image_files import ORIENTATION
from whyserve.modalities.image.conversion import as_viewed, in_mode

TALL = 37, 64
_LARGEST_SIDE = 1_448  # of a probe, which is then 2 million pixels at most


def textured(image: Any) -> Any:
    """An image in RGB with a pattern over it, so that no change to it goes unnoticed."""
    from PIL import Image

    image = as_viewed(image).copy()
    if image.width * image.height > _LARGEST_SIDE**2:
        image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    blocks = np.random.default_rng(0).integers(256, size=(7, 9, 3), dtype=np.uint8)
    pattern = Image.fromarray(blocks).resize(image.size, Image.Resampling.NEAREST)
    return Image.fromarray(np.asarray(Image.blend(image, pattern, 0.3)))


def probes(image: Any) -> dict[str, Any]:
    """Pillow images by their names, made from one of the sample."""
    from PIL import Image

    plain = textured(image)
    transparent = plain.copy()
    transparent.putalpha(Image.linear_gradient("L").resize(plain.size))
    return {
        "wide": plain.resize((401, 150)),
        "tall": plain.resize(TALL),
        "grey": plain.convert("L"),
        "transparent": transparent,
        "16-bit": in_mode(plain, "I;16"),
        "turned": turned(plain),
    }


def turned(image: Any) -> Any:
    """The image on its side, with the EXIF data that sets it upright."""
    from PIL import Image

    image, exif = image.transpose(Image.Transpose.ROTATE_90), Image.Exif()
    exif[ORIENTATION] = 6
    image.info["exif"] = exif.tobytes()
    return image
