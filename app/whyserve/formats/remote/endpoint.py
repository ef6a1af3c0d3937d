"""Score any number of rows on a model server."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.schema import Schema
from whyserve.formats.remote.declared import ANY
from whyserve.formats.remote.replies import Outputs, read_outputs
from whyserve.formats.remote.requests import CallStyle, write_body
from whyserve.formats.remote.transport import Transport
from whyserve.formats.scores import Labels, Unusable


@dataclass(frozen=True)
class Endpoint:
    """Every call that has room ends with the dialect's check row, which does two jobs.

    Its score shows which model answered that very call, though replicas may differ during a
    rollout. And it has no missing value: servers guess a column's type from each call, so in a
    column of nothing else pandas would hand scikit-learn None, which it scores as a new category.
    """

    transport: Transport
    schema: Schema
    dialect: CallStyle
    batch_size: int

    def outputs(self, rows: Floats) -> tuple[Outputs, Outputs]:
        """What the server says of the rows, and of the check row in each call.

        Equal rows are sent once. Nothing is kept afterwards, so a changed model shows at once.
        """
        rows = np.ascontiguousarray(rows)
        keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        size = max(1, self.batch_size - 1)
        batches = [firsts[start : start + size] for start in range(0, len(firsts), size)]
        calls = [self._with_check_rows(rows[batch]) for batch in batches]
        is_check = np.concatenate(
            [np.arange(len(call)) >= len(batch) for call, batch in zip(calls, batches, strict=True)]
        )
        parts = self._call_side_by_side(calls)
        widths = [{name: values.shape[1] for name, values in part.items()} for part in parts]
        if any(width != widths[0] for width in widths):
            raise Unusable("the wrong shape: it changed from one call to the next")
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return (
            {name: values[~is_check][places] for name, values in joined.items()},
            {name: values[is_check] for name, values in joined.items()},
        )

    def _with_check_rows(self, rows: Floats) -> Floats:
        """The rows with check rows added. Those also fill up a call that takes a fixed number."""
        room, feeds = self.batch_size - len(rows), self.dialect.feeds
        count = room if feeds and feeds[0]["rows"] != ANY else min(1, room)
        return np.vstack([rows, *[self.dialect.check_row] * count])

    def _call_side_by_side(self, batches: list[Floats]) -> list[Outputs]:
        spec = self.transport.spec

        def call(body: bytes, rows: Floats) -> Outputs:
            reply = self.transport.post(body)
            return read_outputs(spec.protocol, reply, len(rows), self.batch_size == 1)

        bodies = [write_body(spec, self.dialect, self.schema, rows) for rows in batches]
        with ThreadPoolExecutor(spec.concurrency) as pool:
            return list(pool.map(call, bodies, batches))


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
