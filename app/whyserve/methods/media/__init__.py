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
from whyserve.methods.media.sampled import over_parts
from whyserve.methods.media.superpixels import Superpixels
from whyserve.methods.media.words import WordsOfRow

__all__ = ["PICTURE_METHODS", "TEXT_METHODS", "GradCam"]

TEXT_METHODS: list[Method[Any]] = [
    *over_parts(WordsOfRow),
    WordDeepShap(),
    WordDeepLift(),
    WordGradients(),
]
PICTURE_METHODS: list[Method[Any]] = [
    *over_parts(Superpixels),
    PixelDeepShap(),
    PixelDeepLift(),
    PixelGradients(),
]
