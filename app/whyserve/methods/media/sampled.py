"""kernel_shap, exact_shap and lime over a row's words or superpixels."""

from abc import abstractmethod
from typing import Any

import numpy as np
from pydantic import Field, create_model

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.games.coalitions import MAX_EVALUATIONS, enumeration_rows
from whyserve.methods.exact_shap import ExactShap
from whyserve.methods.kernel_shap import KernelShap, KernelShapOptions, budget
from whyserve.methods.lime import Lime
from whyserve.methods.lime.options import LimeOptions, fewest_samples
from whyserve.methods.media.parts import Parts, stacked
from whyserve.methods.media.superpixels import PIXEL_VALUES

# Model rows for each instance, by whether the model is slow.
_USUAL = {False: 8_000, True: 600}
_ENUMERATED = {False: 2**20, True: 2**13}


def over_parts(parts: type[Parts]) -> list[RowMethod[Any]]:
    return [kind(parts) for kind in (_Exact, _Kernel, _Lime)]


def _is_slow(scope: Scope) -> bool:
    return bool(scope.profile.media and scope.profile.media.slow)


class _ExactOptions(Options):
    pass


class _KernelOptions(Options):
    max_evaluations: int | None = Field(
        None,
        ge=1,
        le=MAX_EVALUATIONS,
        description="The most model rows for each instance. Default: 8,000, or 600 for a network "
        "or a remote model; or more, where error bars need it.",
    )
    tolerance: float = KernelShapOptions.model_fields["tolerance"]  # type: ignore[assignment]


class _LimeOptions(Options):
    samples: int | None = Field(
        None,
        ge=32,
        le=2**17,
        description="How many neighbours. Default: 8,000, or 600 for a network or a remote model.",
    )
    kernel_width: float | None = LimeOptions.model_fields["kernel_width"]  # type: ignore[assignment]
    max_features: int | None = LimeOptions.model_fields["max_features"]  # type: ignore[assignment]


class _OverParts(RowMethod[Any]):
    inner: RowMethod[Any]
    own_options: type[Options]

    def __init__(self, parts: type[Parts]) -> None:
        self._parts = parts
        name = f"{parts.options.__name__.removesuffix('Options')}{type(self.inner).__name__}Options"
        self.options = create_model(name, __base__=(self.own_options, parts.options))

    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        return self._parts.unsupported_reason(scope, options)

    def reference(self, scope: Scope, options: Any) -> str:
        return self._parts.reference(scope, options)

    def values_per_output(self, scope: Scope, options: Any) -> int:
        return self._parts.most(scope, options) + PIXEL_VALUES * scope.profile.schema.is_picture

    def explain(
        self, context: Context, options: Any, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        return stacked(
            [self._explain_row(context, options, *each) for each in zip(rows, outputs, strict=True)]
        )

    @abstractmethod
    def inner_options(self, context: Context, switches: Context, options: Any) -> Options: ...

    def _explain_row(
        self, context: Context, options: Any, row: Floats, outputs: Ints
    ) -> Attribution:
        parts = self._parts.of(context, options, row)
        if not len(parts.player_owners):  # a text with no words is its own reference
            own = context.model.score_rows(row[None], context.units)[:, outputs]
            nothing = np.zeros((1, len(outputs), 0))
            found = Attribution(
                nothing, own, own, np.array([self.adds_up]), diagnostics=[[{}] * len(outputs)]
            )
            return parts.folded(found)
        switches = parts.as_context()
        chosen = self.inner_options(context, switches, options)
        return parts.folded(
            self.inner.explain(switches, chosen, Batch(parts.switched_on[None]), outputs[None])
        )


class _Exact(_OverParts):
    inner, own_options = ExactShap(), _ExactOptions
    name, summary = ExactShap.name, ExactShap.summary

    def cost(self, scope: Scope, options: Any) -> float:
        return _ENUMERATED[_is_slow(scope)] / 16

    def inner_options(self, context: Context, switches: Context, options: Any) -> Options:
        if enumeration_rows(switches) > (most := _ENUMERATED[_is_slow(context)]):
            raise InvalidInput(
                f"exact_shap would score 2^{len(switches.players)} coalitions of this row's parts, "
                f"past the limit of {most:,} model rows. Use kernel_shap, or ask for fewer parts.",
                code="model_refused_input",
            )
        return Options()


class _Kernel(_OverParts):
    # There is one game, and twenty repeats of it would leave a slow model nothing but walks.
    inner, own_options = KernelShap(fewest_repeats=3), _KernelOptions
    name, summary = KernelShap.name, KernelShap.summary

    def cost(self, scope: Scope, options: Any) -> float:
        return float(
            options.max_evaluations
            or max(_USUAL[_is_slow(scope)], 12 * self._parts.most(scope, options))
        )

    def inner_options(self, context: Context, switches: Context, options: Any) -> Options:
        sizes = np.full(len(switches.background), len(switches.players))
        needed = budget.least_budget(sizes) if _is_slow(context) else budget.ample_budget(sizes)
        most = options.max_evaluations or max(_USUAL[_is_slow(context)], 1 + len(sizes) + needed)
        return KernelShapOptions(max_evaluations=most, tolerance=options.tolerance)


class _Lime(_OverParts):
    inner, own_options = Lime(), _LimeOptions
    name, summary, adds_up = Lime.name, Lime.summary, False

    def cost(self, scope: Scope, options: Any) -> float:
        return float(options.samples or _USUAL[_is_slow(scope)])

    def inner_options(self, context: Context, switches: Context, options: Any) -> Options:
        samples = max(options.samples or _USUAL[_is_slow(context)], fewest_samples(switches))
        return LimeOptions(
            samples=samples, kernel_width=options.kernel_width, max_features=options.max_features
        )
