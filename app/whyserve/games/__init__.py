"""The ways to score coalitions. Estimators know only `Game`, and get theirs from `game_of`."""

from whyserve import trees as kernels
from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.games.columns import ColumnGame
from whyserve.games.costs import LinkedCosts
from whyserve.games.game import Game
from whyserve.games.linked import LinkedGame, LinkedRows
from whyserve.model.method import Context, Scope

__all__ = ["Game", "Games", "cost_of", "game_of", "prepare_games"]


class Games:
    """The games of some rows. Linked ones share one call of the model, and scratch space."""

    def __init__(self, context: Context, rows: Floats) -> None:
        self._context, self._rows = context, rows
        self._linked: LinkedRows | None = None

    def of(self, at: int, outputs: Ints, evaluations: float | None) -> Game:
        """The quickest game for one of the rows, over these positions in the model's outputs.

        `evaluations` is about how many masks will be scored; None if the game will be enumerated.
        """
        context, structure = self._context, self._context.linked_structure()
        if structure and _linked_time(context, evaluations) is not None:
            try:
                self._linked = self._linked or LinkedRows(context, structure, self._rows)
                if (game := LinkedGame(self._linked, at, outputs)).is_sound:
                    return game
            except InvalidInput:  # the model as a whole has the last word on a row
                if self._linked is None and len(self._rows) > 1:
                    return game_of(context, self._rows[at], outputs, evaluations)
        return ColumnGame(context, self._rows[at], outputs)


def game_of(context: Context, row: Floats, outputs: Ints, evaluations: float | None) -> Game:
    """`Games.of`, for one row."""
    return Games(context, row[None]).of(0, outputs, evaluations)


def cost_of(scope: Scope, evaluations: float, *, enumerated: bool) -> float:
    """What `game_of` takes for so many masks, as `Method.cost` counts."""
    time = _linked_time(scope, None if enumerated else evaluations)
    if time is None:
        return evaluations
    return time * 1e-9 / max(scope.profile.seconds_per_row, 1e-9)


def prepare_games(context: Context) -> None:
    """Load the kernels of linked games, if those are the likely ones."""
    if context.route.kind == "linked":
        kernels.margin_sums, kernels.FusedLink  # noqa: B018


def _linked_time(scope: Scope, evaluations: float | None) -> float | None:
    """None where the model's own library is the only way, or the quicker."""
    if (costs := LinkedCosts.of(scope)) is None:
        return None
    time = costs.enumerating if evaluations is None else costs.sampling(evaluations)
    rows = len(scope.background) * 2.0 ** min(len(scope.players), 512)
    return time if time < min(rows, evaluations or rows) * costs.prediction else None
