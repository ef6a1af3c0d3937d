"""Interventional TreeSHAP where a split may read several players.

For one row and one background row, the coalitions that reach a leaf fall into disjoint boxes:
a players must come from the row and c from the background row. Each of the a gains the leaf's
value times (a − 1)! c! / (a + c)!, and each of the c loses it times a! (c − 1)! / (a + c)!
(Lundberg et al., 2020, "From local explanations to global understanding"). Where a split's
outcome is still open, the walk decides one of its players both ways and looks again, which is
Shannon's expansion. Background rows travel together as a bit set for as long as they agree.
"""

import numpy as np
from numba.extending import intrinsic

from whyserve.trees.jit import (
    LANES,
    Bools1,
    Floats1,
    Floats2,
    Indices1,
    Ints1,
    Ints2,
    inlined,
    kernel,
)

# A branch that waits on the stack: its node, its background rows in two words, how many players
# were decided above it, and the one that it decides: twice the player, plus 1 for the row.
_NODE, _LOW, _HIGH, _LEVEL, _CHOICE, BRANCH_FIELDS = range(6)
_NO_CHOICE = -1
_OPEN, _FROM_BACKGROUND, _FROM_ROW = 0, 1, 2


@intrinsic
def _count(_, word):  # type: ignore[no-untyped-def]
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@kernel
def find_branches(
    cells: Floats2,
    starts: Ints1,
    feature: Ints1,
    threshold: Floats1,
    missing_left: Bools1,
    exception_range: Ints2,
    exceptions: Floats2,
    lefts: Ints2,
) -> None:
    """For each split and each of its column's cells in turn, the background rows that go left."""
    place = 0
    for split in range(len(feature)):
        limit, absent_left = threshold[split], missing_left[split]
        for cell in range(starts[feature[split]], starts[feature[split] + 1]):
            for word in range(2):
                first, left = word * LANES, 0
                lanes = min(LANES, cells.shape[1] - first)
                for lane in range(lanes):
                    x = cells[np.uint64(cell), np.uint64(first + lane)]
                    left |= int((x <= limit) | (absent_left & (x != x))) << lane
                for at in range(exception_range[split, 0], exception_range[split, 1]):
                    low, high = exceptions[at, 0], exceptions[at, 1]
                    for lane in range(lanes):
                        x = cells[np.uint64(cell), np.uint64(first + lane)]
                        left ^= int((low <= x) & (x <= high)) << lane
                lefts[place, word] = left
            place += 1


@inlined
def _push(stack: Ints2, top: int, node: int, low: int, high: int, level: int, choice: int) -> int:
    """A branch with no background row is written too, and then overwritten."""
    at = np.uint64(top)
    stack[at, _NODE], stack[at, _LOW], stack[at, _HIGH] = node, low, high
    stack[at, _LEVEL], stack[at, _CHOICE] = level, choice
    return top + ((low | high) != 0)


@inlined
def _swayed(lefts: Ints2, fixed: int, others: int, bit: int) -> tuple[int, int]:
    """The background rows for which a player changes the outcome, for some choice of the others."""
    low = high = 0
    subset = others
    while True:
        without, with_it = np.uint64(fixed + subset), np.uint64(fixed + subset + bit)
        low |= lefts[without, 0] ^ lefts[with_it, 0]
        high |= lefts[without, 1] ^ lefts[with_it, 1]
        if subset == 0:
            return low, high
        subset = subset - 1 & others


@inlined
def _part(
    stack: Ints2,
    top: int,
    lefts: Ints2,
    place: int,
    left: int,
    right: int,
    low: int,
    high: int,
    level: int,
    choice: int,
) -> int:
    goes_low, goes_high = lefts[np.uint64(place), 0], lefts[np.uint64(place), 1]
    top = _push(stack, top, left, low & goes_low, high & goes_high, level, choice)
    return _push(stack, top, right, low & ~goes_low, high & ~goes_high, level, choice)


@kernel
def walk(
    roots: Ints1,
    column: Ints1,
    end: Indices1,
    edge: Indices1,
    value: Floats2,
    splits: Ints2,
    lefts: Ints2,
    everyone: Ints1,
    weights: Floats2,
    stack: Ints2,
    side: Ints1,
    decided: Ints1,
    before: Floats1,
    values: Floats1,
) -> None:
    """Add each player's values against all the background rows to `values`.

    A row of `splits` is the split's first place in `lefts`, its count of players, and those.
    `weights[a + 1, c + 1]` is a! c! / (a + c + 1)!. A decided player is credited with the growth
    of the running gain or loss until the decision is taken back.
    """
    for tree in range(len(roots)):
        top = _push(stack, 0, roots[tree], everyone[0], everyone[1], 0, _NO_CHOICE)
        level = from_row = 0
        gain = loss = 0.0
        while True:
            top -= 1
            at = np.uint64(max(top, 0))
            keep = stack[at, _LEVEL] if top >= 0 else 0
            while level > keep:
                level -= 1
                choice = decided[np.uint64(level)]
                player, total = np.uint64(choice >> 1), gain if choice & 1 else loss
                values[player] += total - before[np.uint64(level)]
                side[player] = _OPEN
                from_row -= choice & 1
            if top < 0:
                break
            node, low, high = np.uint64(stack[at, _NODE]), stack[at, _LOW], stack[at, _HIGH]
            choice = stack[at, _CHOICE]
            if choice != _NO_CHOICE:
                decided[np.uint64(level)] = choice
                before[np.uint64(level)] = gain if choice & 1 else loss
                side[np.uint64(choice >> 1)] = _FROM_BACKGROUND + (choice & 1)
                level, from_row = level + 1, from_row + (choice & 1)
            left = np.int64(node) + 1
            if end[node] == left:
                leaf = value[np.uint64(column[tree]), node] * (_count(low) + _count(high))
                gain += leaf * weights[np.uint64(from_row), np.uint64(level - from_row + 1)]
                loss -= leaf * weights[np.uint64(from_row + 1), np.uint64(level - from_row)]
                continue
            right, split = np.int64(end[np.uint64(left)]), np.uint64(edge[np.uint64(left)] >> 1)
            fixed, free = splits[split, 0], 0
            for bit in range(splits[split, 1]):
                state = side[np.uint64(splits[split, np.uint64(2 + bit)])]
                fixed += np.int64(state == _FROM_ROW) << bit
                free |= int(state == _OPEN) << bit
            while free:
                bit = free & -free
                free ^= bit
                some_low, some_high = _swayed(lefts, fixed, free, bit)
                some_low, some_high = some_low & low, some_high & high
                low, high = low ^ some_low, high ^ some_high
                choice = 2 * splits[split, np.uint64(2 + _count(bit - 1))]
                for own in range(2):
                    if free:
                        top = _push(stack, top, left - 1, some_low, some_high, level, choice + own)
                    else:
                        place = fixed + own * bit
                        top = _part(
                            stack, top, lefts, place, left, right,
                            some_low, some_high, level, choice + own,
                        )  # fmt: skip
            top = _part(stack, top, lefts, fixed, left, right, low, high, level, _NO_CHOICE)
