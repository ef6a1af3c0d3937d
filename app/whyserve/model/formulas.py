"""Columns that are computed from others: those that are declared, and those that are found."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import product
from typing import Any, Literal

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.schema import Schema
from whyserve.model.column_values import FEW_LEVELS, ColumnValues

Operator = Literal["+", "-", "*", "/"]

MOST_COLUMNS = 1_000  # of numbers. In a wider table, computed columns must be declared

_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_PROBE_ROWS, _TRIAL_ROWS = 2_000, 8
_LEAST_EVIDENCE = 5  # rows in which a column is off its commonest value
_NEAREST_PAIRS, _KEPT_PAIRS = 64, 3  # for each column: tried on a few rows, and then on more
_SINGLE, _DOUBLE = 1e-6, 1e-12  # the relative rounding of numbers that have been float32, or not
_INDEPENDENT = 0.2  # a correlation
_DEPENDENT = 1e-3  # the share of a column that earlier ones leave unexplained
_WHOLE_WEIGHT = 0.05  # how far a fitted weight may be from 0, 1 or -1


@dataclass(frozen=True)
class Formula:
    """The column at `position` is `left operator right`, which are positions too.

    A sum or a difference may go on with `more` terms.
    """

    position: int
    left: int
    operator: Operator
    right: int
    decimals: int | None = None  # the column's, unless it is continuous
    is_rounded: bool = False  # whether the data rounds the result to those
    noise: float = _SINGLE  # the relative rounding of the columns' floats
    more: tuple[tuple[Operator, int], ...] = ()

    @classmethod
    def declared(cls, schema: Schema, name: str, words: Sequence[Any]) -> Formula:
        """From an entry of `actions.computed`."""
        left, *others = map(schema.names.index, words[::2])
        (operator, right), *more = zip(words[1::2], others, strict=True)
        return cls(schema.names.index(name), left, operator, right, more=tuple(more))

    @property
    def parts(self) -> list[int]:
        return [self.left, self.right, *(at for _, at in self.more)]

    def __call__(self, *parts: Floats) -> Floats:
        with np.errstate(all="ignore"):
            exact = self._exact(parts) + 0.0
            if self.decimals is None:
                return exact
            near = np.round(exact, self.decimals) + 0.0
            is_near = np.abs(near - exact) <= self._noise_of(parts, exact)
        return np.where(is_near | self.is_rounded, near, exact)

    def corners(self, ends: Sequence[Sequence[Floats]]) -> list[Floats]:
        """Values that include its least and its most, where each part lies between its `ends`."""
        if not self.more or len(ends[0]) == 1:
            return [self(*corner) for corner in product(*ends)]
        subtracted = [each == "-" for each in ("+", self.operator, *(op for op, _ in self.more))]
        return [
            self(*(own[minus != most] for own, minus in zip(ends, subtracted, strict=True)))
            for most in (False, True)
        ]

    def _exact(self, parts: Sequence[Floats]) -> Floats:
        result: Floats = _OPERATIONS[self.operator](*parts[:2])
        for (operator, _), part in zip(self.more, parts[2:], strict=True):
            result = _OPERATIONS[operator](result, part)
        return result

    def _noise_of(self, parts: Sequence[Floats], result: Floats) -> Floats:
        sizes = parts if self.operator in "+-" else [result]
        return self.noise * sum(map(abs, sizes[1:]), abs(sizes[0]))

    def misses(self, parts: Sequence[Floats], own: Floats) -> Floats:
        """How far the column's values are from the exact ones, beyond the rounding of floats.
        NaN where either is missing or infinite.
        """
        with np.errstate(all="ignore"):
            exact = self._exact(parts)
            misses: Floats = np.maximum(abs(own - exact) - self._noise_of(parts, exact), 0)
        return misses

    def misses_in(self, rows: Floats) -> Floats:
        return self.misses([rows[:, at] for at in self.parts], rows[:, self.position])

    def said(self, schema: Schema) -> list[str]:
        """As `actions.computed` declares it."""
        terms = [(self.operator, self.right), *self.more]
        names = schema.names
        return [names[self.left], *(word for sign, at in terms for word in (sign, names[at]))]


def find_formulas(
    schema: Schema,
    rows: Floats,
    values: Sequence[ColumnValues],
    declared: Sequence[Formula],
    inputs: Collection[int],
    fixed: Collection[int],
) -> tuple[Formula, ...]:
    """The declared formulas, and others that hold in every row, each after those that it reads.

    None is found for a position in `inputs`. One in `fixed` is computed only if it has to be.
    """
    kept = {each.position: _fitted(rows, values, each) for each in declared}
    probe = rows[:: max(1, len(rows) // _PROBE_ROWS)]
    found = [
        fitted
        for each in _likely(schema, probe, values)
        if each.position not in inputs
        and _holds(probe, values, fitted := _fitted(probe, values, each))
    ]
    # c = a + b is also a = c - b. Of such forms, the first in this order is kept.
    found.sort(key=lambda each: _unlikeliness(each, probe, values, fixed))
    for each in [*found, *_long_sums(schema, probe, inputs)]:
        is_open = each.position not in kept and not _reads(kept, each)
        if is_open and _holds(rows, values, fitted := _fitted(rows, values, each)):
            kept[each.position] = fitted
    order = TopologicalSorter({at: each.parts for at, each in kept.items()})
    return tuple(kept[at] for at in order.static_order() if at in kept)


def _fitted(rows: Floats, values: Sequence[ColumnValues], bare: Formula) -> Formula:
    positions, own = [bare.position, *bare.parts], values[bare.position]
    if own.is_continuous:  # it may have been float32 on its way, or a text of as few digits
        return bare
    cells = rows[:, positions]
    with np.errstate(over="ignore"):
        is_single = (cells.astype(np.float32) == cells) & (cells != np.trunc(cells))
        is_single = is_single.any(axis=0) & ~(abs(cells.astype(np.float32) - cells) > 0).any(axis=0)
    formula = replace(bare, noise=_SINGLE if is_single.any() else _DOUBLE)
    return replace(
        formula, decimals=own.decimals, is_rounded=bool((formula.misses_in(rows) > 0).any())
    )


def _holds(rows: Floats, values: Sequence[ColumnValues], formula: Formula) -> bool:
    misses, own = formula.misses_in(rows), rows[:, formula.position]
    known = ~np.isnan(misses)
    # Where the formula has no value, the column is missing, or filled with one constant.
    if known.sum() < 2 * _LEAST_EVIDENCE or len(np.unique(own[~known & ~np.isnan(own)])) > 1:
        return False
    if formula.is_rounded and len(np.unique(own[known])) <= FEW_LEVELS:
        return False
    return not (misses > _rounding(values[formula.position], formula.operator)).any()


def _rounding(own: ColumnValues, operator: Operator) -> float:
    """What a found product or ratio may be off by. Whole numbers are exact."""
    return own.step / 2 if operator in "*/" and own.decimals and not own.is_continuous else 0.0


def _likely(schema: Schema, rows: Floats, values: Sequence[ColumnValues]) -> Iterator[Formula]:
    """Formulas that hold in a few rows, without trying every three columns.

    A random weighted sum over the rows is linear, so that of a sum of two columns is the sum of
    theirs, and a search of the pairs' sums finds it. Logarithms make products into sums.
    """
    unusual = {
        at: np.flatnonzero(abs(rows[:, at] - (values[at].median or 0.0)) > 0)
        for at in _quantities(schema)
    }
    positions = np.array([at for at, own in unusual.items() if len(own) >= _LEAST_EVIDENCE])
    if not 2 <= len(positions) <= MOST_COLUMNS:
        return
    rng, table = np.random.default_rng(0), rows[:, positions]
    weights = rng.normal(size=len(rows))
    trials = np.array([rng.choice(unusual[at], _TRIAL_ROWS) for at in positions])
    trials = np.hstack([trials, rng.integers(len(rows), size=trials.shape)])
    own = table[trials, np.arange(len(positions))[:, None]][:, None]
    with np.errstate(divide="ignore"):
        logarithms = np.log(abs(table))
    for operator in ("+", "-", "*", "/"):
        terms = table if operator in "+-" else logarithms
        left, right = _nearest_pairs(terms, weights, is_sum=operator in "+*")
        lefts, rights = (table[trials[:, None], side[..., None]] for side in (left, right))
        misses = Formula(0, 0, operator, 0).misses([lefts, rights], own)
        allowed = np.array([_rounding(values[at], operator) for at in positions])[:, None, None]
        passes = ~(misses > allowed).any(axis=2) & ~np.isnan(misses[..., :_TRIAL_ROWS]).all(axis=2)
        columns = np.arange(len(positions))[:, None]
        passes &= (left != columns) & (right != columns)
        for at, pair in np.argwhere(passes & (passes.cumsum(axis=1) <= _KEPT_PAIRS)):
            column, first, second = positions[[at, left[at, pair], right[at, pair]]].tolist()
            yield Formula(column, first, operator, second)


def _quantities(schema: Schema) -> list[int]:
    return [
        at
        for at, column in enumerate(schema.columns)
        if (column.is_number and not column.discrete) or column.kind == "boolean"
    ]


def _long_sums(schema: Schema, rows: Floats, inputs: Collection[int]) -> Iterator[Formula]:
    """Sums and differences of three columns or more that hold in the rows with no missing value.

    The result is the column that is the plain total of the others, or else the last of them.
    """
    candidates = [at for at in _quantities(schema) if at not in inputs]
    if not 4 <= len(candidates) <= MOST_COLUMNS:
        return
    positions, table = _complete(rows, candidates)
    for weights in _dependences(table) if len(positions) >= 4 else ():
        signs = np.rint(weights)
        if abs(weights - signs).max() > _WHOLE_WEIGHT or abs(signs).max() > 1:
            continue
        if len(members := positions[signs != 0].tolist()) < 4:
            continue
        sign = dict(zip(positions.tolist(), signs.tolist(), strict=True))
        alone = [at for at in members if (signs == sign[at]).sum() == 1]
        members.remove(result := (alone or members)[-1])
        if added := [at for at in members if sign[at] != sign[result]]:
            terms: list[tuple[Operator, int]] = [
                ("+" if at in added else "-", at) for at in members if at != added[0]
            ]
            yield Formula(result, added[0], *terms[0], more=tuple(terms[1:]))


def _complete(rows: Floats, candidates: list[int]) -> tuple[Ints, Floats]:
    """As many of these columns as leave enough rows with no missing value, and those rows."""
    known = np.isfinite(rows[:, candidates])
    order = np.argsort(-known.sum(axis=0), kind="stable")
    counts = np.logical_and.accumulate(known[:, order], axis=1).sum(axis=0)
    chosen = np.sort(order[counts > np.arange(len(order)) + 2 * _LEAST_EVIDENCE])
    table = rows[known[:, chosen].all(axis=1)][:, positions := np.array(candidates)[chosen]]
    varies = (table != 0).sum(axis=0) >= _LEAST_EVIDENCE
    return positions[varies], table[:, varies]


def _dependences(table: Floats) -> Floats:
    """For each column that follows from earlier ones, the weights under which they all cancel."""
    scaled = table / (sizes := abs(table).max(axis=0))
    triangle = np.asarray(np.linalg.qr(scaled, mode="r"))
    follows = abs(triangle.diagonal()) < _DEPENDENT * np.linalg.norm(triangle, axis=0)
    weights = -np.eye(len(sizes))[follows]
    if follows.any():
        weights[:, ~follows] = np.linalg.lstsq(triangle[:, ~follows], triangle[:, follows])[0].T
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(weights * sizes[follows, None] / sizes))


def _nearest_pairs(terms: Floats, weights: Floats, *, is_sum: bool) -> tuple[Ints, Ints]:
    """The left and right columns of the pairs that are nearest to each: (columns, pairs)."""
    known, width = np.isfinite(terms), terms.shape[1]
    weighted = np.where(known, terms, 0.0) * weights[:, None]
    with np.errstate(all="ignore"):
        parts = weighted.T @ (known * 1.0)  # of the first column, where the second is known
        left, right = np.triu_indices(width) if is_sum else np.nonzero(1 - np.eye(width))
        totals = parts[left, right] + parts[right, left] * (1 if is_sum else -1)
        order, count = np.argsort(totals), min(_NEAREST_PAIRS, len(totals))
        first = np.searchsorted(totals[order], weighted.sum(axis=0)) - count // 2
    chosen = order[np.clip(first, 0, len(totals) - count)[:, None] + np.arange(count)]
    return left[chosen], right[chosen]


def _unlikeliness(
    formula: Formula, rows: Floats, values: Sequence[ColumnValues], fixed: Collection[int]
) -> tuple[float, ...]:
    """A result has the finest values. It stands after its parts, or before unrelated ones."""
    own = values[formula.position]
    is_factor = formula.operator == "/" and not (own.is_continuous or formula.is_rounded)
    parts = rows[:, [formula.left, formula.right]]
    with np.errstate(all="ignore"):
        correlation = np.ravel(np.corrcoef(parts[~np.isnan(parts).any(axis=1)].T))[1]
    return (
        is_factor,
        -np.inf if own.is_continuous else -own.decimals,
        formula.position in fixed,
        min(formula.left, formula.right) < formula.position < max(formula.left, formula.right),
        not abs(correlation) < _INDEPENDENT,
        -formula.position,
    )


def _reads(kept: dict[int, Formula], formula: Formula) -> bool:
    """Whether the formula would read its own column, through those that are kept."""
    pending, seen = {*formula.parts}, set[int]()
    while pending:
        seen |= pending
        pending = {at for p in pending & kept.keys() for at in kept[p].parts} - seen
    return formula.position in seen
