"""Rough times, in nanoseconds, of a game that is scored from a model's structure.

They rest on what registration counted in the model, and never on a clock, so that a request
gets the same method on any machine.
"""

from dataclasses import dataclass
from typing import Self

from whyserve.model.method import Scope

_PER_GAME = 25_000.0
_PER_NODE = 15.0
_PER_TERM = 0.25  # for each coalition
_PER_MARGIN = 8.0  # to apply the link, for each coalition
_PER_SPLIT = 4.0  # in the model's own library
_PER_LIBRARY_CALL_ROW = 200.0


@dataclass(frozen=True)
class LinkedCosts:
    finding: float  # the terms of all the references
    coalition: float  # against one reference
    table: float  # every coalition, against all the references
    prediction: float  # one row, by the model's own library

    @classmethod
    def of(cls, scope: Scope) -> Self | None:
        """None if the model's structure can't score this scope's games."""
        if not scope.route.has_link:
            return None
        structure, players = scope.profile.structure, len(scope.players)
        size, walk, references = structure.tree_size, structure.traversal, len(scope.background)
        nodes = walk.nodes if walk else 0.0
        terms = (walk.terms if walk else 0.0) + players * structure.margins * structure.has_weights
        cells = 2.0 ** min(players, 512) * structure.margins
        return cls(
            finding=references * (_PER_GAME + _PER_NODE * nodes),
            coalition=_PER_TERM * terms + _PER_MARGIN * structure.margins,
            table=references * cells * _PER_MARGIN,
            prediction=_PER_LIBRARY_CALL_ROW * structure.margins
            + (_PER_SPLIT * size.trees * size.mean_depth if size else 0),
        )

    @property
    def enumerating(self) -> float:
        return self.finding + self.table

    def sampling(self, evaluations: float) -> float:
        return self.finding + evaluations * self.coalition
