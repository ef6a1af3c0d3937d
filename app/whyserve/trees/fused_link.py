"""A link function as one kernel, for the steps that calibrated models are made of.

Five folds of calibration are twenty passes over the margins in numpy, most of them for outputs
that nobody asked for. Here a link is unrolled into units, each a sigmoid, a curve or nothing of a
weighted sum of the margins and earlier units. Those that the outputs need run on short strips.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.structure.links import Affine, Chain, Curve, Link, SideBySide, sigmoid
from whyserve.trees.jit import Floats1, Floats2, Ints1, inlined, kernel

_STRIP = 256  # coalitions, whose units then stay in the first-level cache
_SUM, _SIGMOID, _CURVE = range(3)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves a float's nearest whole number in its last bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))

_at = np.uint64  # an index that numba needn't test for being negative


class _Sum(NamedTuple):
    offset: float
    weights: dict[int, float]  # by margin or unit; the units are numbered after the margins


_Unit = tuple[Link | None, _Sum]


class FusedLink:
    """Some outputs of a link. Its steps from the first unknown one on are left to numpy."""

    def __init__(self, link: Link, margins: int, outputs: Ints) -> None:
        self._rest, self._outputs = list(link.steps if isinstance(link, Chain) else [link]), outputs
        units: list[_Unit] = [(None, _Sum(0, {}))] * margins
        sums = [_Sum(0, {margin: 1}) for margin in range(margins)]
        while self._rest and _is_known(self._rest[0]):
            sums = _unrolled(self._rest.pop(0), sums, units)
        sums = sums if self._rest else [sums[at] for at in outputs]
        self._width = len(sums)
        self._program = _program([*units, *((None, each) for each in sums)], margins, len(sums))
        self.nbytes = sum(part.nbytes for part in self._program)

    def __call__(self, margins: Floats) -> Floats:
        """From (margins, count) to (outputs, count)."""
        values = np.empty((self._width, margins.shape[1]))
        strips = np.empty((len(self._program[0]), _STRIP))
        arguments: Any = *self._program, margins, strips, np.empty(_STRIP, np.intp), values
        _run(*arguments)
        if not self._rest:
            return values
        outputs, rest = np.empty((len(self._outputs), values.shape[1])), Chain(tuple(self._rest))
        for batch in batches(values.shape[1], self._width):
            outputs[:, batch] = rest(values[:, batch].T).T[self._outputs]
        return outputs


def _is_known(link: Link) -> bool:
    if isinstance(link, Chain | SideBySide):
        return all(map(_is_known, link.steps if isinstance(link, Chain) else link.links))
    return link is sigmoid or isinstance(link, Affine | Curve)


def _unrolled(link: Link, sums: list[_Sum], units: list[_Unit]) -> list[_Sum]:
    """The link's outputs, given its inputs. The units that it takes are appended."""
    if isinstance(link, Chain):
        for step in link.steps:
            sums = _unrolled(step, sums, units)
        return sums
    if isinstance(link, SideBySide):
        return [each for part in link.links for each in _unrolled(part, sums, units)]
    if isinstance(link, Affine):
        return [_combined(sums, *own) for own in zip(link.matrix.T, link.offset, strict=True)]
    units += [(link, each) for each in sums]
    return [_Sum(0, {unit: 1}) for unit in range(len(units) - len(sums), len(units))]


def _combined(sums: list[_Sum], factors: Floats, offset: float) -> _Sum:
    weights: dict[int, float] = {}
    for at in np.flatnonzero(factors).tolist():
        offset += factors[at] * sums[at].offset
        for unit, weight in sums[at].weights.items():
            weights[unit] = weights.get(unit, 0) + factors[at] * weight
    return _Sum(offset, weights)


def _program(units: list[_Unit], margins: int, outputs: int) -> tuple[Any, ...]:
    """The arrays that `_run` reads, for the last `outputs` units and those that they need."""
    needed = {*range(margins), *range(len(units) - outputs, len(units))}
    for unit in reversed(range(len(units))):
        needed.update(units[unit][1].weights if unit in needed else ())
    place = {unit: at for at, unit in enumerate(sorted(needed))}
    links, sums = zip(*(units[unit] for unit in place if unit >= margins), strict=True)
    pieces = [_pieces(link) if isinstance(link, Curve) else np.zeros((0, 3)) for link in links]
    return (
        np.array([{None: _SUM, sigmoid: _SIGMOID}.get(link, _CURVE) for link in links]),
        np.array([each.offset for each in sums], np.float64),
        np.cumsum([0, *(len(each.weights) for each in sums)]),
        np.array([place[unit] for each in sums for unit in each.weights], np.intp),
        np.array([weight for each in sums for weight in each.weights.values()], np.float64),
        np.cumsum([0, *map(len, pieces)]),
        np.concatenate(pieces).T.copy(),
    )


def _pieces(curve: Curve) -> Floats:
    """Each piece's start, height and slope. The last is level, and pads them to a power of two."""
    x, y = curve.inputs.astype(np.float64), curve.outputs.astype(np.float64)
    pieces = np.column_stack([x, y, [*(np.diff(y) / np.diff(x)), 0]])
    return pieces[np.arange(2 ** (len(x) - 1).bit_length()).clip(max=len(x) - 1)]


@inlined
def _exp(x: float) -> float:
    """To the last bit or two, between ±708. Unlike the C library's, it becomes vector code."""
    x = -708.0 if x < -708.0 else 708.0 if x > 708.0 else x
    rounded = x * (1 / _LN2_HIGH) + _ROUNDER
    rest, total = (x - (rounded - _ROUNDER) * _LN2_HIGH) - (rounded - _ROUNDER) * _LN2_LOW, 0.0
    for coefficient in _TAYLOR:
        total = total * rest + coefficient
    return total * np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)


@inlined
def _follow(pieces: Floats2, first: int, stop: int, strip: Floats1, found: Ints1) -> None:
    """Put a strip through one curve, by a binary search that takes no branch."""
    x, y, slope = pieces[0, first:stop], pieces[1, first:stop], pieces[2, first:stop]
    low, high, step = x[0], x[-1], (stop - first) // 2
    for at in range(len(strip)):
        strip[at], found[at] = (
            low if strip[at] < low else high if strip[at] > high else strip[at],
            0,
        )
    while step:
        for at in range(len(strip)):
            found[at] += step * int(x[_at(found[at] + step)] <= strip[at])
        step //= 2
    for at in range(len(strip)):
        piece = _at(found[at])
        strip[at] = y[piece] + slope[piece] * (strip[at] - x[piece])


@kernel
def _run(
    kinds: Ints1,
    offsets: Floats1,
    starts: Ints1,
    sources: Ints1,
    weights: Floats1,
    piece_starts: Ints1,
    pieces: Floats2,
    margins: Floats2,
    strips: Floats2,
    found: Ints1,
    outputs: Floats2,
) -> None:
    inner = len(kinds) - len(outputs)
    for first in range(0, margins.shape[1], _STRIP):
        stop = min(first + _STRIP, margins.shape[1])
        for unit in range(len(kinds)):
            own = (
                strips[unit, : stop - first] if unit < inner else outputs[unit - inner, first:stop]
            )
            offset = offsets[unit]
            for at in range(len(own)):
                own[at] = offset
            for term in range(starts[unit], starts[unit + 1]):
                source, weight = sources[term] - len(margins), weights[term]
                added = margins[sources[term], first:] if source < 0 else strips[source]
                for at in range(len(own)):
                    own[at] += weight * added[at]
            if kinds[unit] == _SIGMOID:
                for at in range(len(own)):
                    own[at] = 1 / (1 + _exp(-own[at]))
            elif kinds[unit] == _CURVE:
                _follow(pieces, piece_starts[unit], piece_starts[unit + 1], own, found)
