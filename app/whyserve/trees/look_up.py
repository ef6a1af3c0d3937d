"""Tables of finished Shapley values, so that a row costs the same for any background."""

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.trees.jit import (
    LANES,
    Failures,
    Floats1,
    Floats2,
    Floats3,
    Indices1,
    Indices2,
    kernel,
)
from whyserve.trees.vectors import prefetch

BIT_PLACES = 4
_BIT_MASK = 2**BIT_PLACES - 1
_FEW_ROWS = 8  # up to here, loops over lanes cost more than they share


@dataclass(frozen=True, eq=False)
class Tables:
    """The cells, and a flat program that finds a row's. A flat one has no branch to mispredict.

    Step i of a tree sets register i + 1 to an earlier register, plus one bit if the row fails
    an edge. Register 0 is 0.
    """

    cells: Floats1
    steps: Indices2  # (steps, 2): the edge; the earlier register << BIT_PLACES | the bit's place
    blocks: Indices2  # (blocks, 3): the register with the entry's index, the first cell, the width
    players: Indices1  # of each column of each block
    stops: Indices2  # (trees, 3): where each tree's steps, blocks and players end
    registers: int

    @property
    def nbytes(self) -> int:
        parts = self.cells, self.steps, self.blocks, self.players, self.stops
        return sum(part.nbytes for part in parts)

    def look_up(self, failures: Failures, values: Floats) -> None:
        """Add each row's Shapley values to `values`."""
        rows, players = values.shape
        program = self.cells, self.steps, self.blocks, self.players, self.stops, failures
        if rows <= _FEW_ROWS:
            found = np.empty(len(self.blocks), dtype=np.uint32)
            _by_row(*program, np.zeros(self.registers, dtype=np.uint32), found, values)
            return
        totals = np.zeros((failures.shape[1], players, min(rows, LANES)))
        _by_lanes(*program, rows, np.zeros((self.registers, LANES), dtype=np.uint32), totals)
        values += totals.transpose(0, 2, 1).reshape(-1, players)[:rows]


@kernel
def _by_row(
    cells: Floats1,
    steps: Indices2,
    blocks: Indices2,
    players: Indices1,
    stops: Indices2,
    failures: Failures,
    registers: Indices1,
    found: Indices1,
    values: Floats2,
) -> None:
    """A lone row finds its cells in no cache, so it asks for all of them before it reads any."""
    for row in range(len(values)):
        first_step = first_block = place = np.uint32(0)
        for tree in range(len(stops)):
            for step in range(first_step, stops[tree, 0]):
                edge, code = steps[np.uint32(step), 0], steps[np.uint32(step), 1]
                bit = (failures[edge, 0] >> row & 1) << (code & _BIT_MASK)
                registers[np.uint32(step - first_step + 1)] = registers[code >> BIT_PLACES] | bit
            for block in range(first_block, stops[tree, 1]):
                found[block] = blocks[block, 1] + registers[blocks[block, 0]] * blocks[block, 2]
                prefetch(cells, found[block])
                prefetch(cells, found[block] + blocks[block, 2] - 1)
            first_step, first_block = stops[tree, 0], stops[tree, 1]
        for block in range(len(blocks)):
            cell, stop = found[block], place + blocks[block, 2]
            while place < stop:
                values[row, players[place]] += cells[cell]
                place, cell = np.uint32(place + 1), np.uint32(cell + 1)


@kernel
def _by_lanes(
    cells: Floats1,
    steps: Indices2,
    blocks: Indices2,
    players: Indices1,
    stops: Indices2,
    failures: Failures,
    rows: int,
    registers: Indices2,
    totals: Floats3,
) -> None:
    first_step = first_block = first_place = 0
    for tree in range(len(stops)):
        for word in range(failures.shape[1]):
            lanes, place = min(LANES, rows - word * LANES), first_place
            for step in range(first_step, np.int64(stops[tree, 0])):
                failed, code = failures[steps[step, 0], word], steps[step, 1]
                source, target = np.uint32(code >> BIT_PLACES), np.uint32(step - first_step + 1)
                for lane in range(lanes):
                    bit = (failed >> lane & 1) << (code & _BIT_MASK)
                    registers[target, lane] = registers[source, lane] | bit
            for block in range(first_block, np.int64(stops[tree, 1])):
                index, first, width = blocks[block, 0], blocks[block, 1], blocks[block, 2]
                for cell in range(first, first + width):
                    player, place = players[place], place + 1
                    for lane in range(lanes):
                        own = np.uint64(cell + registers[index, lane] * width)
                        totals[word, player, lane] += cells[own]
        first_step, first_block = np.int64(stops[tree, 0]), np.int64(stops[tree, 1])
        first_place = np.int64(stops[tree, 2])
