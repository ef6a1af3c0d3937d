"""The ways to score coalitions. Estimators know only `Game`, and get theirs from `game_of`."""

from contextlib import suppress

from whyserve import trees as kernels
from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.games.columns import ColumnGame
from whyserve.games.costs import LinkedCosts
from whyserve.games.game import Game
from whyserve.games.linked import LinkedGame
from whyserve.model.method import Context, Scope

__all__ = ["Game", "cost_of", "game_of", "prepare_games"]


def game_of(context: Context, row: Floats, outputs: Ints, evaluations: float | None) -> Game:
    """The quickest game for this row, over these positions in the model's outputs.

    `evaluations` is about how many masks will be scored; None if the game will be enumerated.
    """
    structure = context.linked_structure()
    if structure and _linked_time(context, evaluations) is not None:
        with suppress(InvalidInput):  # the model as a whole has the last word on a row
            if (game := LinkedGame(context, structure, row, outputs)).is_sound:
                return game
    return ColumnGame(context, row, outputs)


def cost_of(scope: Scope, evaluations: float, *, enumerated: bool) -> float:
    """What `game_of` takes for so many masks, as `Method.cost` counts."""
    time = _linked_time(scope, None if enumerated else evaluations)
    if time is None:
        return evaluations
    return time * 1e-9 / max(scope.profile.seconds_per_row, 1e-9)


def prepare_games(context: Context) -> None:
    """Load the kernels of linked games, if those are the likely ones."""
    if context.route.kind == "linked":
        kernels.margin_sums  # noqa: B018


def _linked_time(scope: Scope, evaluations: float | None) -> float | None:
    """None where the model's own library is the only way, or the quicker."""
    if (costs := LinkedCosts.of(scope)) is None:
        return None
    time = costs.enumerating if evaluations is None else costs.sampling(evaluations)
    rows = len(scope.background) * 2.0 ** min(len(scope.players), 512)
    return time if time < min(rows, evaluations or rows) * costs.prediction else None
