"""The ways to score coalitions. Estimators know only `Game`, and get theirs from `game_of`."""

from whyserve.core.arrays import Floats, Ints
from whyserve.core.method import Context
from whyserve.methods.games.columns import ColumnGame
from whyserve.methods.games.game import Game

__all__ = ["Game", "game_of"]


def game_of(context: Context, row: Floats, outputs: Ints) -> Game:
    """The quickest game for this row, over these positions in the model's outputs."""
    return ColumnGame(context, row, outputs)
