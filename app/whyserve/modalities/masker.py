"""How a modality turns one instance into a game, for the methods that need only predictions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from whyserve.core.arrays import Floats, Ints, row_rng
from whyserve.games.game import Game
from whyserve.games.space import FeatureSpace
from whyserve.model.method import Attribution, Context, Options, Scope

SUM_STDERR = "sum_stderr"  # the annotation for sums that are made when a result is read


class Masked(ABC):
    """One instance, cut into players that can each be present or absent."""

    row: Floats  # (width,): the instance itself, in its space

    @property
    @abstractmethod
    def space(self) -> FeatureSpace: ...

    @abstractmethod
    def game(self, outputs: Ints, evaluations: float | None = None) -> Game:
        """Its game for these positions in the model's outputs.

        `evaluations` is about how many masks will be scored; None if it will be enumerated.
        """

    def outputs(self, wanted: Ints) -> Ints:
        """The outputs of its space that stand for these of the model."""
        return wanted

    def rng(self) -> np.random.Generator:
        return row_rng(self.space.seed, self.row)

    def pool(self, found: Attribution) -> Attribution:
        """This row's attributions to its own players, as attributions to the request's players."""
        if found.sum_stderr is None:
            return found
        notes = found.annotations[0] if found.annotations else [{}] * found.values.shape[1]
        errors = zip(notes, found.sum_stderr[0].tolist(), strict=True)
        annotations = [[note | {SUM_STDERR: own} for note, own in errors]]
        return replace(found, annotations=annotations, sum_stderr=None)


class Masker(ABC):
    """A modality's way of masking, for one request. All but `mask` works without the model."""

    options: ClassVar[type[Options]] = Options  # added to those of each method that uses it
    # Whether each instance has players of its own, such as its words, so that their number is
    # not known when a request is planned.
    has_parts: ClassVar[bool] = False
    # Set where coalitions are dear and few players matter, so that kernel_shap screens them first:
    # the standard error that is not worth more coalitions, unless the request gives a budget.
    small_error: ClassVar[float | None] = None

    def __init__(self, scope: Scope, options: Any) -> None:
        self.scope, self.chosen = scope, options

    @abstractmethod
    def mask(self, context: Context, row: Floats) -> Masked:
        """`row` is one row of a batch that `context` has unpacked."""

    def mask_all(self, context: Context, rows: Floats) -> Iterator[Masked]:
        return (self.mask(context, row) for row in rows)

    def most_players(self) -> int:
        """About how many players an instance may have."""
        return len(self.scope.players)

    def values_per_output(self) -> int:
        """The most numbers in one explanation, by which replies are bounded."""
        return self.most_players()

    def reference(self) -> str | None:
        """What stands in for an absent player, in words, if that is not the background."""
        return None

    def unsupported_reason(self) -> str | None:
        return None
