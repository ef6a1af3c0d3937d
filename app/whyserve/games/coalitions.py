"""Shapley values as weighted sums of predictions, one game for each background row.

A row's values are the mean of its games against single background rows. In each game only the
players that differ take part. A design says which coalitions to score and how to weigh them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints
from whyserve.games.game import Game
from whyserve.model.method import Scope

MAX_EVALUATIONS = 50_000_000  # model rows for one instance


class Design(Protocol):
    """A linear estimate of a game's Shapley values. Gains are measured from the reference."""

    @property
    def size(self) -> int:
        """The number of coalitions, without the empty and the full one."""

    def masks(self, part: slice) -> Bools:
        """Some of the coalitions, shape (count, n_players)."""

    def credit(self, part: slice, gains: Floats) -> Floats:
        """What those coalitions' gains (count, n) add to the values, shape (n_players, n)."""

    @property
    def full_weights(self) -> Floats:
        """Each player's weight on the gain of the full coalition, shape (n_players,)."""


@dataclass(frozen=True)
class Enumeration:
    """Every coalition, with the weights of Shapley's formula."""

    n_players: int

    @property
    def size(self) -> int:
        return 2**self.n_players - 2

    def masks(self, part: slice) -> Bools:
        codes = np.arange(part.start + 1, part.stop + 1, dtype="<u4").view(np.uint8).reshape(-1, 4)
        return np.unpackbits(codes, axis=1, count=self.n_players, bitorder="little").view(np.bool_)

    def credit(self, part: slice, gains: Floats) -> Floats:
        masks = self.masks(part)
        sizes = masks.sum(axis=1, keepdims=True)
        joining = np.array(
            [1 / math.comb(self.n_players - 1, size) for size in range(self.n_players)]
        )
        return np.where(masks, joining[sizes - 1], -joining[sizes]).T @ gains / self.n_players

    @property
    def full_weights(self) -> Floats:
        return np.full(self.n_players, 1 / self.n_players)


@dataclass(frozen=True, eq=False)
class Plays:
    """One design, played several times."""

    design: Design
    references: Ints  # (plays,): the background row of each
    players: Ints  # (plays, n_players): the game's player at each of the design's indices


class Played(NamedTuple):
    players: Ints  # (plays, n_players)
    values: Floats  # (plays, n_players, outputs)
    # (plays, outputs): the mean gain, less half of the full one. Designs hold complementary
    # pairs, so it is 0 in a game without interactions.
    nonlinearity: Floats


def enumeration_rows(scope: Scope) -> float:
    """The most model rows that exact values take. The exponent is capped to keep it finite."""
    return len(scope.background) * 2.0 ** min(len(scope.players), 512)


def split(game: Game, references: Ints, rows_each: int) -> Iterator[tuple[Ints, Ints]]:
    """Games of equal size in portions of about one model call: references, and their players."""
    step = max(1, game.batch_rows // max(1, rows_each))
    for start in range(0, len(references), step):
        some = references[start : start + step]
        yield some, np.nonzero(game.differs[some])[1].reshape(len(some), -1)


def play(game: Game, portions: Iterable[Plays]) -> Iterator[Played]:
    """Score the portions, in as few model calls as memory allows."""
    values: Floats = np.empty(0)
    nonlinearity = values
    for plays, part, gains in _scored(game, portions):
        design, full = plays.design, game.gains[plays.references]
        if part.start == 0:
            values, nonlinearity = np.outer(design.full_weights, full), -full / 2
        values += design.credit(part, gains.reshape(-1, full.size))
        nonlinearity += gains.reshape(-1, *full.shape).sum(axis=0) / max(design.size, 1)
        if part.stop == design.size:
            yield Played(
                plays.players, values.reshape(-1, *full.shape).swapaxes(0, 1), nonlinearity
            )


def exact_total(game: Game, references: Ints) -> Floats:
    """The exact values of these background rows' games, summed. Shape (players, outputs)."""
    total, references = game.enumerate(references)
    sizes = game.sizes[references]
    portions = (
        Plays(design, some, players)
        for design in map(Enumeration, np.unique(sizes[sizes > 0]).tolist())
        for some, players in split(game, references[sizes == design.n_players], design.size)
    )
    for played in play(game, portions):
        np.add.at(total, played.players, played.values)
    return total


def exact_values(game: Game) -> Floats:
    """The row's Shapley values, shape (outputs, players)."""
    return exact_total(game, np.arange(len(game.sizes))).T / len(game.sizes)


def _scored(game: Game, portions: Iterable[Plays]) -> Iterator[tuple[Plays, slice, Floats]]:
    """The gains of each part of each portion, shape (coalitions × plays, outputs)."""
    for call in _calls(portions, game.batch_rows):
        masks = [_masks(game, plays, part) for plays, part in call]
        references = np.concatenate(
            [np.tile(plays.references, part.stop - part.start) for plays, part in call]
        )
        gains = game.against(np.concatenate(masks), references)
        gains -= game.reference_predictions[references]
        ends = np.cumsum([len(some) for some in masks])
        for (plays, part), some in zip(call, np.split(gains, ends[:-1]), strict=True):
            yield plays, part, some


def _calls(portions: Iterable[Plays], limit: int) -> Iterator[list[tuple[Plays, slice]]]:
    """Fill each model call to `limit` rows from as many games as it takes: it may be remote."""
    call: list[tuple[Plays, slice]] = []
    room = limit
    for plays in portions:
        count, start = len(plays.references), 0
        while True:
            if room < count and call:
                yield call
                call, room = [], limit
            stop = min(plays.design.size, start + max(1, room // count))
            call.append((plays, slice(start, stop)))
            room -= (stop - start) * count
            if (start := stop) == plays.design.size:
                break
    if call:
        yield call


def _masks(game: Game, plays: Plays, part: slice) -> Bools:
    """Masks (coalitions × plays, all players). A player equal to the reference may be either."""
    count, n_players = plays.players.shape
    index_of = np.zeros((count, game.differs.shape[1]), dtype=np.intp)
    np.put_along_axis(index_of, plays.players, np.arange(n_players), axis=1)
    return plays.design.masks(part).take(index_of, axis=1).reshape(-1, index_of.shape[1])
