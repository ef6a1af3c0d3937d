"""The rows that an importance is measured on, and predictions for altered copies of them."""

from collections.abc import Callable

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.core.errors import TooLarge
from whyserve.core.units import Units
from whyserve.methods.marginals import row_ids
from whyserve.model.method import Context
from whyserve.model.ranking import numbered

MAX_PREDICTIONS = 2**22  # rows × outputs, which are held a few times over
MAX_ENCODED_CELLS = 2**22


def training_warnings(context: Context, rows: Floats) -> list[str]:
    """For a method that scores the model, on these rows in the order that they came in."""
    warning = (
        "These are the stored rows, which may be training rows. A model that has memorised them "
        "scores too well there, and a feature of pure noise can look important. To learn what "
        "helps on new data, post held-out rows with their labels."
    )
    return [warning] * np.array_equal(rows, context.sample, equal_nan=True)


def in_fixed_order(
    context: Context, rows: Floats, labels: Floats | None, *, by_query: bool
) -> tuple[Floats, Floats | None, Ints | None]:
    """The rows, their labels, and with `by_query` their queries' numbers.

    They are sorted by content, so that no random draw depends on a row's place.
    """
    most = MAX_PREDICTIONS // len(context.profile.outputs)
    if len(rows) > most:
        raise TooLarge(f"With this model's outputs, importances take {most:,} rows. Send fewer.")
    if labels is None:
        return rows[np.argsort(row_ids(rows))], None, None
    queries = [context.queries(len(rows))] if by_query else []
    order = np.lexsort((*queries, *labels.reshape(len(rows), -1).T, row_ids(rows)))
    return rows[order], labels[order], numbered(queries[0][order]) if by_query else None


class Mixer:
    """Predicts for rows in which some players have the values of a donor row.

    Rows and donors are encoded once and mixed afterwards, unless that would take too much memory.
    """

    def __init__(self, context: Context, rows: Floats, donors: Floats, units: Units) -> None:
        model = self._model = context.model
        self._units = units
        self._owner = context.players.of_position
        self._rows, self._donors = rows, donors
        self._score: Callable[[Floats, Units], Floats] = model.score_rows
        if max(len(rows), len(donors)) * len(model.encoding.source) <= MAX_ENCODED_CELLS:
            self._owner = self._owner[model.encoding.source]
            self._rows, self._score = model.encode(rows), model.score
            self._donors = self._rows if donors is rows else model.encode(donors)
        self._width = max(len(self._owner), len(model.outputs))

    def replacing_one(self, players: Ints, rows: Ints, donors: Ints) -> Floats:
        """Entry i is row `rows[i]` with `players[i]`, ascending, from donor `donors[i]`."""
        predictions = np.empty((len(rows), len(self._model.outputs)))
        for batch in batches(len(rows), self._width):
            mixed = self._rows[rows[batch]]
            present, starts = np.unique(players[batch], return_index=True)
            for player, start, stop in zip(present, starts, [*starts[1:], None], strict=True):
                columns = np.flatnonzero(self._owner == player)
                mixed[start:stop, columns] = self._donors[donors[batch][start:stop, None], columns]
            predictions[batch] = self._score(mixed, self._units)
        return predictions

    def keeping(self, players: Ints) -> Floats:
        """Each row's mean prediction when all but these players come from each donor in turn."""
        kept, count = np.isin(self._owner, players), len(self._donors)
        predictions = np.empty((len(self._rows), len(self._model.outputs)))
        for batch in batches(len(self._rows), count * self._width):
            mixed = np.where(kept, self._rows[batch, None], self._donors)
            scores = self._score(mixed.reshape(-1, len(kept)), self._units)
            predictions[batch] = scores.reshape(len(mixed), count, -1).mean(axis=1)
        return predictions
