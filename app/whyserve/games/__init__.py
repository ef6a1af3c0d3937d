"""The ways to score coalitions. Estimators know only `Game`, and get theirs from `game_of`."""

import importlib
import sys
from contextlib import suppress
from dataclasses import replace

from whyserve.core.arrays import Floats, Ints
from whyserve.core.errors import InvalidInput
from whyserve.core.imports import importing
from whyserve.core.method import Context, Scope
from whyserve.core.pacing import uninterrupted
from whyserve.games.columns import ColumnGame
from whyserve.games.costs import ParsedCosts
from whyserve.games.game import Game
from whyserve.structure.parsed import parsed_form

__all__ = ["Game", "cost_of", "game_of", "prepare_games"]

_KERNELS = "whyserve.games.parsed"


def game_of(context: Context, row: Floats, outputs: Ints, evaluations: float | None) -> Game:
    """The quickest game for this row, over these positions in the model's outputs.

    `evaluations` is about how many masks will be scored; None if the game will be enumerated.
    """
    if _parsed_time(context, evaluations) is not None and (parsed := _parsed(context)):
        from whyserve.games.parsed import ParsedGame

        with suppress(InvalidInput):  # the model as a whole has the last word on a row
            if (game := ParsedGame(context, parsed, row, outputs)).is_sound:
                return game
    return ColumnGame(context, row, outputs)


def cost_of(scope: Scope, evaluations: float, *, enumerated: bool) -> float:
    """What `game_of` takes for so many masks, as `Method.cost` counts."""
    time = _parsed_time(scope, None if enumerated else evaluations)
    if time is None:
        return evaluations
    return time * 1e-9 / max(scope.profile.seconds_per_row, 1e-9)


def prepare_games(context: Context) -> None:
    """Where nothing cheaper is exact, so that these games are the likely ones."""
    bent = context.profile.bent
    if bent and context.units not in bent.straight and ParsedCosts.of(context):
        _parsed(context)


def _parsed_time(scope: Scope, evaluations: float | None) -> float | None:
    """None where the model's own library is the only way, or the quicker."""
    if (costs := ParsedCosts.of(scope)) is None:
        return None
    time = costs.enumerating if evaluations is None else costs.sampling(evaluations)
    rows = len(scope.background) * 2.0 ** min(len(scope.players), 512)
    return time if time < min(rows, evaluations or rows) * costs.prediction else None


def _parsed(context: Context) -> Context | None:
    parsed = parsed_form(context.model, context.sample)
    if parsed is None or parsed.bent is None or context.units not in parsed.bent.bends:
        return None
    if _KERNELS not in sys.modules:
        with uninterrupted(), importing():  # it compiles them, or loads them from disk
            importlib.import_module(_KERNELS)
    return replace(context, model=parsed)
