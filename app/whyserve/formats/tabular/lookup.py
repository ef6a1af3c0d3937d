"""What the steps make of each category, recorded from their own `transform`.

Recording needs no knowledge of dropped, infrequent or unknown categories, and is exact.
"""

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints


class Lookup:
    """The encoded cells of some raw columns, for the values that those have in `rows`."""

    def __init__(self, columns: Ints, places: Ints, source: Ints, rows: Floats, encoded: Floats):
        self._columns, self._places = columns, places
        self._column_of_place = np.searchsorted(columns, source[places])
        self._within = np.empty(len(places), dtype=np.intp)
        keys, cells, widths = [], [], []
        for at, column_keys in enumerate(self._keys_of(rows).T):
            own = np.flatnonzero(self._column_of_place == at)
            self._within[own] = np.arange(len(own))
            distinct, first = np.unique(column_keys, return_index=True)
            keys.append(distinct)
            cells.append(encoded[np.ix_(first, places[own])].ravel())
            widths.append(np.full(len(distinct), len(own)))
        # The last key is past all others, so that every search lands on one.
        self._keys = np.concatenate([*keys, [np.inf]])
        self._starts = np.cumsum(np.concatenate([[0], *widths]))
        self._cells = np.concatenate([*cells, [0.0]])

    def write(self, rows: Floats, encoded: Floats) -> Bools:
        """Returns which of the rows' values were never recorded, and so were written wrongly."""
        keys = self._keys_of(rows)
        found = self._keys.searchsorted(keys)
        starts = self._starts.take(found).take(self._column_of_place, axis=1)
        encoded[:, self._places] = self._cells.take(starts + self._within, mode="clip")
        return self._keys.take(found) != keys

    def _keys_of(self, rows: Floats) -> np.ndarray:
        """Complex numbers sort by column and then by value, so one search serves all columns."""
        keys = np.empty((len(rows), len(self._columns)), dtype=np.complex128)
        keys.real = self._columns
        keys.imag = np.fmin(rows.take(self._columns, axis=1), np.inf)  # NaN becomes infinity
        return keys
