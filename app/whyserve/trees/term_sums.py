"""Kernels that turn terms into margins, at some coalitions or at every one, and a table of every
coalition into Shapley values.

A table's rows are vectors: the first three players say where in a row a coalition is.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from whyserve.trees.jit import Floats1, Floats2, Ints1, inlined, kernel
from whyserve.trees.vectors import WIDTH, load, spread, store

ROW_PLAYERS = 3
AT_ONCE = 4 * WIDTH  # coalitions, whose sums then stay in registers

_at = np.uint64  # an index that numba needn't test for being negative


@intrinsic
def _add_where(_: Any, sums: Any, coalitions: Any, named: Any, inside: Any, value: Any) -> Any:
    """`sums + value` where `coalitions & named == inside`. Those three vectors hold words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(64), WIDTH)
        coalitions, named, inside = (builder.bitcast(each, words) for each in arguments[1:4])
        holds = builder.icmp_unsigned("==", builder.and_(coalitions, named), inside)
        return builder.select(holds, builder.fadd(arguments[0], arguments[4]), arguments[0])

    return sums(*[sums] * 5), generate


@inlined
def _spread_word(word: int) -> Any:
    return spread(np.int64(word).view(np.float64))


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
    lanes: Ints1,
    firsts: Ints1,
    counts: Ints1,
    coalitions: Ints1,
    spare: Floats1,
    margins: Floats2,
) -> None:
    """For each lane, fill `count` columns of `margins` from `first` on, for the coalitions there.

    `coalitions` runs `AT_ONCE` past the last of them, and `spare` is as long as that.
    """
    width = (len(starts) - 1) // len(margins)
    for margin in range(len(margins)):
        for run in range(len(lanes)):
            own, stop = margin * width + lanes[run], firsts[run] + counts[run]
            for first in range(firsts[run], stop, AT_ONCE):
                some = coalitions[first:]
                s, t, u, v = load(some, 0), load(some, 1), load(some, 2), load(some, 3)
                a = b = c = d = spread(0.0)
                for at in range(starts[own], starts[own + 1]):
                    inside, value = insides[_at(at)], spread(values[_at(at)])
                    term = _spread_word(inside | outsides[_at(at)]), _spread_word(inside), value
                    a, b = _add_where(a, s, *term), _add_where(b, t, *term)
                    c, d = _add_where(c, u, *term), _add_where(d, v, *term)
                store(spare, 0, a)
                store(spare, 1, b)
                store(spare, 2, c)
                store(spare, 3, d)
                sums = margins[margin, first : min(first + AT_ONCE, stop)]
                for at in range(len(sums)):
                    sums[at] = spare[at]


@kernel
def tabulate(
    starts: Ints1,
    insides: Ints1,
    outsides: Ints1,
    values: Floats1,
    lanes: Ints1,
    players: Ints1,
    patterns: Floats2,
    margins: Floats2,
) -> None:
    """Fill each margin with one table after another, of every coalition of each lane's players.

    The terms are written as Möbius coefficients, and then summed over subsets (Yates, 1937).
    `patterns` is where in a row a term holds, by its first players inside and outside.
    """
    width = (len(starts) - 1) // len(margins)
    for margin in range(len(margins)):
        table = margins[margin]
        for game in range(len(lanes)):
            own, bits = margin * width + lanes[game], max(players[game] - ROW_PLAYERS, 0)
            for row in range(1 << bits):
                store(table, row, spread(0.0))
            for at in range(starts[own], starts[own + 1]):
                inside, outside = insides[_at(at)], outsides[_at(at)]
                pattern = load(patterns, (inside & 7) * WIDTH + (outside & 7))
                inside, outside = inside >> ROW_PLAYERS, outside >> ROW_PLAYERS
                added, subset = pattern * spread(values[_at(at)]), outside
                store(table, inside, load(table, inside) + added)
                while subset:
                    sign = spread(1.0 - 2 * (_count(subset) & 1))
                    store(table, inside | subset, load(table, inside | subset) + added * sign)
                    subset = (subset - 1) & outside
            for bit in range(0, bits - 1, 2):  # two players to a pass
                step = 1 << bit
                for start in range(0, 1 << bits, 4 * step):
                    for row in range(start, start + step):
                        none, high = load(table, row), load(table, row + 2 * step)
                        low = load(table, row + step) + none
                        store(table, row + step, low)
                        store(table, row + 2 * step, high + none)
                        store(table, row + 3 * step, load(table, row + 3 * step) + high + low)
            half = (1 << bits) // 2
            for row in range(half * (bits & 1)):
                store(table, half + row, load(table, half + row) + load(table, row))
            table = table[WIDTH << bits :]


@kernel
def solve_tables(tables: Floats1, players: Ints1, weights: Floats2, shares: Floats1) -> None:
    """Write each table's Shapley values to `shares`, one game after another, and spoil the tables.

    A player's value is the weighted sum of the coalitions that hold it, less a number that is the
    same for all players. `weights` has a row for each count of players and size of coalition.
    """
    for count in players:
        padded = max(count, ROW_PLAYERS)
        rows, total = 1 << (padded - ROW_PLAYERS), 0.0
        empty, gain = spread(tables[0]), tables[WIDTH * rows - 1] - tables[0]
        for row in range(rows):
            weight = load(weights, 32 * padded + _count(row))
            store(tables, row, (load(tables, row) - empty) * weight)
        for bit in range(padded - 1, -1, -1):
            half, inside = 1 << bit, 0.0
            if bit >= ROW_PLAYERS:  # leave the sums of the upper half in its first row
                sums = spread(0.0)
                for row in range(half // WIDTH):
                    upper = load(tables, half // WIDTH + row)
                    store(tables, row, load(tables, row) + upper)
                    sums = sums + upper
                store(tables, half // WIDTH, sums)
            for at in range(min(half, WIDTH)):
                inside += tables[half + at]
                tables[at] += tables[half + at] * (bit < ROW_PLAYERS)
            total += inside
            if bit < count:
                shares[bit] = inside
        for bit in range(count):
            shares[bit] -= (total - gain) / padded
        tables, shares = tables[WIDTH * rows :], shares[count:]
