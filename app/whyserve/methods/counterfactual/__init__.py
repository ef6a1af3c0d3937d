"""The cheapest change of a row that meets a target (Wachter, Mittelstadt and Russell, 2017)."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.games.columns import unequal
from whyserve.methods.counterfactual.features import Features, Limit, scales_of
from whyserve.methods.counterfactual.goal import goal_for, with_margin
from whyserve.methods.counterfactual.obstacles import find_obstacle
from whyserve.methods.counterfactual.options import (
    CounterfactualOptions,
    checked,
    mutable_positions,
)
from whyserve.methods.counterfactual.search import SEARCH_EVALUATIONS, search, tighten
from whyserve.methods.counterfactual.task import Task
from whyserve.methods.counterfactual.trees import prove_by_trees
from whyserve.methods.named import needs_columns
from whyserve.model.method import Context, EntryMethod, Findings, Scope

_NOTE = "A plan says what would change the model's answer, and promises nothing about the world."
_UNPROVED = (
    "There were too many combinations to prove a plan the cheapest. Name fewer mutable columns, "
    "or lower max_changes."
)


class Counterfactual(EntryMethod[CounterfactualOptions]):
    name = "counterfactual"
    summary = "The cheapest change that would give another answer, within your constraints."
    result_kind = "counterfactuals"
    options = CounterfactualOptions
    revision = 2

    def unsupported_reason(self, scope: Scope, options: CounterfactualOptions) -> str | None:
        return needs_columns(scope)

    def resolve(
        self, scope: Scope, options: CounterfactualOptions, has_labels: bool
    ) -> CounterfactualOptions:
        return checked(scope, options)

    def named_output(self, options: CounterfactualOptions) -> str | None:
        return options.target.output if options.target else None

    def cost(self, scope: Scope, options: CounterfactualOptions) -> float:
        return SEARCH_EVALUATIONS + 32.0 * scope.profile.schema.width

    def values_per_output(self, scope: Scope, options: CounterfactualOptions) -> int:
        # A one-hot feature changes two columns, and computed ones follow.
        computed = len(scope.profile.seen.computed) if scope.profile.seen else 0
        return options.count * (2 * options.max_changes + computed)

    def find(
        self, context: Context, options: CounterfactualOptions, instances: Batch, outputs: Ints
    ) -> Findings:
        context, rows = context.unpack(instances)
        features = cache(partial(Features, context, options))
        in_force: dict[Limit, Any] = {
            "mutable": options.mutable is not None,
            "constraints": options.constraints,
            "actions": context.profile.actions,
        }
        limits = [limit for limit, given in in_force.items() if given]
        entries, warnings, idle = [], [], _named_in_vain(context, options)
        for row, own in zip(rows, outputs.tolist(), strict=True):
            goals = (goal_for(context, options, row, output) for output in own)
            tasks = (
                Task(context, row, goal, features(()), options.max_changes, options.count)
                for goal in goals
            )
            found = [_answer(task, limits, features) for task in tasks]
            entries.append([entry for entry, _ in found])
            warnings.append(idle + [_UNPROVED] * any(gave_up for _, gave_up in found))
        return Findings(entries, warnings, _details(context))


def _named_in_vain(context: Context, options: CounterfactualOptions) -> list[str]:
    """A warning for each computed column that is mutable, though its parts are not."""
    schema, named = context.profile.schema, {*mutable_positions(context, options)}
    computed = {formula.position for formula in context.ranges.computed}
    return [
        f"{schema.names[formula.position]} is computed as {' '.join(formula.said(schema))}, so it "
        "changes only with those. Name one of them in mutable."
        for formula in context.ranges.computed
        if formula.position in named and not {*formula.parts} & (named | computed)
    ]


def _answer(
    task: Task, in_force: list[Limit], features: Callable[[tuple[Limit, ...]], Features]
) -> tuple[dict[str, Any], bool]:
    """The entry, and whether a proof was given up for its size."""
    if task.goal.is_met(task.scores(task.row[None]))[0]:
        return _entry(task, "already"), False
    task.goal = with_margin(task.context, task.goal)
    if not (proved := _prove(task)):
        search(task)
    if not task.plans:
        obstacle = find_obstacle(task, in_force, features)
        needed = len(obstacle.plan.changed) if obstacle else None
        limits: list[str] = [*obstacle.lifted] if obstacle else ["ranges"]
        limits += ["max_changes"] * ((needed or 0) > task.max_changes)
        if obstacle and not limits:  # it lifted nothing, so the search had missed this plan
            task.try_points(obstacle.plan.point[None])
            proved = None
        if not task.plans:
            entry = _entry(task, "impossible" if proved else "not_found")
            return entry | {"limits": limits, "changes_needed": needed}, proved is False
    tighten(task, only_ties=bool(proved))
    return _entry(task, "optimal" if proved else "found"), proved is False


def _prove(task: Task) -> bool | None:
    """Whether the task now has the cheapest plans, or there are none. None if no proof applies."""
    if not task.mutable:
        return True
    structure = task.context.column_wise_structure(task.goal.units)
    if structure and structure.linear is None:
        return prove_by_trees(task, structure)
    if structure and structure.trees is None:
        from whyserve.methods.counterfactual.linear import prove_by_weights  # it imports a solver

        return prove_by_weights(task, structure)
    return None


def _entry(task: Task, status: str) -> dict[str, Any]:
    context, plans, output = task.context, task.cheapest(), task.goal.output
    rows = task.rows(np.array([task.own, *(plan.point for plan in plans)]))[0]
    own, *predictions = context.model.score_rows(rows, context.units)[:, output].tolist()
    return {
        "output": context.profile.outputs[output],
        "prediction": own,
        "status": status,
        "goal": task.goal.text,
        "plans": [
            {
                "changes": _changes(task, row),
                "prediction": prediction,
                "cost": task.stated_cost(plan),
            }
            for plan, row, prediction in zip(plans, rows[1:], predictions, strict=True)
        ],
        "limits": [],
        "changes_needed": None,
    }


def _changes(task: Task, changed: Floats) -> list[dict[str, Any]]:
    """Every column that differs, the computed ones last, so that together they give the row."""
    columns, texts = task.context.profile.schema.columns, task.context.texts
    computed = {formula.position for formula, _ in task.rules.computed}
    return [
        {
            "feature": columns[at].name,
            "from": columns[at].display(float(task.row[at]), texts),
            "to": columns[at].display(float(changed[at]), texts),
            "computed": at in computed,
        }
        for at in sorted(
            np.flatnonzero(unequal(changed, task.row)).tolist(), key=computed.__contains__
        )
    ]


def _details(context: Context) -> dict[str, Any]:
    schema, ranges = context.profile.schema, context.ranges
    return {
        "scales": scales_of(context),
        "one_hot": {
            each.name: [schema.names[at] for at in each.positions] for each in ranges.one_hot
        },
        "computed": {schema.names[each.position]: each.said(schema) for each in ranges.computed},
        "note": _NOTE,
    }
