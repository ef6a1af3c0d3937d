"""Kernels that turn terms into margins: at some coalitions, or at every one."""

import numpy as np

from whyserve.trees.jit import Floats1, Floats2, Ints1, inlined, kernel

_at = np.uint64  # an index that numba needn't test for being negative
_LANES = 1024  # coalitions at once, which then stay in the first-level cache


@inlined
def _sum_four(table: Floats1, at: int, step: int) -> None:
    none, low = table[_at(at)], table[_at(at + step)]
    high, both = table[_at(at + 2 * step)], table[_at(at + 3 * step)]
    table[_at(at + step)], table[_at(at + 2 * step)] = low + none, high + none
    table[_at(at + 3 * step)] = (both + high) + (low + none)


@inlined
def _add_run(table: Floats1, to: int, source: int, length: int) -> None:
    target, added = table[to : to + length], table[source : source + length]
    for at in range(length):
        target[at] += added[at]


@inlined
def _count(bits: int) -> int:
    """How many are set, of up to 32."""
    bits -= (bits >> 1) & 0x55555555
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    return (((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24) & 0xFF


@kernel
def score_coalitions(
    starts: Ints1,
    insides: Ints1,
    outsides: Ints1,
    values: Floats1,
    coalitions: Ints1,
    margins: Floats2,
    first: int,
    stop: int,
) -> None:
    """Fill `margins[:, first:stop]` for these of the coalitions. Terms go four to a pass."""
    for margin in range(len(margins)):
        for start in range(first, stop, _LANES):
            end = min(start + _LANES, stop)
            masks, totals = coalitions[start:end], margins[margin, start:end]
            for lane in range(len(totals)):
                totals[lane] = 0.0
            at = starts[margin]
            while at + 4 <= starts[margin + 1]:
                a, b, c, d = insides[at], insides[at + 1], insides[at + 2], insides[at + 3]
                of_a, of_b = a | outsides[at], b | outsides[at + 1]
                of_c, of_d = c | outsides[at + 2], d | outsides[at + 3]
                for_a, for_b = values[at], values[at + 1]
                for_c, for_d = values[at + 2], values[at + 3]
                for lane in range(len(totals)):
                    s = masks[lane]
                    totals[lane] += (
                        (for_a if s & of_a == a else 0.0) + (for_b if s & of_b == b else 0.0)
                    ) + ((for_c if s & of_c == c else 0.0) + (for_d if s & of_d == d else 0.0))
                at += 4
            for last in range(at, starts[margin + 1]):
                a, of_a, for_a = insides[last], insides[last] | outsides[last], values[last]
                for lane in range(len(totals)):
                    totals[lane] += for_a if masks[lane] & of_a == a else 0.0


@kernel
def tabulate(
    starts: Ints1,
    insides: Ints1,
    outsides: Ints1,
    values: Floats1,
    margins: Floats2,
    first: int,
    players: int,
) -> None:
    """Fill 2^players places of each margin, which start as zeros, with every coalition's value.

    The terms are written as Möbius coefficients, and then summed over subsets (Yates, 1937).
    """
    for margin in range(len(margins)):
        table = margins[margin, first : first + (1 << players)]
        for at in range(starts[margin], starts[margin + 1]):
            inside, outside, value = insides[at], outsides[at], values[at]
            table[_at(inside)] += value
            subset = outside
            while subset:
                table[_at(inside | subset)] += value * (1 - 2 * (_count(subset) & 1))
                subset = (subset - 1) & outside
        # Two players to a pass. Slices let the longer runs be added as vectors.
        for bit in range(0, players - 1, 2):
            step = 1 << bit
            for start in range(0, len(table), 4 * step):
                if step < 16:
                    for at in range(start, start + step):
                        _sum_four(table, at, step)
                else:
                    for to, source in ((1, 0), (3, 2), (2, 0), (3, 1)):
                        _add_run(table, start + to * step, start + source * step, step)
        if players & 1:
            _add_run(table, len(table) // 2, 0, len(table) // 2)


@kernel
def add_shapley(table: Floats1, joining: Floats1, players: Ints1, totals: Floats1) -> None:
    """Add the Shapley values of one game to its players' totals, and spoil its table.

    `joining[s]` weighs a player's gain on joining s others. It ends with a zero.
    """
    empty, leaving = table[0], 0.0
    table[0] = 0.0
    for at in range(1, len(table)):
        size, gain = _at(_count(at)), table[_at(at)] - empty
        leaving += gain * joining[size]
        table[_at(at)] = gain * (joining[size - _at(1)] + joining[size])
    for bit in range(len(players) - 1, -1, -1):
        half, inside = 1 << bit, 0.0
        for at in range(half):
            inside += table[_at(half + at)]
            table[_at(at)] += table[_at(half + at)]
        totals[players[bit]] += inside - leaving
