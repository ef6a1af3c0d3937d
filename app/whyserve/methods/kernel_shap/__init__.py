"""Shapley values of any model within a budget of model rows, with error bars."""

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.game import Game
from whyserve.core.method import Attribution, Options, RowMethod, Scope, Setting
from whyserve.methods.coalitions import Plays, exact_total, games_by_size, play, split
from whyserve.methods.kernel_shap.designs import Walk
from whyserve.methods.kernel_shap.estimate import Estimate


class KernelShapOptions(Options):
    max_evaluations: int = Field(
        50_000, ge=1, le=50_000_000, description="The most model rows to score per instance."
    )
    tolerance: float = Field(
        0.02, ge=0, le=1, description="Stop at this relative error. 0 spends the whole budget."
    )


class KernelShap(RowMethod[KernelShapOptions]):
    name = "kernel_shap"
    summary = "Shapley values of any model, sampled within a budget, with error bars."
    options = KernelShapOptions

    def cost(self, scope: Scope, options: KernelShapOptions) -> float:
        return options.max_evaluations

    def explain(
        self, setting: Setting, options: KernelShapOptions, rows: Floats, outputs: Ints
    ) -> Attribution:
        values = np.empty((*outputs.shape, len(setting.players)))
        stderr = np.full_like(values, np.nan)
        prediction, base_value = np.empty(outputs.shape), np.empty(outputs.shape)
        exact = np.zeros(len(rows), dtype=np.bool_)
        references = np.arange(len(setting.background))
        diagnostics = []
        for at, row in enumerate(rows):
            game, rng = Game(setting, row, outputs[at]), setting.rng(row)
            budget = options.max_evaluations - game.model_rows
            exact[at] = (2.0 ** np.minimum(game.sizes, 64) - 2).clip(0).sum() <= budget
            wide = (game.sizes > 3) & ~exact[at]
            total = Estimate.exact(exact_total(game, references[~wide]))
            count = max(2, budget // max(1, 2 * int(game.sizes.sum())))
            for same, players in games_by_size(game, references[wide]):
                seated = rng.permuted(players.repeat(count, axis=0), axis=1)
                walks = Plays(Walk(players.shape[1]), same.repeat(count), seated)
                for plays, found in play(game, split(game, walks, count)):
                    order = plays.players.argsort(axis=1)
                    found = np.take_along_axis(found, order[:, :, None], axis=1)
                    shape = (-1, count, *found.shape[1:])
                    total.add_games(np.sort(plays.players[::count]), found.reshape(shape))
            total *= 1 / len(references)
            values[at], prediction[at] = total.values.T, game.prediction
            base_value[at], errors = game.base_value, total.stderr().T
            stderr[at] = np.nan if exact[at] else errors
            met = np.linalg.norm(errors) <= options.tolerance * np.linalg.norm(values[at])
            facts = {"evaluations": game.model_rows, "converged": bool(met)}
            diagnostics.append([facts for _ in outputs[at]])
        return Attribution(values, prediction, base_value, exact, stderr, diagnostics)
