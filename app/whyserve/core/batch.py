"""Rows in canonical form, with the texts that their codes stand for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.columns import Unseen


@dataclass(frozen=True)
class Batch:
    values: Floats  # (rows, schema.width)
    unseen: Unseen = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        """numpy's own pickling takes several times as long for one row."""
        cells = bytearray(np.ascontiguousarray(self.values, np.float64).data)
        return _rebuilt, (cells, self.values.shape, self.unseen, self.warnings)

    def take(self, which: Any) -> Batch:
        """Some of the rows, with only the unseen texts that they use."""
        values = self.values[which]
        used = set(values[values < 0].tolist()) if self.unseen else set()
        return Batch(values, {int(code): self.unseen[code] for code in used & self.unseen.keys()})


def _rebuilt(cells: bytearray, shape: tuple[int, ...], *rest: Any) -> Batch:
    return Batch(np.frombuffer(cells).reshape(shape), *rest)
