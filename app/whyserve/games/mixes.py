"""Every value that each encoded column takes over the mixes of a row and a background row.

A column that reads k players has 2^k cells. Bit i of a cell's pattern is set where the column's
i-th player comes from the row. The steps run on only as many mixes as show every cell once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.batch import Batch
from whyserve.core.schema import Players
from whyserve.model.method import Context
from whyserve.structure.encoding import REFERENCES_PER_TABLE, Encoding, Mixing, Reads, blaming_input


@dataclass(frozen=True, eq=False)
class MixTable:
    """One row against some neighbouring background rows."""

    row: int
    references: slice
    cells: Floats  # (cells, background rows)


class Mixes:
    """The plan for one encoding's tables of mixes, under one grouping into players."""

    def __init__(self, parts: tuple[Mixing, ...], players: Players) -> None:
        self._parts = [_Part(part, players) for part in parts]
        reads = [each for part in self._parts for each in part.reads]
        self.sizes: Ints = np.array([len(each) for each in reads])  # (columns,)
        self.starts: Ints = np.cumsum([0, *2**self.sizes])  # each column's first cell, and the end
        # (columns, most players): the players that each column reads, and then zeros
        self.players: Ints = np.zeros((len(reads), self.sizes.max()), dtype=np.intp)
        for column, each in enumerate(reads):
            self.players[column, : len(each)] = each
        self.nbytes = 64 * int(self.starts[-1]) + sum(part.masks.nbytes for part in self._parts)

    @classmethod
    def of(cls, context: Context, encoding: Encoding) -> Mixes:
        key = ("mixes", encoding, context.players.of_position.tobytes())
        return context.model.prepared(key, lambda: cls(encoding.parts, context.players))

    def encoded_row(self, table: MixTable) -> Floats:
        return table.cells[self.starts[1:] - 1, 0]

    def tables(self, context: Context, rows: Floats) -> Iterator[MixTable]:
        for first in range(0, len(context.background), REFERENCES_PER_TABLE):
            yield from self.block(context, rows, first)

    def block(self, context: Context, rows: Floats, first: int) -> Iterator[MixTable]:
        """Each row's table against the background rows from `first` on."""
        references = slice(first, min(first + REFERENCES_PER_TABLE, len(context.background)))
        background = context.background[references]
        encoded = [
            part.background(context, (at, first), background) for at, part in enumerate(self._parts)
        ]
        width = max(part.width for part in self._parts) * len(background)
        for batch in batches(len(rows), width):
            each = [
                part.cells(Batch(rows[batch], context.texts), background, own)
                for part, own in zip(self._parts, encoded, strict=True)
            ]
            for row, cells in enumerate(zip(*each, strict=True), start=batch.start):
                yield MixTable(row, references, np.concatenate(cells))


class _Part:
    def __init__(self, mixing: Mixing, players: Players) -> None:
        self._transform, owner = mixing.transform, players.of_position.tolist()
        self.reads = tuple(tuple(sorted({owner[at] for at in each})) for each in mixing.all_reads)
        own = self.reads[: len(mixing.reads)]
        starts = np.cumsum([0, *(2 ** len(each) for each in own)])
        self._none, self._all, self._count = starts[:-1], starts[1:] - 1, starts[-1]
        masks, mask_of = _cover(own, len(players))
        self.masks = masks[:, players.of_position]
        inner = [
            (starts[column] + pattern, column, mask)
            for column, each in enumerate(own)
            for pattern, mask in enumerate(mask_of[each], start=1)
        ]
        self._cell, self._column, self._mask = np.array(inner, dtype=np.intp).reshape(-1, 3).T
        self.width = max(int(self._count), len(masks) * max(len(own), len(owner)))
        self._combine = None
        if combinations := mixing.combinations:
            columns, places = [], []
            for column, reads in enumerate(self.reads[len(own) :]):
                for pattern in range(2 ** len(reads)):
                    kept = {player for bit, player in enumerate(reads) if pattern >> bit & 1}
                    inputs = combinations.inputs[column]
                    columns.append(column)
                    places.append(tuple(starts[at] + _pattern(own[at], kept) for at in inputs))
            self._combine = combinations.reader(columns, tuple(places))

    def background(self, context: Context, place: tuple[int, int], rows: Floats) -> Floats:
        key = ("part of the background", self._transform, context.key, place)
        return context.model.prepared(
            key, lambda: blaming_input(self._transform, Batch(rows, context.texts))
        )

    def cells(self, batch: Batch, background: Floats, encoded: Floats) -> Iterator[Floats]:
        rows = batch.values
        cells = np.empty((len(rows), self._count, len(background)))
        cells[:, self._none] = encoded.T
        per_mask = len(rows) * len(background) * max(encoded.shape[1], rows.shape[1])
        for some in list(batches(len(self.masks), per_mask)) or [slice(0, 0)]:
            masks = self.masks[some]
            mixed = np.where(masks[:, None, None], rows[:, None], background)
            both = Batch(np.concatenate([rows, mixed.reshape(-1, rows.shape[1])]), batch.texts)
            own, others = np.split(blaming_input(self._transform, both), [len(rows)])
            others = others.reshape(*mixed.shape[:3], own.shape[1])
            here = (some.start <= self._mask) & (self._mask < some.stop)
            found = others[self._mask[here] - some.start, :, :, self._column[here]]
            cells[:, self._cell[here]] = found.swapaxes(0, 1)
            cells[:, self._all] = own[:, :, None]
        for table in cells:
            yield np.concatenate([table, self._combine(table)]) if self._combine else table


def _pattern(reads: tuple[int, ...], kept: set[int]) -> int:
    return sum(1 << bit for bit, player in enumerate(reads) if player in kept)


def _cover(reads: Reads, players: int) -> tuple[Bools, dict[tuple[int, ...], list[int]]]:
    """Few masks (count, players) that show every proper, non-empty subset of each set of players;
    and for each set, the mask that shows each of those subsets.
    """
    masks = np.zeros((0, players), dtype=np.int8)  # 1 from the row, -1 not, 0 still open
    mask_of: dict[tuple[int, ...], list[int]] = {}
    for each in sorted(set(reads), key=lambda each: (-len(each), each)):
        mask_of[each] = []
        for pattern in range(1, 2 ** len(each) - 1):
            wanted = 2 * (pattern >> np.arange(len(each)) & 1) - 1
            fits = np.flatnonzero((masks[:, each] * wanted >= 0).all(axis=1))
            if not len(fits):
                masks = np.concatenate([masks, np.zeros((1, players), dtype=np.int8)])
            at = int(fits[0]) if len(fits) else len(masks) - 1
            masks[at, each] = wanted
            mask_of[each].append(at)
    return masks > 0, mask_of
