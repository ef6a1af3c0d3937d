"""The kernel that finds the terms of a row against several references; see `terms`.

Each tree is walked once for them all, depth first, with a lane for each reference. A frame of the
stack is a node, a bit for each lane whose mixes reach it, and each lane's players that are `inside`
and `outside` so far.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from whyserve.trees.jit import (
    LANES,
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Ints1,
    Ints2,
    inlined,
    kernel,
)
from whyserve.trees.vectors import WIDTH, load, spread, store

SLOT_BITS = 12
SLOTS = 2**SLOT_BITS
STACK_IS_FULL, LEAVES_ARE_FULL, TERMS_ARE_FULL = -1, -2, -3

_at = np.uint64  # an index that numba needn't test for being negative


@intrinsic
def _split(_: Any, cells: Any, limit: Any, side: Any, bits: Any, inside: Any, outside: Any) -> Any:
    """Eight lanes at a split, whose vectors hold words but for `cells` and `limit`.

    Gives `inside` on the row's `side`, `outside` on the other, and the lanes that reach each.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), WIDTH)
        side, bits, inside, outside = (builder.bitcast(each, words) for each in arguments[2:])
        is_left = builder.sext(builder.fcmp_ordered("<=", *arguments[:2]), words)
        parting = builder.and_(builder.xor(is_left, side), bits)
        kept = builder.icmp_unsigned("==", builder.and_(parting, outside), words(None))
        passed = builder.icmp_unsigned("!=", builder.and_(parting, inside), parting)
        sets = (builder.or_(each, parting) for each in (inside, outside))
        lanes = (builder.bitcast(each, ir.IntType(WIDTH)) for each in (kept, passed))
        found = [builder.bitcast(each, arguments[0].type) for each in sets]
        found += [builder.zext(each, ir.IntType(64)) for each in lanes]
        return context.make_tuple(builder, signature.return_type, found)

    return types.Tuple([cells, cells, types.int64, types.int64])(*[cells] * 6), generate


@inlined
def _goes_left(
    x: float, node: int, nodes: Indices2, limit: float, starts: Ints1, exceptions: Floats2
) -> bool:
    left = x <= limit
    for at in range(starts[_at(node)], starts[_at(node + 1)]):
        left ^= (exceptions[_at(at), 0] <= x) & (x <= exceptions[_at(at), 1])
    return left if x == x else nodes[_at(node), 2] & 1 == 1


@inlined
def _put(rows: Ints2, at: int, first: int, second: int, third: int) -> None:
    rows[_at(at), 0], rows[_at(at), 1], rows[_at(at), 2] = first, second, third


@inlined
def _subset(players: Ints2, column: int, bits: Ints2, lane: int, coalition: int) -> int:
    """Which of a mixed column's players are in this coalition."""
    subset = 0
    for at in range(players.shape[1]):
        subset |= int(bits[lane, players[column, at]] & coalition != 0) << at
    return subset


@inlined
def _add(
    slots: Indices1,
    insides: Ints1,
    outsides: Ints1,
    values: Floats1,
    count: int,
    inside: int,
    outside: int,
    value: float,
) -> int:
    """Merge it with the last term of its hash, if their players are equal. Gives the count."""
    hashed = (inside * 0x2545F4914F6CDD1D + outside * 0x5851F42D4C957F2D) >> (64 - SLOT_BITS)
    slot = _at(hashed & (SLOTS - 1))
    known = np.int64(slots[slot])
    is_new = int((insides[_at(known)] ^ inside) | (outsides[_at(known)] ^ outside) != 0)
    insides[_at(count)], outsides[_at(count)], values[_at(count)] = inside, outside, 0.0
    place = known + (count - known) * is_new
    values[_at(place)] += value
    slots[slot] = place
    return count + is_new


@kernel
def find_terms(  # noqa: C901 (one loop nest, so that its state stays in registers)
    nodes: Indices2,
    threshold: Floats1,
    exception_starts: Ints1,
    exceptions: Floats2,
    leaf_values: Floats2,
    roots: Ints2,
    root_starts: Ints1,
    weights: Floats2,
    base: Floats1,
    row: Floats1,
    references: Floats2,
    player_bits: Ints2,
    players: Ints2,
    mix_starts: Ints1,
    mix_values: Floats2,
    cells: Floats2,
    bits: Ints2,
    ends: Ints1,
    slots: Indices1,
    frames: Ints2,
    frame_insides: Ints2,
    frame_outsides: Ints2,
    leaves: Ints2,
    starts: Ints1,
    insides: Ints1,
    outsides: Ints1,
    values: Floats1,
) -> None:
    """The last of `starts` is the number of terms, or says which array was too short."""
    lanes, listed, count = len(references), len(cells) - 1, 0
    room, vectors = len(leaves) // lanes, cells.shape[1] // WIDTH
    low, high = ~(-2 << min(lanes - 1, 63)), (lanes > LANES) * ~(-2 << (lanes - 1) % LANES)
    # A node that sends missing values left reads a cell in which they are minus infinity.
    for lane in range(lanes):
        for column in range(len(row)):
            b, own = references[lane, column], 0
            cells[2 * column, lane], cells[2 * column + 1, lane] = b, b if b == b else -np.inf
            for at in range(players.shape[1]):
                own |= player_bits[lane, players[column, at]]
            bits[column, lane] = own

    for margin in range(len(base)):
        for lane in range(lanes):
            ends[lane] = lane * room
        for tree in range(root_starts[margin], root_starts[margin + 1]):
            for at in range(vectors):
                store(frame_insides, at, spread(0.0))
                store(frame_outsides, at, spread(0.0))
            _put(frames, 0, roots[tree, 0], low, high)
            depth = 0
            while depth >= 0:
                top = _at(depth)
                node = _at(frames[top, 0])
                right, left = np.int64(nodes[node, 0]), np.int64(nodes[node, 1])
                if (left == right) | (frames[top, 1] | frames[top, 2] == 0):
                    leaf = np.float64(leaf_values[node, _at(roots[tree, 1])]).view(np.int64)
                    for word in range(2):
                        alive = frames[top, 1 + word]
                        while alive:
                            own = _at(LANES * word + trailing_zeros(alive))
                            alive &= alive - 1
                            inside, outside = frame_insides[top, own], frame_outsides[top, own]
                            place, ends[own] = ends[own], ends[own] + 1
                            _put(leaves, min(place, len(leaves) - 1), inside, outside, leaf)
                    depth -= 1
                    continue
                if depth + 3 >= len(frames):
                    starts[-1] = STACK_IS_FULL
                    return

                cell, limit = np.int64(nodes[node, 2]), threshold[node]
                column, split = cell >> 1, (node, nodes, limit, exception_starts, exceptions)
                first_mix = mix_starts[_at(column)]
                if mix_starts[_at(column + 1)] > first_mix + 2:
                    # Four frames: left, right, and this node again with one more player settled.
                    reaching = frames[top, 1], frames[top, 2]
                    for at, child in enumerate((left, right, np.int64(node), np.int64(node))):
                        _put(frames, depth + at, child, 0, 0)
                    for word in range(2):
                        alive = reaching[word]
                        while alive:
                            lane, bit = LANES * word + trailing_zeros(alive), alive & -alive
                            inside, outside = frame_insides[top, lane], frame_outsides[top, lane]
                            free = subset = bits[column, lane] & ~(inside | outside)
                            sides, alive = 0, alive ^ bit
                            while sides != 3:
                                place = _subset(players, column, player_bits, lane, inside | subset)
                                x = mix_values[first_mix + place, lane]
                                sides |= 1 if _goes_left(x, *split) else 2
                                if subset == 0:
                                    break
                                subset = (subset - 1) & free
                            for at in range(sides - 1, sides + (sides == 3)):
                                to, settled = depth + at, free & -free
                                frames[to, 1 + word] |= bit
                                frame_insides[to, lane] = inside | settled * (at == 2)
                                frame_outsides[to, lane] = outside | settled * (at == 3)
                    depth += 3
                    continue

                x = row[_at(column)]
                x_left = (x <= limit) | ((x != x) & (cell & 1 == 1))
                if nodes[node, 3]:  # a threshold is not enough
                    x_left, cell, limit = _goes_left(x, *split), listed, 0.5
                    for word in range(2):
                        alive = frames[top, 1 + word]
                        while alive:
                            lane, alive = LANES * word + trailing_zeros(alive), alive & alive - 1
                            cells[cell, lane] = 1 - _goes_left(references[lane, column], *split)
                # This frame goes on to the row's side, and the next one takes the other.
                side, others = spread(np.int64(-int(x_left)).view(np.float64)), 0
                for word in range(2):
                    kept = passed = 0
                    for at in range(WIDTH * word, min(WIDTH * (word + 1), vectors)):
                        own, shift = depth * vectors + at, WIDTH * at % LANES
                        sets = load(frame_insides, own), load(frame_outsides, own)
                        test = load(cells, cell * vectors + at), spread(limit), side
                        found = _split(*(*test, load(bits, column * vectors + at), *sets))
                        store(frame_insides, own, found[0])
                        store(frame_insides, own + vectors, sets[0])
                        store(frame_outsides, own + vectors, found[1])
                        kept, passed = kept | found[2] << shift, passed | found[3] << shift
                    passed &= frames[top, 1 + word]
                    frames[top, 1 + word] &= kept
                    frames[_at(depth + 1), 1 + word], others = passed, others | passed
                taken = right ^ ((left ^ right) & -int(x_left))
                frames[top, 0], frames[_at(depth + 1), 0] = taken, left ^ right ^ taken
                depth += int(others != 0)

        for lane in range(lanes):
            reached = ends[lane] - lane * room
            if reached >= room:
                starts[-1] = LEAVES_ARE_FULL
                return
            if count + reached + 2 + weights.shape[1] + len(mix_values) > len(values):
                starts[-1] = TERMS_ARE_FULL
                return
            starts[margin * lanes + lane] = first = count
            insides[count], outsides[count], values[count] = 0, 0, base[margin]
            for slot in range(SLOTS):
                slots[slot] = count
            count += 1
            for at in range(lane * room, ends[lane]):
                inside, outside = leaves[_at(at), 0], leaves[_at(at), 1]
                value = np.int64(leaves[_at(at), 2]).view(np.float64)
                count = _add(slots, insides, outsides, values, count, inside, outside, value)
            for column in range(weights.shape[1]):
                weight, own = weights[margin, column], bits[column, lane]
                if weight == 0:
                    continue
                values[first] += weight * references[lane, column]
                inside = own
                while inside:  # each subset of the column's players
                    x, outside = row[column], own ^ inside
                    if mix_starts[column + 1] > mix_starts[column] + 2:
                        place = _subset(players, column, player_bits, lane, inside)
                        x = mix_values[mix_starts[column] + place, lane]
                    value = weight * (x - references[lane, column])
                    count = _add(slots, insides, outsides, values, count, inside, outside, value)
                    inside = (inside - 1) & own
    starts[-1] = count
