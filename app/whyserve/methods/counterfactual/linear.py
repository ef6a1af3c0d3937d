"""A proof for a weighted sum: a small mixed-integer program (Ustun, Spangher and Liu, 2019)."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import diags, eye, hstack

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.core.pacing import checkpoint
from whyserve.methods.counterfactual.constraints import Cells, FeatureConstraint
from whyserve.methods.counterfactual.cuts import AFFINE, has_marker, plain_operations
from whyserve.methods.counterfactual.goal import Goal
from whyserve.methods.counterfactual.grid import Steps
from whyserve.methods.counterfactual.task import Task
from whyserve.structure.additive import Structure
from whyserve.structure.links import Affine, Link

_MOST_NODES = 20_000
_MOST_MOVES = 5_000
# A grid of more steps is solved as a line. The solver can't tell more than a million apart, and is
# many times slower where several columns have many decimal steps.
_MOST_STEPS, _MOST_DECIMAL_STEPS, _FEW_FEATURES = 1e6, 200, 4
_MOST_ROUNDED = 4  # moves along such lines that are tried rounded both ways
# Of the distance to go. The solver and the model each round, so a plan may need a little more.
_SPARES = (0.0, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4)
_STRICT = 1e-5  # of a gap: what must be left of it
_PROBES = 4_001
_PER_MOVE = 1e-7  # so that no plan holds a change that is too small to matter
_MAGNIFIED = 1e3  # the solver stops within 1e-6 of the optimum


class _Move(NamedTuple):
    """One feature takes `start`, and then goes on towards `end`, by up to `length` steps."""

    feature: int
    start: float
    end: float
    length: float = 0.0
    is_whole: bool = True  # whether it stops only at whole steps


class _Band(NamedTuple):
    """The goal is met where weighted sums of the margins each lie from `low` to `high`."""

    weights: Floats  # (margins, sums)
    low: Floats | float
    high: Floats | float


def prove_by_weights(task: Task, structure: Structure) -> bool | None:
    """Whether the task's plans are proved the cheapest. None where no proof can be tried."""
    stepped = [free for free in task.mutable if free.levels is None]
    stepped += [allowed for _, allowed in task.rules.computed]
    if not (all(_is_affine(structure, free) for free in stepped) and _has_linear_formulas(task)):
        return None
    most = _MOST_STEPS if len(task.mutable) <= _FEW_FEATURES else _MOST_DECIMAL_STEPS
    moves = [move for at, free in enumerate(task.mutable) for move in _moves(at, free, most)]
    if len(moves) > _MOST_MOVES:
        return False
    own = structure.margins(structure.encoding.encode(task.row[None], task.context.texts))
    ruled = {formula.position for formula, _ in task.rules.computed}
    ruled.update(at for order in task.rules.orders for at in (order.lower, order.upper))
    # What each move adds at its start and at its end: to the cost, the margins and those columns.
    costs, gains = np.empty((2, len(moves))), np.empty((2, len(moves), own.shape[1]))
    shifts = {at: np.empty((2, len(moves))) for at in ruled}
    for side, part in product((0, 1), batches(len(moves), len(task.row))):
        points = np.tile(task.own, (len(moves[part]), 1))
        for point, move in zip(points, moves[part], strict=True):
            point[move.feature] = move.end if side else move.start
        rows, costs[side, part] = task.rows(points)[0], task.costs(points)
        encoded = structure.encoding.encode(rows, task.context.texts)
        gains[side, part] = structure.margins(encoded) - own
        for at, shift in shifts.items():
            shift[side, part] = rows[:, at] - task.row[at]
    reach = np.sort(np.abs(gains).max(axis=(0, 2)))[-task.max_changes :].sum() + 1e-9
    if (bands := _bands(task.goal, structure.links[task.goal.units], own[0], reach)) is None:
        return None
    program = _Program(task, moves, costs, shifts)
    solved = [program.solve(gains @ band.weights, band, own[0] @ band.weights) for band in bands]
    return None if None in solved else all(solved)


def _is_affine(structure: Structure, free: FeatureConstraint) -> bool:
    encoding = structure.encoding
    for column in np.flatnonzero(encoding.source == free.positions[0]):
        operations = encoding.recipes[column].operations if encoding.recipes else None
        if operations is None or any(map(has_marker, operations)):
            return False
        plain, reads = plain_operations(operations)
        if reads and any(operation[0].__name__ not in AFFINE for operation in plain):
            return False
    return True


def _has_linear_formulas(task: Task) -> bool:
    """Whether each computed column changes by a sum over the features that change."""
    for formula, _ in task.rules.computed:
        left, right = (at in task.rules.movers for at in (formula.left, formula.right))
        is_curved = right and (formula.operator == "/" or (formula.operator == "*" and left))
        if is_curved or formula.is_rounded or formula.misses_in(task.row[None])[0] != 0:
            return False
    return True


def _moves(at: int, free: FeatureConstraint, most_decimal_steps: float) -> list[_Move]:
    if free.levels is not None:
        return [_Move(at, value, value) for value in free.levels.tolist()]
    assert isinstance(free.grid, Steps)
    (low, high), centre = free.range, free.centre
    above, below = (
        centre
        if free.is_filled
        else float(free.grid.rounded(math.nextafter(centre, end), up=end > 0))
        for end in (math.inf, -math.inf)
    )
    moves = []
    for start, end, sign in ((max(low, above), high, 1), (min(high, below), low, -1)):
        if (span := sign * (end - start)) >= 0:
            step = free.grid.step_within(*sorted([start, end]))
            if step and span <= step * (_MOST_STEPS if step >= 1 else most_decimal_steps):
                moves.append(_Move(at, start, end, round(span / step)))
            else:
                moves.append(_Move(at, start, end, span / (free.scale or 1), is_whole=False))
    return moves


def _bands(goal: Goal, link: Link, own: Floats, reach: float) -> list[_Band] | None:
    if isinstance(link, Affine):
        matrix, offset = link.matrix, link.offset
        if goal.first is None:
            at = goal.output
            return [_Band(matrix[:, [at]], goal.low - offset[at], goal.high - offset[at])]
        # How far the class is ahead of each other one.
        leads = np.delete(matrix[:, [goal.first]] - matrix, goal.first, axis=1)
        ties = np.delete(offset - offset[goal.first], goal.first)
        if not goal.leaves:
            return [_Band(leads, ties + goal.margin, math.inf)]
        return [_Band(leads[:, [at]], -math.inf, tie - goal.margin) for at, tie in enumerate(ties)]
    if len(own) > 1 or goal.first is not None:
        return None
    # A link of one margin only moves the goal's ends, if it never turns back.
    margins = own + np.linspace(-reach, reach, _PROBES)
    with np.errstate(all="ignore"):
        scores = link(margins[:, None])[:, goal.output]
        sign = 1 if scores[-1] >= scores[0] else -1
        if not (sign * np.diff(scores) >= 0).all():
            return None
        low, high = sorted([sign * goal.low, sign * goal.high])
        below, above = np.full(2, margins[0] - reach * 1e-3), np.full(2, margins[-1] + reach * 1e-3)
        for _ in range(64):
            middle = (below + above) / 2
            first, second = sign * link(middle[:, None])[:, goal.output]
            is_past = np.array([first >= low, second > high])
            below, above = np.where(is_past, below, middle), np.where(is_past, middle, above)
    ends = np.where(np.isinf([low, high]), [low, high], [above[0], below[1]])
    return [_Band(np.ones((1, 1)), *ends)]


class _Program:
    """The variables are whether each move is made, and then how many steps it goes on."""

    def __init__(self, task: Task, moves: list[_Move], costs: Floats, shifts: Cells) -> None:
        """`costs`, and the `shifts` of the columns that rules read, are at each move's two ends."""
        self._task, self._moves = task, moves
        self._lengths = np.array([move.length for move in moves], dtype=float)
        self._features = np.array([move.feature for move in moves])
        self._costs = self._linear(costs + _PER_MOVE) * _MAGNIFIED
        self._rules = [
            LinearConstraint(hstack([-diags(self._lengths), eye(len(moves))]), ub=0),
            self._at_most(np.unique(self._features)[:, None] == self._features, 1),
            self._at_most(np.ones(len(moves)), task.max_changes),
        ]
        # A rule that the row breaks applies only to some plans. It is left to `try_points`.
        for formula, allowed in task.rules.computed:
            room = np.subtract(allowed.range, allowed.own)
            self._bound(shifts[formula.position], min(room[0], 0), max(room[1], 0))
        for lower, upper, is_strict in task.rules.orders:
            if (gap := task.row[upper] - task.row[lower]) >= 0:
                closing = shifts[lower] - shifts[upper]
                self._bound(closing, -np.inf, gap * (1 - _STRICT * is_strict))

    def _linear(self, ends: Floats) -> Floats:
        """The coefficients of a sum that each move adds to, from (start and end, ..., moves)."""
        slopes = (ends[1] - ends[0]) / np.where(self._lengths, self._lengths, 1)
        return np.concatenate([ends[0], slopes], axis=-1)

    def _at_most(self, some: np.ndarray, most: int) -> LinearConstraint:
        padding = [(0, 0), (0, len(self._moves))]
        return LinearConstraint(np.pad(np.atleast_2d(some) * 1.0, padding), ub=most)

    def _bound(self, ends: Floats, low: float, high: float) -> None:
        size = max(high, -low if low > -np.inf else 0, 1e-3 * abs(ends).max()) or 1.0
        self._rules.append(LinearConstraint(self._linear(ends) / size, low / size, high / size))

    def solve(self, gains: Floats, band: _Band, own: Floats) -> bool | None:
        """Leave the cheapest plans in the task. None if the model or a rule refused one."""
        task, count, rules = self._task, len(self._moves), [*self._rules]
        short = max(np.max(band.low - own), np.max(own - band.high))
        size = max(short, 1e-6 * np.abs(gains).max(), 1e-300)
        sums = self._linear(gains.transpose(0, 2, 1)) / size
        low, high = (band.low - own) / size, (band.high - own) / size
        # Where nothing can be overshot, a move away from the goal is in no cheapest plan.
        wanted = np.isinf(band.high) * 1.0 - np.isinf(band.low)
        helps = (gains * wanted >= 0).any(axis=(0, 2))
        helps |= bool(task.rules.tied)
        bounds = Bounds(0, np.concatenate([helps, self._lengths * helps]))
        for _ in range(task.count):
            for spare in _SPARES:
                checkpoint()
                found = milp(
                    self._costs,
                    integrality=[True] * count + [move.is_whole for move in self._moves],
                    bounds=bounds,
                    constraints=[*rules, LinearConstraint(sums, low + spare, high - spare)],
                    options={"mip_rel_gap": 0, "node_limit": _MOST_NODES},
                )
                if found.status:
                    return bool(found.status == 2)  # there is no further plan
                made = np.flatnonzero(found.x[:count] > 0.5)
                distances = task.try_points(self._points(made, found.x[count:]))
                if distances.min() <= 0 and frozenset(self._features[made].tolist()) in task.plans:
                    break
            else:
                return None
            rules.append(
                self._at_most(np.isin(self._features, self._features[made]), len(made) - 1)
            )
        return True

    def _points(self, made: Ints, steps: Floats) -> Floats:
        """The points of the grid next to a solution."""
        task, choices, lines = self._task, [], 0
        for at in made:
            feature, start, end, length, is_whole = self._moves[at]
            free, share = task.mutable[feature], steps[at] / (length or 1)
            if is_whole:  # half a step short, and then rounded on
                share = (round(steps[at]) - 0.5) / (length or 1)
            lines += not is_whole
            ways = [end > start] + [end < start] * (not is_whole and lines <= _MOST_ROUNDED)
            values = free.rounded(np.array(start + (end - start) * share), up=np.array(ways))
            choices.append(np.unique(np.clip(values, *sorted([start, end]))))
        points = np.tile(task.own, (math.prod(map(len, choices)), 1))
        points[:, self._features[made]] = list(product(*choices))
        return points
