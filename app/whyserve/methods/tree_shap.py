"""Exact Shapley values of a tree ensemble."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.methods.additive import (
    additive_structure,
    explain_additive,
    explain_additive_pairs,
    mixing_cost,
    prepare_additive,
)
from whyserve.model.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.trees import mixed_predictions_per_row, predictions_per_row

_MIXES = "path_dependent needs splits that each read one raw column, and a step mixes several"
_COVER_NOTE = (
    "Absent features follow the training data's cover through each tree: "
    "the background plays no part."
)


class TreeShapOptions(Options):
    variant: Literal["interventional", "path_dependent"] = Field(
        "interventional",
        description="What stands in for an absent feature: the background rows, as in every "
        "other Shapley method here, or the training data that reached each split.",
    )


class TreeShap(RowMethod[TreeShapOptions]):
    name = "tree_shap"
    delegates = ("kernel_shap",)  # for a row that fails the model's probes
    summary = "Exact Shapley values of a tree ensemble, at close to the cost of a prediction."
    options = TreeShapOptions
    needs = "trees"

    def unsupported_reason(self, scope: Scope, options: TreeShapOptions) -> str | None:
        reason = super().unsupported_reason(scope, options) or scope.route.reason
        if reason or options.variant == "interventional":
            return reason
        if scope.profile.structure.has_weights:
            return "path_dependent is for trees alone, and a part of this model is linear"
        return _MIXES if scope.route.kind == "mixed" else None

    def cost(self, scope: Scope, options: TreeShapOptions) -> float:
        size, references = scope.profile.structure.tree_size, len(scope.background)
        assert size is not None
        if scope.route.kind == "mixed":
            return mixing_cost(scope) + mixed_predictions_per_row(size, references)
        is_played = options.variant == "interventional"
        return predictions_per_row(size, len(scope.players), references if is_played else None)

    def reference(self, scope: Scope, options: TreeShapOptions) -> str | None:
        return "the training data, by cover" if options.variant == "path_dependent" else None

    def prepare(self, context: Context) -> None:
        prepare_additive(context)

    def explain_pairs(
        self, context: Context, instances: Batch, rivals: Batch, outputs: Ints
    ) -> Attribution | None:
        return explain_additive_pairs(context, instances, rivals, outputs)

    def explain(
        self, context: Context, options: TreeShapOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        if options.variant == "interventional":
            return explain_additive(context, rows, outputs)
        if additive_structure(context).encoding.mixing:  # format 1 didn't record every such step
            raise InvalidInput.at(["options", "variant"], _MIXES)
        found = explain_additive(context, rows, outputs, interventional=False)
        return replace(found, details={"note": _COVER_NOTE})
