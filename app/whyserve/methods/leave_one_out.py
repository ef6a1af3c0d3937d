"""What the prediction loses without each player, while all the others stay."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.games import cost_of
from whyserve.games.coalitions import MAX_EVALUATIONS
from whyserve.games.game import Game
from whyserve.methods.masking import MaskingMethod
from whyserve.modalities.masker import Masked
from whyserve.model.method import Attribution, Context, Options, Scope


class LeaveOneOut(MaskingMethod):
    name = "leave_one_out"
    summary = "What the prediction loses without each feature alone. Quick, but it doesn't add up."
    options = Options
    adds_up = False

    def cost(self, scope: Scope, options: Any) -> float:
        rows = self._model_rows(scope, options)
        return rows if self.masker.has_parts else cost_of(scope, rows, enumerated=False)

    def unsupported_reason(self, scope: Scope, options: Any) -> str | None:
        if (rows := self._model_rows(scope, options)) > MAX_EVALUATIONS:
            return (
                f"it would score {rows:,} model rows per instance, past the limit of "
                f"{MAX_EVALUATIONS:,}; group columns, or use a smaller background"
            )
        return super().unsupported_reason(scope, options)

    def estimate(
        self, context: Context, options: Any, masked: list[Masked], outputs: Ints
    ) -> Iterator[Attribution]:
        rows = self._model_rows(context, options)
        for each, wanted in zip(masked, outputs, strict=True):
            game = each.game(wanted, rows)
            yield Attribution(
                _losses(game).T[None],
                game.prediction[None],
                game.base_value[None],
                exact=np.zeros(1, dtype=np.bool_),  # they are no Shapley values
                diagnostics=[[{"evaluations": game.model_rows} for _ in wanted]],
            )

    def _model_rows(self, scope: Scope, options: Any) -> int:
        masker = self.masker(scope, options)
        references = 1 if masker.has_parts and len(scope.players) == 1 else len(scope.background)
        return references * masker.most_players()


def _losses(game: Game) -> Floats:
    """The mean over the references, shape (players, outputs). Where a player equals a reference,
    nothing is lost, and nothing is scored.
    """
    references, players = game.differs.nonzero()
    totals = np.zeros(game.shape)
    for part in batches(len(players), max(game.shape)):
        without = game.against(players[part, None] != np.arange(game.shape[0]), references[part])
        np.add.at(totals, players[part], game.prediction - without)
    return totals / len(game.differs)
