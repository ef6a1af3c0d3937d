"""Find the rows that sum up other rows, as a report or a spreadsheet leaves them.

They are still read, since a customer may be called Total, and are warned of.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from whyserve.core.arrays import Bools
from whyserve.core.heavy import pd
from whyserve.readers.request import ReadRequest

# Excel's own subtotals are "Biscoe Total" and "Grand Total".
LABEL = r"(?i)\s*(?:(?:.* |sub-?)?totals?(?: *\(.*\))?|sum|average|mean):?\s*"
_LABEL_COLUMNS = 3
_FEWEST_ADDENDS = 3
_ROUNDING = 1e-3  # relative; a total is often shown with fewer digits


class TotalRows:
    """Goes through a file's converted chunks, which are indexed by line, in order."""

    def __init__(self, request: ReadRequest, row_count: int) -> None:
        self._request, self._rows_left = request, row_count
        self._columns = {c.name: c for c in request.schema.columns} if request.schema else {}
        self._sums: dict[Any, Any] = {}  # by column: the sum so far, and how many weren't zero

    def find(self, frame: pd.DataFrame) -> list[int]:
        """The positions of the rows that are labelled so, or that end the file with its sums."""
        self._rows_left -= len(frame)
        is_total = self._labelled(frame)
        above = ~is_total & (np.arange(len(frame)) < len(frame) - (not self._rows_left))
        numbers = {
            name: cells.to_numpy(np.float64, na_value=np.nan)
            for name, cells in frame.items()
            if cells.dtype.kind in "iuf"
        }
        for name, cells in numbers.items():
            addends = cells[above & np.isfinite(cells) & (cells != 0)]
            self._sums[name] = self._sums.get(name, 0) + np.array([addends.sum(), len(addends)])
        if len(frame) and not self._rows_left:
            is_total[-1] |= self._is_sum({name: cells[-1] for name, cells in numbers.items()})
            first = next(iter(frame.iloc[-1].dropna().items()), (None, ""))
            is_total[-1] |= self._may_label(*first) and bool(re.fullmatch(LABEL, str(first[1])))
        for line in frame.index[is_total][:1]:
            advice = "looks like a total, but is read as data. If it is, delete it."
            self._request.warn(f"line {line} {advice}")
        return np.flatnonzero(is_total).tolist()

    def _labelled(self, frame: pd.DataFrame) -> Bools:
        found = np.zeros(len(frame), np.bool_)
        for name, cells in frame.iloc[:, :_LABEL_COLUMNS].items():
            if cells.dtype.kind == "O" and self._may_label(name, None):
                texts = cells.astype(pd.StringDtype("pyarrow"))
                labels = texts[texts.str.fullmatch(LABEL, na=False)].unique()
                found |= texts.isin(
                    [each for each in labels if self._may_label(name, each)]
                ).to_numpy()
        return found

    def _may_label(self, name: Any, text: Any) -> bool:
        """A text that the model reads as words, or knows as a category, is data."""
        column = self._columns.get(name)
        if column and (column.free_text or column.kind in ("image", "tensor")):
            return False
        return not (column and isinstance(text, str) and text in column.codes)

    def _is_sum(self, row: dict[Any, float]) -> bool:
        """Whether most of a row's numbers are their columns' sums."""
        filled = [(cell, *self._sums[name]) for name, cell in row.items() if np.isfinite(cell)]
        matches = sum(
            count >= _FEWEST_ADDENDS and abs(cell - total) < _ROUNDING * abs(total)
            for cell, total, count in filled
        )
        return bool(2 * matches > len(filled))
