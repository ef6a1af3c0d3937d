"""Build the tables of a forest, with the program that reads them."""

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.trees.blocks import Blocks, cut_blocks, ranges
from whyserve.trees.filling import fill_cells
from whyserve.trees.forest import Forest
from whyserve.trees.look_up import BIT_PLACES, Tables
from whyserve.trees.paths import Paths


def table_bytes(paths: Paths, forest: Forest) -> Ints:
    """For each tree, an upper bound on what its tables take."""
    blocks = cut_blocks(paths, forest)
    tree = np.repeat(np.arange(len(forest)), forest.nodes)[blocks.top]
    of_blocks = np.bincount(tree, blocks.width * (8 * blocks.entries + 4) + 12)
    return of_blocks.astype(np.intp) + 8 * forest.nodes + 12


def build_tables(paths: Paths, forest: Forest, background: Floats | None) -> Tables:
    """Interventional tables against the encoded background, or path-dependent ones without."""
    blocks, tree_ends = cut_blocks(paths, forest), np.cumsum(forest.nodes)
    last = np.arange(len(blocks.nodes)) + paths.layout.end[blocks.nodes] - blocks.nodes - 1
    steps, register, step_stops = _steps(paths, blocks, tree_ends)
    block_stops = np.searchsorted(blocks.top, tree_ends)
    stops = [step_stops, block_stops, np.cumsum(blocks.width)[block_stops - 1]]
    places = [register[last[blocks.top]], blocks.offset, blocks.width]
    return Tables(
        cells=fill_cells(paths, forest, blocks, background),
        steps=steps.astype(np.uint32),
        blocks=np.column_stack(places).astype(np.uint32),
        players=_players(paths, blocks, last).astype(np.uint32),
        stops=np.column_stack(stops).astype(np.uint32),
        registers=int(register.max()) + 1,
    )


def _steps(paths: Paths, blocks: Blocks, tree_ends: Ints) -> tuple[Ints, Ints, Ints]:
    """The steps, the register of the last step up to each node, and each tree's end.

    An edge above a block extends its parent's index. A split inside one extends the last step.
    """
    taken = np.cumsum(blocks.is_step, dtype=np.intp)
    is_root = blocks.parent == np.arange(len(taken))
    register: Ints = taken - np.maximum.accumulate(np.where(is_root, taken, 0))
    inside = blocks.bit >= 0
    source = np.where(inside, register - 1, register[blocks.parent])
    code = source << BIT_PLACES | np.where(inside, blocks.bit, blocks.slot)
    steps = np.column_stack([paths.layout.edge[blocks.nodes], code])
    return steps[blocks.is_step], register, taken[tree_ends - 1]


def _players(paths: Paths, blocks: Blocks, last: Ints) -> Ints:
    """An edge that brings a new player to its path has a column in each block that it leads to."""
    new = np.flatnonzero(blocks.is_step & (paths.previous[blocks.nodes] == 0))
    first = np.where(blocks.bit[new] >= 0, blocks.block[new], np.searchsorted(blocks.top, new))
    spans = blocks.block[last[new]] + 1 - first
    block, node = ranges(first, spans), new.repeat(spans)
    players = np.empty(len(node), dtype=np.intp)
    place = (np.cumsum(blocks.width) - blocks.width)[block] + blocks.column[node]
    players[place] = paths.player[paths.layout.edge[blocks.nodes[node]]]
    return players
