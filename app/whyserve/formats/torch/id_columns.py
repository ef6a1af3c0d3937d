"""Find the columns that a network uses as the ids of an embedding."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from whyserve.core.arrays import Floats, chunks
from whyserve.core.schema import Schema
from whyserve.formats.torch.dispatch import DispatchMode
from whyserve.formats.torch.runner import Runner
from whyserve.formats.torch.saving import own_runner
from whyserve.model.spec import Spec

_PROBED_ROWS = 256


def id_columns(model: Any, schema: Schema, sample: Floats, spec: Spec) -> list[str]:
    """The columns whose values an embedding looks up, as they are or after a fixed shift.

    A number that the network first cuts into buckets is no id, since its order has a meaning.
    """
    rows = sample[:_PROBED_ROWS]
    changes = {
        column.name: _changes(values)
        for column, values in zip(schema.columns, rows.T, strict=False)
        if column.is_number and np.ptp(values) > 0 and (values == np.trunc(values)).all()
    }
    if changes:
        with suppress(Exception), torch.random.fork_rng([]):  # `save` will say what is wrong
            looked_up = {*map(_changes, _looked_up(own_runner(model, schema, rows, spec), rows).T)}
            return [name for name, own in changes.items() if own in looked_up]
    return []


def _changes(values: Floats) -> bytes:
    return (values - values[0]).tobytes()


def _looked_up(runner: Runner, rows: Floats) -> Floats:
    """Each row's ids in all the embeddings: (rows, look-ups)."""
    found, size = [], runner.most_rows
    for part in chunks(len(rows), size):
        with _Embeddings() as seen:
            runner(np.resize(rows[part], (size, rows.shape[1])))
        by_row = [ids.reshape(size, -1) for ids in seen.ids if ids.size % size == 0]
        found.append(np.hstack([np.empty((size, 0)), *by_row])[: len(rows[part])])
    return np.vstack(found)


class _Embeddings(DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ids: list[np.ndarray] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func.overloadpacket.__name__.lstrip("_").startswith("embedding"):
            self.ids.append(np.array(args[1].tolist()))
        return func(*args, **kwargs or {})
