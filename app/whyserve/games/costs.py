"""Rough times, in nanoseconds, of a game that is scored from a model's parsed form.

They rest on what registration counted in the model, and never on a clock, so that a request
gets the same method on any machine.
"""

from dataclasses import dataclass
from typing import Self

from whyserve.core.method import Scope
from whyserve.games.mixing.scope import widest_of
from whyserve.structure.encoding import MAX_MIXED_PLAYERS

_PER_GAME = 25_000.0
_PER_NODE = 15.0
_PER_TERM = 0.25  # for each coalition
_PER_MARGIN = 8.0  # to bend it, for each coalition
_PER_SPLIT = 4.0  # in the model's own library
_PER_LIBRARY_CALL_ROW = 200.0


@dataclass(frozen=True)
class ParsedCosts:
    finding: float  # the terms of all the references
    coalition: float  # against one reference
    table: float  # every coalition, against all the references
    prediction: float  # one row, by the model's own library

    @classmethod
    def of(cls, scope: Scope) -> Self | None:
        """None if the model has no parsed form for this scope."""
        bent, players = scope.profile.bent, len(scope.players)
        if not bent or scope.units not in bent.units:
            return None
        if len(widest_of(scope, bent.reads)) > MAX_MIXED_PLAYERS:
            return None
        size, reach, references = bent.tree_size, bent.reach, len(scope.background)
        nodes = reach.nodes if reach else 0.0
        terms = (reach.terms if reach else 0.0) + players * bent.margins * bent.has_weights
        cells = 2.0 ** min(players, 512) * bent.margins
        return cls(
            finding=references * (_PER_GAME + _PER_NODE * nodes),
            coalition=_PER_TERM * terms + _PER_MARGIN * bent.margins,
            table=references * cells * _PER_MARGIN,
            prediction=_PER_LIBRARY_CALL_ROW * bent.margins
            + (_PER_SPLIT * size.trees * size.mean_depth if size else 0),
        )

    @property
    def enumerating(self) -> float:
        return self.finding + self.table

    def sampling(self, evaluations: float) -> float:
        return self.finding + evaluations * self.coalition
