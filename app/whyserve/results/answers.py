"""What the engine computes for some rows, as arrays. The cache and a job's chunks hold these."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from whyserve.core.arrays import Floats, Ints

# The numbers that come before the attributions, along the last axis of `Answers.table`.
OUTPUT, PREDICTION, BASE_VALUE, RESIDUAL, EXACT, DECISION_SCORE = range(FIELDS := 6)

_SIZES = struct.Struct("<4I")  # outputs, width, players, and the bytes of the shared note


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """For n rows, k outputs each, and m players. NaN stands for a number that doesn't apply.

    The numbers are one table, so that taking, joining or sending rows is one copy.
    """

    table: Floats  # (n, k, FIELDS + m), with m more for standard errors if any row has them
    players: int  # m
    # For each row, a JSON object of what is not a number, or b"": its `warnings`, the columns
    # that lie `outside`, `diagnostics` and `annotations` by output, or its kind's `entries`.
    notes: list[bytes]
    shared: bytes  # the same for what holds of every row: `details`, `warnings` and `features`

    def __len__(self) -> int:
        return len(self.notes)

    def __reduce__(self) -> tuple[Any, ...]:
        """numpy's own pickling takes several times as long for one row."""
        cells = self.table.tobytes()
        return _rebuilt, (cells, self.table.shape, self.players, self.notes, self.shared)

    @property
    def values(self) -> Floats:
        """The attributions, shape (n, k, m)."""
        return self.table[..., FIELDS : FIELDS + self.players]

    @property
    def stderr(self) -> Floats | None:
        """The attributions' standard errors, shape (n, k, m)."""
        errors = self.table[..., FIELDS + self.players :]
        return errors if errors.shape[2] else None

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + sum(map(len, self.notes))

    @classmethod
    def of_notes(cls, notes: Sequence[dict[str, Any]], shared: dict[str, Any]) -> Answers:
        """Answers that are no attributions, such as counterfactuals."""
        return cls(np.empty((len(notes), 0, FIELDS)), 0, [*map(as_json, notes)], as_json(shared))

    def take(self, positions: Ints) -> Answers:
        notes = [self.notes[at] for at in positions.tolist()]
        return Answers(self.table[positions], self.players, notes, self.shared)

    @classmethod
    def concat(cls, pieces: Sequence[Answers]) -> Answers:
        if len(pieces := [piece for piece in pieces if len(piece)] or [NO_ANSWERS]) == 1:
            return pieces[0]
        width = max(piece.table.shape[2] for piece in pieces)
        table = np.concatenate([_widened(piece.table, width) for piece in pieces])
        notes = [note for piece in pieces for note in piece.notes]
        return cls(table, pieces[-1].players, notes, pieces[-1].shared)

    def by_row(self) -> list[bytes]:
        """Each row alone, as `of_row` reads it."""
        _, outputs, width = self.table.shape
        start = _SIZES.pack(outputs, width, self.players, len(self.shared)) + self.shared
        cells, step = self.table.astype("<f8", copy=False).tobytes(), 8 * outputs * width
        return [
            start + cells[at * step : (at + 1) * step] + note for at, note in enumerate(self.notes)
        ]

    @classmethod
    def of_row(cls, row: bytes) -> Answers:
        outputs, width, players, size = _SIZES.unpack_from(row)
        table = np.ndarray((1, outputs, width), "<f8", row, start := _SIZES.size + size)
        return cls(table, players, [row[start + table.nbytes :]], row[_SIZES.size : start])


def as_json(value: object) -> bytes:
    """NaN becomes null. It is copied, since orjson's own bytes take 4 kB however few they are."""
    return bytes(memoryview(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)))


def read_note(note: bytes) -> dict[str, Any]:
    return orjson.loads(note) if note else {}


def _rebuilt(cells: bytes, shape: tuple[int, ...], *rest: Any) -> Answers:
    return Answers(np.ndarray(shape, np.float64, cells), *rest)


def _widened(table: Floats, width: int) -> Floats:
    if (more := width - table.shape[2]) == 0:
        return table
    return np.pad(table, [(0, 0), (0, 0), (0, more)], constant_values=np.nan)


NO_ANSWERS = Answers(np.empty((0, 0, FIELDS)), 0, [], b"")
