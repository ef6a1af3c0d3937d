"""Exact Shapley values of a tree ensemble."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Ints, batches, of_outputs
from whyserve.core.batch import Batch
from whyserve.core.errors import InvalidInput
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.games.background import background_mean
from whyserve.games.mixing.explain import Solver, explain_mixed
from whyserve.games.mixing.linear import linear_solver
from whyserve.games.mixing.scope import mixed_context, mixed_scope, steps_cost, too_wide
from whyserve.methods.linear_shap import linear_values
from whyserve.structure.affine import straight_context, straight_scope, why_bent
from whyserve.trees.costs import mixed_predictions_per_row, predictions_per_row

if TYPE_CHECKING:
    from whyserve.trees.explainer import Explainer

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
    summary = "Exact Shapley values of a tree ensemble, at close to the cost of a prediction."
    options = TreeShapOptions
    needs = "trees"

    def unsupported_reason(self, scope: Scope, options: TreeShapOptions) -> str | None:
        scope, bent = straight_scope(scope, "trees") or scope, scope.profile.bent
        if reason := why_bent(scope, "trees"):
            return reason
        if options.variant == "path_dependent" and bent and bent.tree_size and bent.has_weights:
            return "path_dependent is for trees alone, and a part of this model is linear"
        if options.variant == "interventional" and (mixed := mixed_scope(scope, "trees")):
            return too_wide(scope) or super().unsupported_reason(mixed, options)
        return super().unsupported_reason(scope, options)

    def cost(self, scope: Scope, options: TreeShapOptions) -> float:
        scope = straight_scope(scope, "trees") or scope
        if (mixed := mixed_scope(scope, "trees")) and (size := mixed.profile.tree_size):
            return steps_cost(scope) + mixed_predictions_per_row(size, len(scope.background))
        assert scope.profile.tree_size is not None
        background_rows = len(scope.background) if options.variant == "interventional" else None
        return predictions_per_row(scope.profile.tree_size, len(scope.players), background_rows)

    def reference(self, scope: Scope, options: TreeShapOptions) -> str | None:
        return "the training data, by cover" if options.variant == "path_dependent" else None

    def prepare(self, context: Context) -> None:
        if context.model.mixed or straight_scope(context, "trees"):
            self.explain(
                context, self.options(), Batch(context.background[:1]), np.zeros((1, 1), np.intp)
            )
        else:
            _explainer(context, interventional=True).prepare()

    def explain(
        self, context: Context, options: TreeShapOptions, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        context = straight_context(context, "trees")
        model, interventional = context.model, options.variant == "interventional"
        if mixed := mixed_context(context):
            if not interventional:  # stored before its step was known to mix columns
                raise InvalidInput.at(["options", "variant"], "a step mixes several raw columns")
            return explain_mixed(context, mixed, _mixed_solver(mixed), rows, outputs)
        explainer = _explainer(context, interventional)
        values = np.empty((*outputs.shape, len(context.players)))
        # The model's own predictions, so that the residual checks the parsed trees on every row.
        predictions = np.empty((len(rows), len(model.outputs)))
        for batch in batches(len(rows), max(len(model.encoding.source), values[:1].size)):
            encoded = model.encode(rows[batch])
            predictions[batch] = model.score(encoded, context.units)
            values[batch] = explainer.explain(encoded, outputs[batch])
            if model.linear:
                values[batch] += linear_values(context, encoded, outputs[batch])
        base_values = background_mean(context) if model.linear else explainer.base_values()
        return Attribution(
            values=values,
            prediction=of_outputs(predictions, outputs),
            base_value=base_values[outputs],
            exact=np.ones(len(rows), dtype=bool),
            details={} if interventional else {"note": _COVER_NOTE},
        )


def _explainer(context: Context, interventional: bool) -> "Explainer":
    """The import compiles every kernel, or loads it from disk."""
    from whyserve.trees.explainer import Explainer

    return Explainer(context, interventional)


def _mixed_solver(mixed: Context) -> Solver:
    from whyserve.trees.mixed import MixedTrees

    assert mixed.model.trees is not None
    of_trees = MixedTrees.of(mixed, mixed.model.trees).solve
    if mixed.model.linear is None:
        return of_trees
    of_weights = linear_solver(mixed)
    return lambda cells, outputs: of_trees(cells, outputs) + of_weights(cells, outputs)
