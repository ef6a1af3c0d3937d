"""The methods that walk a torch network backwards, over pixels or a transformer's embeddings."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints, packed
from whyserve.core.batch import Batch
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.methods.deep import (
    NOT_CONVERGED,
    VISIBLE_RESIDUAL,
    DeepLift,
    DeepShap,
    IntegratedGradients,
)
from whyserve.methods.parsed_trees import kernels
from whyserve.modalities.image.mask import (
    PIXEL_VALUES,
    as_jpeg,
    blurred,
    pictures_of,
    pixels_of,
)
from whyserve.modalities.text.mask import WordsOfRow

_EVERY_WORD = 10**9
_WORD_VALUES = 400
_NO_WORDS = "mask tokens in the words' places, or zeros if there is none"
_REFERENCES = {"blur": "the picture, blurred", "zeros": "a tensor of zeros", "black": "black"}


class StepsOptions(Options):
    steps: int = Field(48, ge=1, le=10_000, description="Points on the path.")


class PixelOptions(Options):
    reference: Literal["blur", "zeros", "black"] = Field(
        "blur",
        description="`zeros` is in the tensor, so it is the mean colour of the training data.",
    )


class PixelStepsOptions(StepsOptions, PixelOptions):
    pass


class _ByGradient(RowMethod[Any]):
    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        return scope.profile.media.no_gradients if scope.profile.media else "it needs a picture"

    def explain(
        self, context: Context, options: Any, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        found = []
        for row, wanted in zip(rows, outputs, strict=True):
            # The model's own prediction, so that the residual checks the walk.
            own = context.model.score_rows(row[None], context.units)[:, wanted]
            totals, bases, notes, warnings = self.walk(context, options, row, wanted.tolist())
            base = None if bases[0] is None else np.array([bases], dtype=float)
            sizes = np.array([np.abs(each).sum() for each in totals])
            values = np.array([[[each.sum()] for each in totals]])
            diagnostics: list[dict[str, Any]] = [{} for _ in wanted]
            if base is not None and not self.adds_up:
                missed = np.abs(own - base - values[..., 0])[
                    0
                ] > VISIBLE_RESIDUAL * sizes + 1e-5 * np.abs(own[0])
                diagnostics = [{"converged": not miss} for miss in missed.tolist()]
                warnings += [NOT_CONVERGED] * bool(missed.any())
            found.append(
                Attribution(
                    values,
                    own,
                    base,
                    np.zeros(1, bool),
                    None,
                    [diagnostics],
                    [notes],
                    [warnings],
                    sizes=sizes[None],
                )
            )
        return Attribution.concat(found)

    @abstractmethod
    def walk(
        self, context: Context, options: Any, row: Floats, outputs: list[int]
    ) -> tuple[list[Floats], list[float | None], list[dict[str, list[Any]]], list[str]]:
        """For each output: the values that add up to its attribution, its base value and its notes.
        Then the row's warnings.
        """

    def contrast(
        self, context: Context, forward: Any, own: Any, reference: Any, output: int, options: Any
    ) -> tuple[Floats, float]:
        """The shares of the input's elements in the change from a reference, and its prediction."""
        backward, network = (
            kernels("gradients.autograd.backward"),
            partial(forward, units=context.units),
        )
        if steps := getattr(options, "steps", None):
            context.model.count(steps)
            return backward.integrate(network, own, reference, output, steps)
        context.model.count(2)
        return backward.rescale(network, own, reference, output)


class _OverWords(_ByGradient):
    options: Any = Options

    def reference(self, scope: Scope, options: Any) -> str:
        return _NO_WORDS

    def cost(self, scope: Scope, options: Any) -> float:
        return 3.0 * getattr(options, "steps", 2)

    def values_per_output(self, scope: Scope, options: Any) -> int:
        return _WORD_VALUES

    def walk(self, context: Context, options: Any, row: Floats, outputs: list[int]) -> Any:
        assert context.model.words is not None
        parts = WordsOfRow(context, row, "remove", _EVERY_WORD)
        spans = np.array(parts.spans_of(0)).reshape(-1, 2)
        embedded = context.model.words.embed(
            context.profile.schema.columns[0].display(float(row[0])) or ""
        )
        tokens = np.array(embedded.spans).reshape(-1, 2)
        overlap = np.minimum(tokens[:, 1:], spans[:, 1]) - np.maximum(tokens[:, :1], spans[:, 0])
        shares = overlap.clip(0) / np.maximum(overlap.clip(0).sum(axis=1, keepdims=True), 1)
        # As when words are removed, punctuation stays where it is.
        reference, stays = embedded.absent.clone(), np.flatnonzero(~shares.any(axis=1)).tolist()
        reference[stays] = embedded.own[stays]
        found = [
            self.contrast(context, embedded.forward, embedded.own, reference, k, options)
            for k in outputs
        ]
        words = [values.sum(axis=1) @ shares for values, _ in found]
        notes = [parts.notes(values, np.full(len(values), np.nan)) for values in words]
        return words, [base for _, base in found], notes, parts.warnings


class WordDeepShap(_OverWords):
    name, summary = DeepShap.name, DeepShap.summary


class WordDeepLift(_OverWords):
    name, summary = DeepLift.name, DeepLift.summary


class WordGradients(_OverWords):
    name, summary, adds_up = IntegratedGradients.name, IntegratedGradients.summary, False
    options = StepsOptions


class _OverPixels(_ByGradient):
    def reference(self, scope: Scope, options: Any) -> str | None:
        return _REFERENCES[options.reference]

    def cost(self, scope: Scope, options: Any) -> float:
        return 3.0 * getattr(options, "steps", 2)

    def values_per_output(self, scope: Scope, options: Any) -> int:
        return 2 * PIXEL_VALUES

    def references(self, context: Context, options: Any, pixels: Any) -> Iterator[Any]:
        tensor = pictures_of(context).as_tensor(blurred(pixels) * (options.reference == "blur"))
        yield tensor * (options.reference != "zeros")

    def measure(
        self, context: Context, options: Any, pixels: Any, output: int
    ) -> tuple[Floats, float | None]:
        pictures = pictures_of(context)
        own = pictures.as_tensor(pixels)
        found = [
            self.contrast(context, pictures.forward, own, reference, output, options)
            for reference in self.references(context, options, pixels)
        ]
        return np.mean([values.sum(axis=0) for values, _ in found], axis=0), float(
            np.mean([base for _, base in found])
        )

    def walk(self, context: Context, options: Any, row: Floats, outputs: list[int]) -> Any:
        pixels = pixels_of(context, row)
        found = [self.measure(context, options, pixels, output) for output in outputs]
        maps = [values.astype(np.float32) for values, _ in found]
        notes = [{"map": [packed(each)], "picture": [as_jpeg(pixels)]} for each in maps]
        return [each.astype(float) for each in maps], [base for _, base in found], notes, []


class PixelDeepShap(_OverPixels):
    name, summary = DeepShap.name, DeepShap.summary
    options = Options

    def reference(self, scope: Scope, options: Any) -> None:
        return None

    def cost(self, scope: Scope, options: Any) -> float:
        return 6.0 * len(scope.background)

    def references(self, context: Context, options: Any, pixels: Any) -> Iterator[Any]:
        return (
            pictures_of(context).as_tensor(pixels_of(context, row)) for row in context.background
        )


class PixelDeepLift(_OverPixels):
    name, summary = DeepLift.name, DeepLift.summary
    options = PixelOptions


class PixelGradients(_OverPixels):
    name, summary, adds_up = IntegratedGradients.name, IntegratedGradients.summary, False
    options = PixelStepsOptions


class GradCam(_OverPixels):
    name = "grad_cam"
    summary = "A coarse map of where a picture network's last features speak for an output."
    options = Options

    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        return (
            super().unsupported_reason(scope, options)
            if scope.profile.schema.is_picture
            else "it needs a picture"
        )

    def reference(self, scope: Scope, options: Any) -> str:
        return "nothing"

    def measure(
        self, context: Context, options: Any, pixels: Any, output: int
    ) -> tuple[Floats, None]:
        pictures = pictures_of(context)
        network = partial(pictures.forward, units=context.units)
        context.model.count(1)
        return kernels("gradients.autograd.grad_cam").class_map(
            network, pictures.as_tensor(pixels), output
        ), None
