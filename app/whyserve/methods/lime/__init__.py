"""LIME: fit a simple surrogate to the model's predictions around a row."""

import numpy as np

from whyserve.core.arrays import Ints, of_outputs
from whyserve.core.batch import Batch
from whyserve.core.method import Attribution, Context, RowMethod, Scope
from whyserve.methods.lime.bins import BinSampler, most_pairs
from whyserve.methods.lime.gaussian import GaussianSampler
from whyserve.methods.lime.linear import fit_linear
from whyserve.methods.lime.neighborhood import Fit, Neighborhood, effective_samples
from whyserve.methods.lime.options import (
    MAX_PLAYERS,
    LimeOptions,
    fewest_samples,
    kernel_width,
    most_samples,
    sample_count,
)
from whyserve.methods.lime.tree import fit_tree

POOR_R2 = 0.5
FEWEST_NEIGHBORS = 20
PREPARE_SECONDS = 0.3

POOR_FIT = (
    f"LIME's surrogate fits poorly: its weighted R² is under {POOR_R2} (see diagnostics.r2), so "
    "it misses most of what the model does around the row. Try another `neighborhood` or "
    "`surrogate`, or a Shapley method."
)
FLAT = (
    "The model gives all of LIME's neighbours the same prediction, so there is nothing to fit. "
    "With `gaussian`, raise `scale` or use `bins`."
)
FEW_NEIGHBORS = (
    "Too few of LIME's neighbours carry weight for its values and their errors to be trusted. "
    "Raise `kernel_width` or `samples`."
)


class Lime(RowMethod[LimeOptions]):
    name = "lime"
    summary = "A simple surrogate fitted around the row, with readable conditions and its R²."
    options = LimeOptions
    adds_up = False

    def unsupported_reason(self, scope: Scope, options: LimeOptions) -> str | None:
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
        filled = {
            "samples": sample_count(scope, options),
            "kernel_width": kernel_width(scope, options),
        }
        return options.model_copy(update=filled)

    def cost(self, scope: Scope, options: LimeOptions) -> float:
        samples = sample_count(scope, options)
        if options.neighborhood == "bins":
            return most_pairs(scope, samples)  # the shared sample is paid for once
        return samples + len(scope.background) * len(scope.players)

    def reference(self, scope: Scope, options: LimeOptions) -> str | None:
        if options.neighborhood == "gaussian":
            return "small steps from the row"
        return "the stored sample" if scope.by_default else None

    def one_off(self, context: Context, options: LimeOptions) -> int:
        if options.neighborhood != "bins":
            return 0
        BinSampler(
            context, samples := sample_count(context, options), kernel_width(context, options)
        )
        return samples

    def prepare(self, context: Context) -> None:
        options = LimeOptions()
        samples = sample_count(context, options)
        # Drawing a value takes about as long as a fast model takes to read it.
        seconds = samples * (context.profile.seconds_per_row + 1e-7 * len(context.players))
        if not context.profile.remote and seconds <= PREPARE_SECONDS:
            BinSampler(context, samples, kernel_width(context, options))

    def explain(
        self, context: Context, options: LimeOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        samples, width = sample_count(context, options), kernel_width(context, options)
        sampler = (
            BinSampler(context, samples, width)
            if options.neighborhood == "bins"
            else GaussianSampler(context, options, samples, width)
        )
        predictions = context.model.score_rows(rows, context.units)
        fits, annotations, warnings = [], [], []
        for row, wanted in zip(rows, outputs, strict=True):
            around = sampler.around(row, wanted)
            fit = _fit(around, options)
            fits.append(fit)
            annotations.append([{"condition": around.conditions}] * len(wanted))
            warnings.append(around.warnings + _warnings(around, fit))
        additive = options.neighborhood == "bins"
        return Attribution(
            values=np.array([fit.values for fit in fits]),
            prediction=of_outputs(predictions, outputs),
            base_value=np.array([fit.intercept for fit in fits]) if additive else None,
            exact=np.zeros(len(rows), dtype=bool),
            stderr=np.array([fit.stderr for fit in fits]),
            diagnostics=[fit.diagnostics for fit in fits],
            annotations=[] if context.profile.schema.tensor_shape else annotations,
            warnings=warnings,
        )


def _fit(around: Neighborhood, options: LimeOptions) -> Fit:
    if options.surrogate == "tree":
        fit = fit_tree(around, options.max_depth, options.max_features)
    else:
        fit = fit_linear(around, options.max_features)
    for diagnostics in fit.diagnostics:
        diagnostics["evaluations"] = len(around.weights) + around.contrasts.evaluations
        diagnostics["effective_samples"] = round(effective_samples(around.weights))
    return fit


def _warnings(around: Neighborhood, fit: Fit) -> list[str]:
    fitted = effective_samples(around.weights) - 2 * len(around.features)
    faults = {
        POOR_FIT: any(diagnostics["r2"] < POOR_R2 for diagnostics in fit.diagnostics),
        FLAT: around.features.any()
        and (around.scores == around.scores[0]).all()
        and not fit.values.any(),
        FEW_NEIGHBORS: min(fitted, around.contrasts.fewest_samples) < FEWEST_NEIGHBORS,
    }
    return [text for text, found in faults.items() if found]
