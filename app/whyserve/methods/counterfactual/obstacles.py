"""Why a row has no plan: lift the limits in turn, and look for any plan at all."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from whyserve.methods.counterfactual.features import Features, Limit
from whyserve.methods.counterfactual.search import Changes, borrow, mended, trial_values
from whyserve.methods.counterfactual.task import Candidate, Task

_ROUNDS = 5
_MOST_FEATURES = 128  # that go on after the first round, and from which changes are dropped
_MOST_DROPS = 32


class Obstacle(NamedTuple):
    lifted: tuple[Limit, ...]
    plan: Candidate  # one that meets the goal without those limits, in few changes


def find_obstacle(
    task: Task, in_force: Sequence[Limit], features: Callable[[tuple[Limit, ...]], Features]
) -> Obstacle | None:
    """The fewest limits that stand in the way, with any number of changes allowed."""
    for lifted in _subsets(in_force):
        wider = Task(task.context, task.row, task.goal, features(lifted), len(task.row))
        if wider.mutable and (plan := _any_plan(wider)):
            return Obstacle(lifted, plan)
    return None


def _subsets(limits: Sequence[Limit]) -> Iterator[tuple[Limit, ...]]:
    for size in range(len(limits) + 1):
        yield from combinations(limits, size)


def _any_plan(task: Task) -> Candidate | None:
    rng = task.context.rng(task.row)
    _descend(task, rng)
    if not task.plans:
        borrow(task, rng)
    if not task.plans:
        return None
    fewest = None
    for _ in range(_MOST_DROPS):
        plan = min(task.plans.values(), key=lambda plan: (len(plan.changed), plan.cost))
        if plan is fewest:
            break
        fewest, changed = plan, sorted(plan.changed)[:_MOST_FEATURES]
        points = np.tile(plan.point, (len(changed), 1))
        points[np.arange(len(changed)), changed] = task.own[changed]
        task.try_points(points)
    return fewest


def _descend(task: Task, rng: np.random.Generator) -> None:
    """Make the changes that help most, whatever they cost, for as long as they help."""
    values, point = trial_values(task, rng), task.own
    distance = task.goal.distance(task.scores(task.row[None]))[0]
    for _ in range(_ROUNDS):
        changes = Changes.of(task, point[None], values, again=True)
        distances = changes.tried()[0]
        best = changes.first_of_each(np.argsort(distances, kind="stable"))[:_MOST_FEATURES]
        values = {at: values[at] for at in changes.features[best].tolist()}
        if task.plans or not len(best := best[distances[best] < distance]):
            return
        # The best change, then the best two, and so on.
        points = np.tile(point, (len(best), 1))
        own = point[changes.features[best]]
        points[:, changes.features[best]] = np.where(np.tri(len(best)), changes.values[best], own)
        distances = task.try_points(points := mended(task, points))
        if task.plans:
            return
        point, distance = points[distances.argmin()], distances.min()
