"""A proof for a weighted sum: a small mixed-integer program (Ustun, Spangher and Liu, 2019)."""

import math
from typing import NamedTuple

import numpy as np

from whyserve.core.arrays import Floats
from whyserve.core.pacing import checkpoint
from whyserve.methods.counterfactual.constraints import FeatureConstraint
from whyserve.methods.counterfactual.cuts import AFFINE, has_marker, plain_operations
from whyserve.methods.counterfactual.goal import Goal
from whyserve.methods.counterfactual.task import Task
from whyserve.structure.additive import Structure
from whyserve.structure.links import Affine, Link

_MOST_NODES = 20_000
_MOST_MOVES = 5_000
# Of the distance to go. The solver and the model each round, so a plan may need a little more.
_SPARES = (0.0, 1e-9, 1e-7, 1e-6, 1e-5, 1e-4)
_PROBES = 4_001
_PER_MOVE = 1e-7  # so that no plan holds a change that is too small to matter
_MAGNIFIED = 1e3  # the solver stops within 1e-6 of the optimum


class _Move(NamedTuple):
    """One column takes `start`, and then up to `length` further steps."""

    free: FeatureConstraint
    start: float
    step: float = 0.0
    length: float = 0.0


class _Band(NamedTuple):
    """The goal is met where a weighted sum of the margins lies from `low` to `high`."""

    weights: Floats
    low: float
    high: float


def prove_by_weights(task: Task, structure: Structure) -> bool | None:
    """Whether the task's plans are proved the cheapest. None where no proof can be tried."""
    if not all(free.choices is not None or _is_affine(structure, free) for free in task.mutable):
        return None
    moves = [move for free in task.mutable for move in _moves(free, float(task.row[free.position]))]
    if not moves or len(moves) > _MOST_MOVES:
        return not moves
    ends = np.tile(task.row, (2, len(moves), 1))
    for at, move in enumerate(moves):
        ends[:, at, move.free.position] = move.start, move.start + move.step * move.length
    own = structure.margins(structure.encoding.encode(task.row[None], task.context.texts))[0]
    gains = np.array(
        [
            structure.margins(structure.encoding.encode(rows, task.context.texts)) - own
            for rows in ends
        ]
    )
    reach = np.sort(np.abs(gains).max(axis=(0, 2)))[-task.max_changes :].sum() + 1e-9
    if (bands := _bands(task.goal, structure.links[task.goal.units], own, reach)) is None:
        return None
    costs = np.array([task.costs(rows) for rows in ends])
    solved = [
        _solve(task, moves, gains @ band.weights, costs, band, own @ band.weights) for band in bands
    ]
    return all(solved)


def _is_affine(structure: Structure, free: FeatureConstraint) -> bool:
    encoding = structure.encoding
    for column in np.flatnonzero(encoding.source == free.position):
        operations = encoding.recipes[column].operations if encoding.recipes else None
        if operations is None or any(map(has_marker, operations)):
            return False
        plain, reads = plain_operations(operations)
        if reads and any(operation[0].__name__ not in AFFINE for operation in plain):
            return False
    return True


def _moves(free: FeatureConstraint, own: float) -> list[_Move]:
    if free.choices is not None:
        return [_Move(free, value) for value in free.choices_from(own).tolist()]
    (low, high), step = free.range_from(own), free.step or free.scale
    spans = [(low, high, step)]
    if not math.isnan(own):
        above, below = (
            free.rounded(math.nextafter(own, end), up=end > 0) for end in (math.inf, -math.inf)
        )
        spans = [(max(low, float(above)), high, step), (min(high, float(below)), low, -step)]
    return [
        _Move(free, start, by, (end - start) / by)
        for start, end, by in spans
        if (end - start) / by >= 0
    ]


def _bands(goal: Goal, link: Link, own: Floats, reach: float) -> list[_Band] | None:
    if isinstance(link, Affine):
        matrix, offset = link.matrix.T, link.offset
        if goal.leaves is None:
            return [
                _Band(
                    matrix[goal.output],
                    goal.low - offset[goal.output],
                    goal.high - offset[goal.output],
                )
            ]
        others = (at for at in range(len(matrix)) if at != goal.leaves)
        return [
            _Band(matrix[at] - matrix[goal.leaves], offset[goal.leaves] - offset[at], math.inf)
            for at in others
        ]
    if len(own) > 1 or goal.leaves is not None:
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
    return [_Band(np.ones(1), above[0], below[1])]


def _solve(
    task: Task, moves: list[_Move], gains: Floats, costs: Floats, band: _Band, own: float
) -> bool:
    """The variables are whether each move is made, and then how many steps it goes on."""
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import diags, eye, hstack

    count, lengths = len(moves), np.array([move.length for move in moves])
    positions = np.array([move.free.position for move in moves])

    def linear(ends: Floats) -> Floats:
        return np.concatenate([ends[0], (ends[1] - ends[0]) / np.where(lengths, lengths, 1)])

    def at_most(some: np.ndarray, most: int) -> LinearConstraint:
        return LinearConstraint(np.pad(np.atleast_2d(some) * 1.0, [(0, 0), (0, count)]), ub=most)

    size = max(band.low - own, own - band.high, 1e-6 * np.abs(gains).max(), 1e-300)
    rules = [
        LinearConstraint(hstack([-diags(lengths), eye(count)]), ub=0),
        at_most(np.unique(positions)[:, None] == positions, 1),
        at_most(np.ones(count), task.max_changes),
    ]
    whole = [1] * count + [bool(move.free.step) for move in moves]
    bounds = Bounds(0, np.concatenate([np.ones(count), lengths]))
    for _ in range(task.count):
        for spare in _SPARES:
            checkpoint()
            meets = LinearConstraint(
                linear(gains) / size,
                (band.low - own) / size + spare,
                (band.high - own) / size - spare,
            )
            settings = {"mip_rel_gap": 0, "node_limit": _MOST_NODES}
            found = milp(
                linear(costs + _PER_MOVE) * _MAGNIFIED,
                integrality=whole,
                bounds=bounds,
                constraints=[*rules, meets],
                options=settings,
            )
            if found.status:
                return bool(found.status == 2)  # there is no further plan
            made = np.flatnonzero(found.x[:count] > 0.5)
            task.try_rows(_rows(task, [(moves[at], found.x[count + at]) for at in made]))
            if frozenset(positions[made].tolist()) in task.plans:
                break
        else:
            return False
        rules.append(at_most(np.isin(positions, positions[made]), len(made) - 1))
    return True


def _rows(task: Task, made: list[tuple[_Move, float]]) -> Floats:
    row = task.row.copy()
    for (free, start, step, length), steps in made:
        steps = min(max(round(steps) if free.step else steps, 0), length)
        low, high = sorted([start, start + step * length])
        row[free.position] = (
            np.clip(free.rounded(start + step * steps, up=step > 0), low, high) if length else start
        )
    return row[None]
