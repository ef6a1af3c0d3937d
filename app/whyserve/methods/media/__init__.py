"""The methods in their forms for words and for pictures."""

from typing import Any

from whyserve.core.method import Method
from whyserve.methods.media.gradients import (
    GradCam,
    PixelDeepLift,
    PixelDeepShap,
    PixelGradients,
    WordDeepLift,
    WordDeepShap,
    WordGradients,
)

__all__ = ["GRADIENT_FORMS", "GradCam"]

GRADIENT_FORMS: dict[str, list[Method[Any]]] = {
    "text": [WordDeepShap(), WordDeepLift(), WordGradients()],
    "image": [PixelDeepShap(), PixelDeepLift(), PixelGradients()],
}
