"""Exact Shapley values of any model, by scoring every coalition."""

from collections.abc import Iterator

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.errors import InvalidInput
from whyserve.games import cost_of, prepare_games
from whyserve.games.coalitions import MAX_EVALUATIONS, enumeration_rows, exact_values
from whyserve.games.game import Game
from whyserve.methods.masking import MaskingMethod
from whyserve.modalities.masker import Masked
from whyserve.model.method import Attribution, Context, Options, Scope

# Model rows for an instance with parts, by whether the model is slow.
_MOST_EVALUATIONS = {False: 2**20, True: 2**13}


class ExactShap(MaskingMethod):
    name = "exact_shap"
    summary = "Exact Shapley values of any model with few features, from every coalition."
    options = Options

    def cost(self, scope: Scope, options: Options) -> float:
        if self.masker.has_parts:
            return _MOST_EVALUATIONS[scope.is_slow] / 16
        return cost_of(scope, enumeration_rows(scope), enumerated=True)

    def prepare(self, context: Context) -> None:
        if not self.masker.has_parts:
            prepare_games(context)

    def unsupported_reason(self, scope: Scope, options: Options) -> str | None:
        if self.masker.has_parts or enumeration_rows(scope) <= MAX_EVALUATIONS:
            return super().unsupported_reason(scope, options)
        return (
            f"it would score 2^{len(scope.players)} coalitions on each of "
            f"{len(scope.background):,} background rows, past the limit of {MAX_EVALUATIONS:,} "
            "model rows per instance; use kernel_shap, group columns, or use a smaller background"
        )

    def estimate(
        self, context: Context, options: Options, masked: list[Masked], outputs: Ints
    ) -> Iterator[Attribution]:
        for each, wanted in zip(masked, outputs, strict=True):
            game = each.game(wanted)
            if self.masker.has_parts:
                _check_size(game, _MOST_EVALUATIONS[context.is_slow])
            yield Attribution(
                exact_values(game)[None],
                game.prediction[None],
                game.base_value[None],
                exact=np.ones(1, dtype=np.bool_),
                diagnostics=[[{"evaluations": game.model_rows} for _ in wanted]],
            )


def _check_size(game: Game, most: int) -> None:
    references, players = game.differs.shape
    if references * 2**players > most:
        raise InvalidInput(
            f"exact_shap would score 2^{players} coalitions of this row's parts, "
            f"past the limit of {most:,} model rows. Use kernel_shap, or ask for fewer parts.",
            code="model_refused_input",
        )
