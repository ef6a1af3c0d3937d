"""Score any number of rows on a model server."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from whyserve.core.arrays import Floats
from whyserve.core.schema import Schema
from whyserve.formats.remote.replies import Outputs, read_outputs
from whyserve.formats.remote.requests import Dialect, to_cells, write_body
from whyserve.formats.remote.transport import Transport
from whyserve.formats.scores import Labels, Unusable


@dataclass(frozen=True)
class Endpoint:
    transport: Transport
    schema: Schema
    dialect: Dialect

    def outputs(self, rows: Floats) -> Outputs:
        """Everything that the server says of the rows. Equal rows are sent once.

        Nothing is kept between calls, so a model that changes behind its URL shows at once.
        """
        rows = np.ascontiguousarray(rows)
        keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        parts = self._call_in_batches(rows[firsts])
        widths = [{name: values.shape[1] for name, values in part.items()} for part in parts]
        if any(width != widths[0] for width in widths):
            raise Unusable("the wrong shape: it changed from one call to the next")
        return {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}

    def _call_in_batches(self, rows: Floats) -> list[Outputs]:
        spec = self.transport.spec
        cells = to_cells(self.schema, rows, self.dialect.gaps)
        typed = self._typed_row(rows) if spec.batch_size > 1 else None
        size = spec.batch_size - (typed is not None)
        batches = [cells[start : start + size] for start in range(0, len(cells), size)]
        with ThreadPoolExecutor(spec.concurrency) as pool:
            return list(pool.map(partial(self._call, typed), batches))

    def _typed_row(self, rows: Floats) -> np.ndarray | None:
        """A row with no gaps, to go along with rows that have some.

        Servers guess a column's type from each call. In a call where a column is all gaps,
        pandas makes them None, not NaN, and scikit-learn scores them as a new category.
        """
        if not np.isnan(rows).any():
            return None
        return to_cells(self.schema, np.array([self.dialect.filler]), self.dialect.gaps)

    def _call(self, typed: np.ndarray | None, cells: np.ndarray) -> Outputs:
        spec = self.transport.spec
        sent = cells
        if typed is not None and pd.isna(cells).all(axis=0).any():
            sent = np.vstack([cells, typed])
        reply = self.transport.post(write_body(spec, self.dialect, self.schema, sent))
        outputs = read_outputs(spec.protocol, reply, len(sent))
        return {name: values[: len(cells)] for name, values in outputs.items()}


def gather_scores(outputs: Outputs, names: list[str]) -> Floats:
    """The named outputs side by side, as finite numbers."""
    if absent := [name for name in names if name not in outputs]:
        raise Unusable(f"the wrong shape: it has no output {absent[0]!r}")
    scores = np.hstack([outputs[name] for name in names])
    if scores.dtype == object:
        raise Labels
    if not np.isfinite(scores).all():
        raise Unusable("NaN, null or infinity in place of scores")
    return scores
