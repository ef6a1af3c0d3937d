"""Exact Shapley values of any model, by scoring every coalition."""

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.core.method import Attribution, Context, Options, RowMethod, Scope
from whyserve.games import cost_of, game_of, prepare_games
from whyserve.games.coalitions import MAX_EVALUATIONS, enumeration_rows, exact_values


class ExactShap(RowMethod[Options]):
    name = "exact_shap"
    summary = "Exact Shapley values of any model with few features, from every coalition."
    options = Options

    def cost(self, scope: Scope, options: Options) -> float:
        return cost_of(scope, enumeration_rows(scope), enumerated=True)

    def prepare(self, context: Context) -> None:
        prepare_games(context)

    def unsupported_reason(self, scope: Scope, options: Options) -> str | None:
        if enumeration_rows(scope) <= MAX_EVALUATIONS:
            return None
        return (
            f"it would score 2^{len(scope.players)} coalitions on each of "
            f"{len(scope.background):,} background rows, past the limit of {MAX_EVALUATIONS:,} "
            "model rows per instance; use kernel_shap, group columns, or use a smaller background"
        )

    def explain(
        self, context: Context, options: Options, instances: Batch, outputs: Ints
    ) -> Attribution:
        context, rows = context.unpack(instances)
        values = np.empty((*outputs.shape, len(context.players)))
        prediction, base_value = np.empty(outputs.shape), np.empty(outputs.shape)
        diagnostics = []
        for at, row in enumerate(rows):
            game = game_of(context, row, outputs[at], None)
            values[at] = exact_values(game)
            prediction[at], base_value[at] = game.prediction, game.base_value
            diagnostics.append([{"evaluations": game.model_rows} for _ in outputs[at]])
        exact = np.ones(len(rows), dtype=np.bool_)
        return Attribution(values, prediction, base_value, exact, diagnostics=diagnostics)
