"""LIME: fit a simple surrogate to the model's predictions around a row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.lime.bins import BinSampler, most_pairs
from whyserve.methods.lime.conditions import Wording
from whyserve.methods.lime.gaussian import GaussianSampler
from whyserve.methods.lime.linear import fit_linear
from whyserve.methods.lime.neighborhood import Fit, Neighborhood, effective_samples
from whyserve.methods.lime.options import (
    MAX_PLAYERS,
    MIN_SAMPLES_PER_PLAYER,
    LimeOptions,
    PartsOptions,
    fewest_samples,
    kernel_width,
    most_samples,
    sample_count,
)
from whyserve.methods.lime.tree import fit_tree
from whyserve.methods.masking import USUAL_EVALUATIONS, MaskingMethod
from whyserve.modalities.masker import Masked
from whyserve.modalities.table.mask import column_space
from whyserve.model.method import Attribution, Context, Scope

POOR_R2 = 0.5
FEWEST_NEIGHBORS = 20
PREPARE_SECONDS = 0.3

_POOR_FIT = (
    f"LIME's surrogate fits poorly: its weighted R² is under {POOR_R2} (see diagnostics.r2), so "
    "it misses most of what the model does around the row. Try {}a Shapley method."
)
_FLAT = "The model gives all of LIME's neighbours the same prediction, so there is nothing to fit."
_FEW_NEIGHBORS = (
    "Too few of LIME's neighbours carry weight for its values and their errors to be trusted. "
    "Raise `kernel_width` or `samples`."
)


class Lime(MaskingMethod):
    name = "lime"
    revision = 3
    is_sampled = True
    summary = "A simple surrogate fitted around the row, with readable conditions and its R²."
    options = LimeOptions
    parts_options = PartsOptions
    adds_up = takes_rivals = False

    def unsupported_reason(self, scope: Scope, options: LimeOptions) -> str | None:
        if self.masker.has_parts:
            return super().unsupported_reason(scope, options)
        players = len(scope.players)
        fewest, most = fewest_samples(scope), most_samples(scope, options)
        if players > MAX_PLAYERS or fewest > most:
            return (
                f"a surrogate of {players:,} features and {len(scope.profile.outputs):,} outputs "
                "is too large to fit; group the columns, or use a Shapley method"
            )
        if not fewest <= sample_count(scope, options) <= most:
            return f"`samples` must be between {fewest:,} and {most:,} for this model"
        return None

    def resolve(self, scope: Scope, options: LimeOptions, has_labels: bool) -> LimeOptions:
        if self.masker.has_parts:
            return options
        filled = {
            "samples": sample_count(scope, options),
            "kernel_width": kernel_width(len(scope.players), options),
        }
        return options.model_copy(update=filled)

    def cost(self, scope: Scope, options: LimeOptions) -> float:
        if self.masker.has_parts:
            return options.samples or USUAL_EVALUATIONS[scope.is_slow]
        samples = sample_count(scope, options)
        if options.neighborhood == "bins":
            return most_pairs(scope, samples)  # the shared sample is paid for once
        return samples + len(scope.background) * len(scope.players)

    def reference(self, scope: Scope, options: LimeOptions) -> str | None:
        if self.masker.has_parts:
            return super().reference(scope, options)
        if options.neighborhood == "gaussian":
            return "small steps from the row"
        return "the stored sample" if scope.by_default else None

    def one_off(self, context: Context, options: LimeOptions) -> int:
        if self.masker.has_parts or options.neighborhood != "bins":
            return 0
        samples = sample_count(context, options)
        BinSampler(column_space(context), samples, kernel_width(len(context.players), options))
        return samples

    def prepare(self, context: Context) -> None:
        # Drawing a value takes about as long as a fast model takes to read it.
        each = context.profile.seconds_per_row + 1e-7 * len(context.players)
        seconds = sample_count(context, LimeOptions()) * each
        if not context.profile.remote and seconds <= PREPARE_SECONDS:
            self.one_off(context, LimeOptions())

    def estimate(
        self, context: Context, options: LimeOptions, masked: list[Masked], outputs: Ints
    ) -> Iterator[Attribution]:
        space, has_parts = masked[0].space, self.masker.has_parts
        if has_parts:
            samples = max(
                int(self.cost(context, options)), MIN_SAMPLES_PER_PLAYER * len(space.players)
            )
        else:
            samples = sample_count(context, options)
        width, additive = kernel_width(len(space.players), options), options.neighborhood == "bins"
        sampler: Any = (
            BinSampler(space, samples, width)
            if additive
            else GaussianSampler(context, space, options, samples, width)
        )
        predictions = space.score(np.array([each.row for each in masked]))
        for each, wanted, prediction in zip(masked, outputs, predictions, strict=True):
            wording = None if has_parts else Wording(context, each.row)
            around = sampler.around(each.row, wanted, wording)
            fit = _fit(around, options, space.sums)
            yield Attribution(
                values=fit.values[None],
                prediction=prediction[None, wanted],
                base_value=fit.intercept[None] if additive else None,
                exact=np.zeros(1, dtype=bool),
                stderr=fit.stderr[None],
                sum_stderr=None if fit.sum_stderr is None else fit.sum_stderr[None],
                diagnostics=[fit.diagnostics],
                annotations=[[{"condition": around.conditions}] * len(wanted)],
                warnings=[around.warnings + _warnings(around, fit, options, has_parts)],
            )


def _fit(around: Neighborhood, options: LimeOptions, sums: Floats | None) -> Fit:
    if options.surrogate == "tree":
        fit = fit_tree(around, options.max_depth, options.max_features, sums)
    else:
        fit = fit_linear(around, options.max_features, sums)
    for diagnostics in fit.diagnostics:
        diagnostics["evaluations"] = len(around.weights) + around.contrasts.evaluations
        diagnostics["effective_samples"] = round(effective_samples(around.weights))
    return fit


def _warnings(around: Neighborhood, fit: Fit, options: LimeOptions, has_parts: bool) -> list[str]:
    others = "" if has_parts else "another `neighborhood` or `surrogate`, or "
    wider = " Raise `scale`, or use the neighborhood `bins`." * (options.neighborhood == "gaussian")
    fitted = effective_samples(around.weights) - 2 * len(around.features)
    faults = {
        _POOR_FIT.format(others): any(
            diagnostics["r2"] < POOR_R2 for diagnostics in fit.diagnostics
        ),
        _FLAT + wider: around.features.any()
        and (around.scores == around.scores[0]).all()
        and not fit.values.any(),
        _FEW_NEIGHBORS: min(fitted, around.contrasts.fewest_samples) < FEWEST_NEIGHBORS,
    }
    return [text for text, found in faults.items() if found]
