"""The kernel that finds the terms of a row and one reference; see `terms`."""

import numpy as np

from whyserve.trees.jit import (
    Floats1,
    Floats2,
    Indices1,
    Indices2,
    Ints1,
    Ints2,
    inlined,
    kernel,
)

SLOT_BITS = 12
SLOTS = 2**SLOT_BITS
QUEUE_IS_FULL, TERMS_ARE_FULL = -1, -2

_TREES_AT_ONCE = 32  # enough for independent steps, and few enough for the first-level cache
_at = np.uint64  # an index that numba needn't test for being negative


@inlined
def _is_excepted(x: float, node: int, starts: Ints1, exceptions: Floats2) -> bool:
    found = False
    for at in range(starts[_at(node)], starts[_at(node + 1)]):
        found |= (exceptions[_at(at), 0] <= x) & (x <= exceptions[_at(at), 1])
    return found


@inlined
def _push(queue: Ints2, at: int, node: int, inside: int, outside: int) -> None:
    queue[_at(at), 0], queue[_at(at), 1], queue[_at(at), 2] = node, inside, outside


@inlined
def _subset(bits: Ints2, column: int, coalition: int) -> int:
    """Which of a mixed column's players are in this coalition."""
    subset = 0
    for at in range(bits.shape[1]):
        subset |= int(bits[column, at] & coalition != 0) << at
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
    reference: Floats1,
    bits: Ints1,
    mix_starts: Ints1,
    mix_bits: Ints2,
    mix_values: Floats1,
    cells: Floats2,
    slots: Indices1,
    queue: Ints2,
    starts: Ints1,
    insides: Ints1,
    outsides: Ints1,
    values: Floats1,
) -> None:
    """The last of `starts` is the number of terms, or says which array was too short."""
    # A node that sends missing values left reads a cell in which they are minus infinity.
    for column in range(len(row)):
        x, b = row[column], reference[column]
        cells[2 * column, 0], cells[2 * column, 1] = x, b
        cells[2 * column + 1, 0] = x if x == x else -np.inf
        cells[2 * column + 1, 1] = b if b == b else -np.inf
    count, any_mixed = 0, len(mix_values) > 0
    for margin in range(len(base)):
        if count + 2 + weights.shape[1] + len(mix_values) > len(values):
            starts[-1] = TERMS_ARE_FULL
            return
        starts[margin] = count
        insides[count], outsides[count], values[count] = 0, 0, base[margin]
        for slot in range(SLOTS):
            slots[slot] = count
        count += 1
        for column in range(weights.shape[1]):
            weight, own = weights[margin, column], bits[column]
            if weight == 0:
                continue
            values[starts[margin]] += weight * reference[column]
            inside = own
            while inside:  # each subset of the column's players
                x = row[column]
                if mix_starts[column] < mix_starts[column + 1]:
                    x = mix_values[mix_starts[column] + _subset(mix_bits, column, inside)]
                value = weight * (x - reference[column])
                count = _add(slots, insides, outsides, values, count, inside, own ^ inside, value)
                inside = (inside - 1) & own

        for first in range(root_starts[margin], root_starts[margin + 1], _TREES_AT_ONCE):
            end = 0
            for tree in range(first, min(first + _TREES_AT_ONCE, root_starts[margin + 1])):
                _push(queue, end, roots[tree, 0] | roots[tree, 1] << 32, 0, 0)
                end += 1
            # Breadth first, so that no step waits for the one before, and none branches.
            # Leaves are kept in the part of the queue that is done with.
            done = leaves = 0
            while done < end:
                if end + 2 > len(queue):
                    starts[-1] = QUEUE_IS_FULL
                    return
                item, inside, outside = (
                    queue[_at(done), 0],
                    queue[_at(done), 1],
                    queue[_at(done), 2],
                )
                done += 1
                node = item & 0xFFFFFFFF
                right, left = np.int64(nodes[_at(node), 0]), np.int64(nodes[_at(node), 1])
                cell, limit = np.int64(nodes[_at(node), 2]), threshold[_at(node)]
                is_split, column = int(left != right), int(cell >> 1)
                _push(queue, leaves, item, inside, outside)
                leaves += 1 - is_split
                x_left, b_left = cells[_at(cell), 0] <= limit, cells[_at(cell), 1] <= limit
                if nodes[_at(node), 3]:
                    x, b = row[column], reference[column]
                    x_left ^= _is_excepted(x, node, exception_starts, exceptions)
                    b_left ^= _is_excepted(b, node, exception_starts, exceptions)
                    x_left = x_left if x == x else cell & 1 == 1
                    b_left = b_left if b == b else cell & 1 == 1
                parting = bits[_at(column)] & -int(x_left != b_left)
                if any_mixed and is_split and mix_starts[column] < mix_starts[column + 1]:
                    free = subset = bits[column] & ~(inside | outside)
                    sides = 0
                    while sides != 3:
                        place = mix_starts[column] + _subset(mix_bits, column, inside | subset)
                        x = mix_values[place]
                        x_left = (x <= limit) ^ _is_excepted(x, node, exception_starts, exceptions)
                        x_left = x_left if x == x else cell & 1 == 1
                        sides |= 1 << int(x_left)
                        if subset == 0:
                            break
                        subset = (subset - 1) & free
                    parting = 0
                    if sides == 3:  # settle one more of its players, and come back
                        _push(queue, end, item, inside | (free & -free), outside)
                        _push(queue, end + 1, item, inside, outside | (free & -free))
                        end += 2
                        continue
                taken = right ^ ((left ^ right) & -int(x_left))
                _push(queue, end, item ^ node ^ taken, inside | parting, outside)
                end += is_split & int(outside & parting == 0)
                _push(queue, end, item ^ node ^ left ^ right ^ taken, inside, outside | parting)
                end += is_split & int(parting & ~inside != 0)

            if count + leaves + 1 > len(values):
                starts[-1] = TERMS_ARE_FULL
                return
            for at in range(leaves):
                item, inside, outside = queue[at, 0], queue[at, 1], queue[at, 2]
                value = leaf_values[_at(item & 0xFFFFFFFF), _at(item >> 32)]
                count = _add(slots, insides, outsides, values, count, inside, outside, value)
    starts[-1] = count
