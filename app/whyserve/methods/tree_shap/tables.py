"""Tables of finished Shapley values, so that a row costs the same for any background."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.tree_shap.blocks import Blocks, cut_blocks, ranges
from whyserve.methods.tree_shap.filling import fill_cells
from whyserve.methods.tree_shap.forest import Forest
from whyserve.methods.tree_shap.jit import LANES, Failures, Floats1, Floats2, Floats3, Indices1, Indices2, Ints2, kernel
from whyserve.methods.tree_shap.paths import Paths

_FEW_ROWS = 12  # up to here, loops over lanes cost more than they share


@dataclass(frozen=True, eq=False)
class Tables:
    """The cells, and a flat program that finds a row's. A flat one has no branch to mispredict.

    Step i of a tree sets register i + 1 to an earlier register plus one bit. Register 0 is 0.
    """

    cells: Floats
    steps: Indices2  # (steps, 3): the earlier register, the edge, the bit to set if it fails
    reads: Indices2  # (reads, 4): the index's register, the first cell, the width, the player
    stops: Ints  # (trees, 2): where each tree's steps and reads end
    registers: int

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.steps.nbytes + self.reads.nbytes + self.stops.nbytes

    def look_up(self, failures: Failures, values: Floats) -> None:
        """Add each row's Shapley values to `values`."""
        rows, players = values.shape
        program = self.cells, self.steps, self.reads, self.stops, failures
        if rows <= _FEW_ROWS:
            _look_up_rows(*program, np.zeros(self.registers, dtype=np.uint32), values)
            return
        totals = np.zeros((failures.shape[1], players, LANES))
        _look_up_lanes(*program, rows, np.zeros((self.registers, LANES), dtype=np.uint32), totals)
        values += totals.transpose(0, 2, 1).reshape(-1, players)[:rows]


def table_bytes(paths: Paths, forest: Forest) -> Ints:
    """For each tree, an upper bound on what its tables take."""
    blocks = cut_blocks(paths, forest)
    tree = np.repeat(np.arange(len(forest)), forest.nodes)[blocks.top]
    cells_and_reads = np.bincount(tree, blocks.width * (8 * blocks.entries + 16))
    return cells_and_reads.astype(np.intp) + 12 * forest.nodes + 16


def build_tables(paths: Paths, forest: Forest, background: Floats | None) -> Tables:
    """Interventional tables against the encoded background, or path-dependent ones without."""
    blocks = cut_blocks(paths, forest)
    cells = fill_cells(paths, forest, blocks, background)
    tree_ends = np.cumsum(forest.nodes)
    steps, register, step_stops = _steps(paths, blocks, tree_ends)
    reads, block = _reads(paths, blocks, register)
    read_stops = np.searchsorted(blocks.top[block], tree_ends)
    stops = np.column_stack([step_stops, read_stops])
    return Tables(cells, steps, reads, stops, int(register.max()) + 1)


def _steps(paths: Paths, blocks: Blocks, tree_ends: Ints) -> tuple[Indices2, Ints, Ints]:
    """The steps, the register of the last step up to each node, and each tree's end.

    An edge above a block extends its parent's index. A split inside one extends the last step.
    """
    own = np.arange(len(blocks.nodes))
    inside, is_root = blocks.bit >= 0, blocks.parent == own
    is_step = np.where(inside, blocks.parent == own - 1, ~is_root)
    taken = np.cumsum(is_step)
    register = taken - np.maximum.accumulate(np.where(is_root, taken, 0))
    steps = np.column_stack(
        [
            np.where(inside, register - 1, register[blocks.parent]),
            paths.layout.edge[blocks.nodes],
            np.where(inside, blocks.bit, blocks.slot),
        ]
    )
    return steps[is_step].astype(np.uint32), register, taken[tree_ends - 1]


def _reads(paths: Paths, blocks: Blocks, register: Ints) -> tuple[Indices2, Ints]:
    """The reads in block order, and the block of each.

    An edge that brings a new player to its path has a column in every block that it leads to.
    """
    own, nodes = np.arange(len(blocks.nodes)), blocks.nodes
    last = own + paths.layout.end[nodes] - nodes - 1
    inside = blocks.bit >= 0
    counts = np.where(inside, blocks.parent == own - 1, blocks.parent != own)
    new = np.flatnonzero(counts & (paths.previous[nodes] == 0))
    first = np.where(inside[new], blocks.block[new], np.searchsorted(blocks.top, new))
    spans = blocks.block[last[new]] + 1 - first
    block, node = ranges(first, spans), new.repeat(spans)
    order = np.argsort(block, kind="stable")
    block, node = block[order], node[order]
    reads = [
        register[last[blocks.top[block]]],
        blocks.offset[block] + blocks.column[node],
        blocks.width[block],
        paths.player[paths.layout.edge[nodes[node]]],
    ]
    return np.column_stack(reads).astype(np.uint32), block


@kernel
def _look_up_rows(
    cells: Floats1,
    steps: Indices2,
    reads: Indices2,
    stops: Ints2,
    failures: Failures,
    registers: Indices1,
    values: Floats2,
) -> None:
    for row in range(len(values)):
        first_step = first_read = np.uint32(0)
        for tree in range(len(stops)):
            last_step, last_read = np.uint32(stops[tree, 0]), np.uint32(stops[tree, 1])
            for step in range(first_step, last_step):
                bit = (failures[steps[step, 1], 0] >> row & 1) << steps[step, 2]
                registers[np.uint32(step - first_step + 1)] = registers[steps[step, 0]] | bit
            for read in range(first_read, last_read):
                cell = reads[read, 1] + registers[reads[read, 0]] * reads[read, 2]
                values[row, reads[read, 3]] += cells[cell]
            first_step, first_read = last_step, last_read


@kernel
def _look_up_lanes(
    cells: Floats1,
    steps: Indices2,
    reads: Indices2,
    stops: Ints2,
    failures: Failures,
    rows: int,
    registers: Indices2,
    totals: Floats3,
) -> None:
    first_step = first_read = 0
    for tree in range(len(stops)):
        for word in range(failures.shape[1]):
            lanes = min(LANES, rows - word * LANES)
            for step in range(first_step, stops[tree, 0]):
                source, failed, bit = steps[step, 0], failures[steps[step, 1], word], steps[step, 2]
                target = np.uint32(step - first_step + 1)
                for lane in range(lanes):
                    registers[target, lane] = registers[source, lane] | (failed >> lane & 1) << bit
            for read in range(first_read, stops[tree, 1]):
                index, cell = reads[read, 0], reads[read, 1]
                width, player = reads[read, 2], reads[read, 3]
                for lane in range(lanes):
                    totals[word, player, lane] += cells[cell + registers[index, lane] * width]
        first_step, first_read = stops[tree, 0], stops[tree, 1]
