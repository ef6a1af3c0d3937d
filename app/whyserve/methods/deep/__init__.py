"""Methods that walk a neural network backwards: DeepSHAP, DeepLIFT and integrated gradients."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints, batches, chunks, of_outputs
from whyserve.core.batch import Batch
from whyserve.core.columns import knowing
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.games.background import background_mean
from whyserve.gradients.graph.network import Graph, Trace
from whyserve.gradients.graph.paths import integrate
from whyserve.gradients.graph.reveal_cancel import RevealCancel, rescaled_operations
from whyserve.gradients.graph.sweep import rescale
from whyserve.methods.deep import references
from whyserve.methods.deep.contrast import contributions, graph_of, over_background
from whyserve.modalities import modality_of

Contrast = Callable[[Graph, Trace, Trace, Ints], Floats]

VISIBLE_RESIDUAL = 0.01  # as a share of the attributions' total size
NOT_CONVERGED = (
    "The attributions miss the change in the prediction by more than 1% (see residual). Raise "
    "steps; if that doesn't help, the model jumps along the path, which deeplift can explain."
)


class DeepShap(RowMethod[Options]):
    name = "deep_shap"
    summary = "DeepLIFT averaged over the background: a fast approximation of Shapley values."
    options = Options
    needs = "network"

    def cost(self, scope: Scope, options: Options) -> float:
        return 2.0 * len(scope.background)

    def prepare(self, context: Context) -> None:
        self.explain(
            context, Options(), Batch(context.background[:1]), np.zeros((1, 1), dtype=np.intp)
        )

    def explain(
        self, context: Context, options: Options, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        model, source = context.model, context.model.encoding.source
        values = np.empty((*outputs.shape, len(context.players)))
        predictions = np.empty((len(rows), len(model.outputs)))
        for batch in batches(len(rows), outputs.shape[1] * len(source)):
            encoded = model.encode(rows[batch])
            predictions[batch] = model.score(encoded, context.units)
            with np.errstate(all="ignore"):
                by_column = over_background(context, encoded, outputs[batch])
            values[batch] = context.players.total(by_column, source)
        return Attribution(
            values=values,
            prediction=of_outputs(predictions, outputs),
            base_value=background_mean(context)[outputs],
            exact=np.zeros(len(rows), dtype=bool),
        )


class ReferenceOptions(Options):
    reference: references.Reference = "zeros"


class DeepLiftOptions(ReferenceOptions):
    rule: Literal["rescale", "reveal_cancel"] = Field(
        "rescale",
        description="`reveal_cancel` treats the terms that raise and lower each activation "
        "apart, which shows inputs that cancel out.",
    )


class IntegratedGradientsOptions(ReferenceOptions):
    steps: int = Field(128, ge=1, le=10_000, description="Points on the path.")


OptionsT = TypeVar("OptionsT", bound=ReferenceOptions)


class AgainstReference(RowMethod[OptionsT]):
    """Shares out the change from one reference, whose prediction is the base value."""

    needs = "network"

    @abstractmethod
    def contrast(self, graph: Graph, options: OptionsT) -> tuple[Contrast, int]:
        """The function that shares out the change, and how many rows it may take at once."""

    def unsupported_reason(self, scope: Scope, options: OptionsT) -> str | None:
        return super().unsupported_reason(scope, options) or references.unsupported_reason(
            scope, options.reference
        )

    def reference(self, scope: Scope, options: OptionsT) -> str:
        named = {"zeros": "zeros", "mean": "the background's mean", "blur": "the image, blurred"}
        return named.get(str(options.reference), "the row in the options")

    def resolve(self, scope: Scope, options: OptionsT, has_labels: bool) -> OptionsT:
        references.given_row(scope, options.reference)  # a bad row is refused before any work
        return options

    def explain(
        self, context: Context, options: OptionsT, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        model, graph, schema = context.model, graph_of(context), context.profile.schema
        contrast, most_rows = self.contrast(graph, options)
        values = np.empty((*outputs.shape, len(context.players)))
        predictions = model.score_rows(rows, context.units)
        base_values = np.empty_like(predictions)
        given = references.given_row(context, options.reference)
        with knowing(given.texts if given else {}), np.errstate(all="ignore"):
            fixed = given.values if given else references.fixed_row(context, options.reference)
            for part in chunks(len(rows), most_rows):
                reference = references.blurred(context, rows[part]) if fixed is None else fixed
                encoded = model.encode(reference)
                base_values[part] = model.score(encoded, context.units)
                now, then = (
                    graph.run(model.encode(rows[part])[:, None]),
                    graph.run(encoded[:, None]),
                )
                for k, output in enumerate(outputs[part].T):
                    by_column = contrast(graph, now, then, output)
                    values[part, k] = context.players.total(by_column, model.encoding.source)
            shown = fixed is not None and not schema.tensor_shape
            details = (
                {"reference": modality_of(schema).show(Batch(reference[:1]))[0]} if shown else {}
            )
        return Attribution(
            values=values,
            prediction=of_outputs(predictions, outputs),
            base_value=of_outputs(base_values, outputs),
            exact=np.zeros(len(rows), dtype=bool),
            details=details,
        )


class DeepLift(AgainstReference[DeepLiftOptions]):
    name = "deeplift"
    summary = "Shares out a network's change from one reference, by Rescale or RevealCancel."
    options = DeepLiftOptions

    def cost(self, scope: Scope, options: DeepLiftOptions) -> float:
        return 20.0

    def contrast(self, graph: Graph, options: DeepLiftOptions) -> tuple[Contrast, int]:
        rule = rescale if options.rule == "rescale" else RevealCancel(graph)
        return partial(contributions, rule), max(1, graph.most_rows // 2)

    def explain(
        self, context: Context, options: DeepLiftOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        found = super().explain(context, options, instances, outputs)
        if options.rule == "rescale" or not (others := rescaled_operations(graph_of(context))):
            return found
        note = f"RevealCancel covers activations. These keep their usual rule: {', '.join(others)}."
        return replace(found, warnings=[[note]] * len(instances))


class IntegratedGradients(AgainstReference[IntegratedGradientsOptions]):
    name = "integrated_gradients"
    summary = "A network's gradient, integrated along the straight path from a reference."
    options = IntegratedGradientsOptions
    adds_up = False

    def cost(self, scope: Scope, options: IntegratedGradientsOptions) -> float:
        return 3.0 * options.steps

    def contrast(self, graph: Graph, options: IntegratedGradientsOptions) -> tuple[Contrast, int]:
        return partial(integrate, steps=options.steps), max(1, graph.most_rows // options.steps)

    def explain(
        self, context: Context, options: IntegratedGradientsOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        found = super().explain(context, options, instances, outputs)
        assert found.base_value is not None
        residual = found.prediction - found.base_value - found.values.sum(axis=2)
        rounding = 1e-5 * np.maximum(np.abs(found.prediction), np.abs(found.base_value))
        missed = np.abs(residual) > VISIBLE_RESIDUAL * np.abs(found.values).sum(axis=2) + rounding
        return replace(
            found,
            warnings=[[NOT_CONVERGED] if row.any() else [] for row in missed],
            diagnostics=[[{"converged": not miss} for miss in row] for row in missed.tolist()],
        )
