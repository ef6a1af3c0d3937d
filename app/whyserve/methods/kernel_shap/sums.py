"""Sums of players, estimated like further players. Errors within a game are not independent."""

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.games.game import Game


class Sums:
    """Lengthens arrays over a game's players by one entry for each sum."""

    def __init__(self, game: Game, members: Floats | None) -> None:
        """`members` is as `FeatureSpace.sums`."""
        players, outputs = game.shape
        self._members = np.zeros((players, 0)) if members is None else members
        self._places = players + np.arange(self._members.shape[1])
        self.shape = (players + len(self._places), outputs)

    def of_all(self, values: Floats) -> Floats:
        """For values of all the players, along the first axis."""
        return np.concatenate([values, self._members.T @ values])

    def of_some(self, players: Ints, values: Floats) -> Floats:
        """For `values` (..., n_players, columns) of `players` (..., n_players)."""
        if not len(self._places):
            return values
        totals = self._members[players].swapaxes(-1, -2) @ values
        return np.concatenate([values, totals], axis=-2)

    def places(self, players: Ints) -> Ints:
        """Where the entries of `of_some` lie among those of `of_all`, for (games, n_players)."""
        return np.hstack([players, np.tile(self._places, (len(players), 1))])
