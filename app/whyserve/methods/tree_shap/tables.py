"""Tables of finished Shapley values, so that a row costs the same for any background."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.methods.tree_shap.blocks import Blocks, cut_blocks, ranges
from whyserve.methods.tree_shap.filling import fill_cells
from whyserve.methods.tree_shap.forest import Forest
from whyserve.methods.tree_shap.jit import LANES, Indices, Words, kernel
from whyserve.methods.tree_shap.paths import Paths


@dataclass(frozen=True, eq=False)
class Tables:
    """The cells, and a flat program that finds a row's. A flat one has no branch to mispredict.

    Step i of a tree sets register i + 1 to an earlier register plus one bit. Register 0 is 0.
    """

    cells: Floats
    steps: Indices  # (steps, 3): the earlier register, the edge, the bit to set if it fails
    reads: Indices  # (reads, 4): the index's register, the first cell, the width, the player
    stops: Ints  # (trees, 2): where each tree's steps and reads end
    registers: int

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + self.steps.nbytes + self.reads.nbytes + self.stops.nbytes

    def look_up(self, failures: Words, rows: int, totals: Floats) -> None:
        """Add each row's Shapley values to `totals`."""
        registers = np.zeros((self.registers, totals.shape[2]), dtype=np.uint32)
        _look_up(self.cells, self.steps, self.reads, self.stops, failures, rows, registers, totals)


def table_bytes(paths: Paths, forest: Forest) -> Ints:
    """For each tree, an upper bound on what its tables take."""
    blocks = cut_blocks(paths, forest)
    tree = np.repeat(np.arange(len(forest)), forest.nodes)[blocks.top]
    cells_and_reads = np.bincount(tree, blocks.width * (8 * blocks.entries + 16))
    return cells_and_reads.astype(np.intp) + 12 * forest.nodes + 16


def build_tables(paths: Paths, forest: Forest, background: Floats | None) -> Tables:
    """Interventional tables against the encoded background, or path-dependent ones without."""
    blocks = cut_blocks(paths, forest)
    sizes = blocks.entries * blocks.width
    offsets = np.cumsum(sizes) - sizes
    cells, slot = fill_cells(paths, forest, blocks, offsets, background)
    tree_ends = np.cumsum(forest.nodes)
    steps, register, step_stops = _steps(paths, blocks, slot, tree_ends)
    reads, block = _reads(paths, blocks, register, offsets)
    read_stops = np.searchsorted(blocks.top[block], tree_ends)
    stops = np.column_stack([step_stops, read_stops])
    return Tables(cells, steps, reads, stops, int(register.max()) + 1)


def _steps(paths: Paths, blocks: Blocks, slot: Ints, tree_ends: Ints) -> tuple[Indices, Ints, Ints]:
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
            np.where(inside, blocks.bit, slot),
        ]
    )
    return steps[is_step].astype(np.uint32), register, taken[tree_ends - 1]


def _reads(paths: Paths, blocks: Blocks, register: Ints, offsets: Ints) -> tuple[Indices, Ints]:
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
        offsets[block] + blocks.column[node],
        blocks.width[block],
        paths.player[paths.layout.edge[nodes[node]]],
    ]
    return np.column_stack(reads).astype(np.uint32), block


@kernel("f1 u2 u2 i2 i2 i u2 f3")
def _look_up(
    cells: Floats,
    steps: Indices,
    reads: Indices,
    stops: Ints,
    failures: Words,
    rows: int,
    registers: Indices,
    totals: Floats,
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
