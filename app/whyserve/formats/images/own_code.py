"""Find which images the owner's function or transform takes as they are, by trying each kind."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from whyserve.core.errors import InvalidInput
from whyserve.core.image_files import as_b64
from whyserve.formats.images.forms import ARRAY_FORMS, FILE_FORMS, Form, applied, form_of
from whyserve.formats.images.probes import TALL, probes, textured, turned
from whyserve.modalities.image.conversion import Conversion, as_viewed, in_mode, is_lost_in_rgb
from whyserve.modalities.image.parse import WAS_TURNED, decoded

_PROBED_MODES = ("RGB", "L", "RGBA", "I;16")


class Fit(NamedTuple):
    form: Form
    conversion: Conversion
    answers: list[Any]  # for the data, as it is served


def _answer(code: Callable[[Any], Any], image: Any) -> Any:
    """An array, or None if the code doesn't take this image."""
    try:
        with warnings.catch_warnings(action="ignore"):
            answer = np.array(code(image), dtype=float)
    except Exception:
        return None
    return answer if np.isfinite(answer).all() else None


def _are_close(first: Any, second: Any) -> bool:
    return np.allclose(first, second, rtol=0, atol=1e-5 * np.abs(second).max())


def _unfaithful(subject: str, own: Any, served: Any, mode: str) -> InvalidInput:
    worst = np.abs(own - served).argmax()
    cause = (
        "It reads a palette's indices, and would be given its colours. Convert the images to RGB"
        if mode in ("P", "PA")
        else "It is random, or reads more than the pixels, such as a file's name or format"
    )
    return InvalidInput.at(
        ["data"],
        f"{subject} gives {own.flat[worst]:.6g} for one of these images, but "
        f"{served.flat[worst]:.6g} once served. {cause}",
        code="unfaithful_model",
    )


class _Trials:
    """The owner's code, as a function that gives None for an image that it doesn't take."""

    def __init__(self, call: Callable[[Any], Any]) -> None:
        self._call = call
        self.shape: tuple[int, ...] | None = None  # of an answer: that of the first one

    def __call__(self, image: Any) -> Any:
        if (answer := _answer(self._call, image.copy())) is None:
            return None
        self.shape = self.shape or answer.shape
        return answer if answer.shape == self.shape else None

    def agree(self, first: Any, second: Any) -> bool:
        if (one := self(first)) is None or (other := self(second)) is None:
            return False
        return _are_close(one, other)

    def is_blind_to(self, probe: Any) -> bool:
        """Whether the code only converts it to RGB, where that isn't what a viewer shows."""
        return self.agree(probe, probe.convert("RGB")) and not self.agree(probe, as_viewed(probe))


def fit_code(code: Callable[[Any], Any], given: Sequence[Any], subject: str) -> Fit:
    """Find how the owner's code takes images, and hold that to its answers for the data.

    `code` gives numbers for one image, and `given` is the data as it was handed over. `subject`
    names the code in an error.
    """
    files, handed_as = [*map(as_b64, given)], form_of(given[0])  # the code may change the images
    own = [_answer(code, each) for each in given]
    form = "picture" if all(answer is None for answer in own) else handed_as
    call = partial(applied, code, form)
    conversion, answers = _conversion(call, files, handed_as, form), []
    for file, expected in zip(files, own, strict=True):
        image, notes = conversion.open(file)
        answers.append(served := np.asarray(call(image), dtype=float))
        if expected is None or expected.shape != served.shape or _are_close(served, expected):
            continue
        if not (notes and is_lost_in_rgb(decoded(file))):
            raise _unfaithful(subject, expected, served, decoded(file).mode)
    return Fit(form, conversion, answers)


def _conversion(
    call: Callable[[Any], Any], files: Sequence[str], handed_as: Form, form: Form
) -> Conversion:
    """The code gets the data's modes as they are, and any other in which it sees the same."""
    trials, headers, first = _Trials(call), [*map(_Header.of, files)], decoded(files[0])
    plain, made = textured(first), probes(first)
    modes = [header.mode for header in headers]
    if form in FILE_FORMS:  # it opens whatever comes
        modes += _PROBED_MODES
    elif form != handed_as:  # we open the files, so only a mode that all have is the owner's
        modes = modes if len(set(modes)) == 1 and modes[0] not in ("1", "CMYK") else []
    taken = [mode for mode, _ in Counter(modes).most_common() if mode not in ("P", "PA")]
    taken = [mode for mode in taken if trials(in_mode(plain, mode)) is not None] or ["RGB"]
    taken.sort(key=lambda mode: mode != "RGB")

    warns_of = []
    for mode in (mode for mode in _PROBED_MODES if mode not in taken and form == "picture"):
        probe = in_mode(plain, mode)
        if trials.agree(probe, in_mode(as_viewed(probe), taken[0])):
            taken.append(mode)
        elif mode in ("L", "RGB") and trials(probe) is not None:
            warns_of.append(mode)
    if trials.is_blind_to(made["16-bit"]):
        taken = [mode for mode in taken if not mode.startswith("I;16")] or ["RGB"]
    drops_alpha = "RGBA" in taken and trials.is_blind_to(made["transparent"])

    own = in_mode(plain, taken[0])
    ignores_exif = form not in ARRAY_FORMS and not trials.agree(turned(own), own)
    # Otherwise the owner may turn images before the call, as the code's data doesn't show.
    gets_turned = form in FILE_FORMS or (form == handed_as and any(h.is_turned for h in headers))
    is_fixed = len({header.size for header in headers}) == 1 and trials(own.resize(TALL)) is None
    return Conversion(
        tuple(taken),
        ground=None if drops_alpha else "white",
        upright=not (ignores_exif and gets_turned),
        size=first.size if is_fixed else None,
        warns_of=(*warns_of, *[WAS_TURNED] * ignores_exif),
    )


class _Header(NamedTuple):
    mode: str
    size: tuple[int, int]
    is_turned: bool

    @classmethod
    def of(cls, file: str) -> Self:
        image = decoded(file)
        return cls(image.mode, image.size, WAS_TURNED in image.info)
