"""Exact Shapley values of a weighted sum: each weight times the distance from the mean."""

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches, of_outputs
from whyserve.core.batch import Batch
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.games.background import background_mean, encoded_background
from whyserve.games.mixing.explain import explain_mixed
from whyserve.games.mixing.linear import linear_solver
from whyserve.games.mixing.scope import mixed_context, mixed_scope, steps_cost, too_wide
from whyserve.structure.affine import straight_context, straight_scope, why_bent


class LinearShap(RowMethod[Options]):
    name = "linear_shap"
    summary = "Exact Shapley values of a linear or generalised linear model, in closed form."
    options = Options
    needs = "linear"

    def unsupported_reason(self, scope: Scope, options: Options) -> str | None:
        scope = straight_scope(scope, "linear") or scope
        if mixed := mixed_scope(scope, "linear"):
            return (
                why_bent(scope, "linear")
                or too_wide(scope)
                or super().unsupported_reason(mixed, options)
            )
        return why_bent(scope, "linear") or super().unsupported_reason(scope, options)

    def cost(self, scope: Scope, options: Options) -> float:
        scope = straight_scope(scope, "linear") or scope
        return steps_cost(scope) if scope.profile.mixed else 2.0

    def prepare(self, context: Context) -> None:
        context = straight_context(context, "linear")
        _mean_row(context)
        background_mean(context)

    def explain(
        self, context: Context, options: Options, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        context = straight_context(context, "linear")
        if mixed := mixed_context(context):
            return explain_mixed(context, mixed, linear_solver(mixed), rows, outputs)
        model = context.model
        values = np.empty((*outputs.shape, len(context.players)))
        predictions = np.empty((len(rows), len(model.outputs)))
        for batch in batches(len(rows), outputs.shape[1] * len(model.encoding.source)):
            encoded = model.encode(rows[batch])
            predictions[batch] = model.score(encoded, context.units)
            values[batch] = linear_values(context, encoded, outputs[batch])
        return Attribution(
            values=values,
            prediction=of_outputs(predictions, outputs),
            base_value=background_mean(context)[outputs],
            exact=np.ones(len(rows), dtype=bool),
        )


def linear_values(context: Context, encoded: Floats, outputs: Ints) -> Floats:
    model, change = context.model, encoded - _mean_row(context)
    assert model.linear is not None
    weights = model.linear.weights.T[outputs]
    return context.players.total(change[:, None] * weights, model.encoding.source)


def _mean_row(context: Context) -> Floats:
    def mean() -> Floats:
        background = encoded_background(context)
        # A rounded mean could leave a constant column's range, and its attribution must be 0.
        return np.clip(background.mean(axis=0), background.min(axis=0), background.max(axis=0))

    return context.model.prepared(("mean row", context.key), mean)
