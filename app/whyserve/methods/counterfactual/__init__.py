"""The cheapest change of a row that meets a target (Wachter, Mittelstadt and Russell, 2017)."""

from typing import Any

import numpy as np

from whyserve.core.arrays import Ints
from whyserve.core.batch import Batch
from whyserve.methods.counterfactual.constraints import feature_constraints, scales_of
from whyserve.methods.counterfactual.goal import goal_for
from whyserve.methods.counterfactual.linear import prove_by_weights
from whyserve.methods.counterfactual.options import CounterfactualOptions, check_options
from whyserve.methods.counterfactual.search import SEARCH_EVALUATIONS, search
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

    def unsupported_reason(self, scope: Scope, options: CounterfactualOptions) -> str | None:
        return needs_columns(scope)

    def resolve(
        self, scope: Scope, options: CounterfactualOptions, has_labels: bool
    ) -> CounterfactualOptions:
        check_options(scope, options)
        return options

    def named_output(self, options: CounterfactualOptions) -> str | None:
        return options.target.output if options.target else None

    def cost(self, scope: Scope, options: CounterfactualOptions) -> float:
        return SEARCH_EVALUATIONS + 32.0 * scope.profile.schema.width

    def values_per_output(self, scope: Scope, options: CounterfactualOptions) -> int:
        return options.count * options.max_changes

    def find(
        self, context: Context, options: CounterfactualOptions, instances: Batch, outputs: Ints
    ) -> Findings:
        context, rows = context.unpack(instances)
        texts: dict[int, str] = {}  # those that the constraints name
        free, entries, warnings = feature_constraints(context, options, texts), [], []
        context = context.with_texts(texts)
        for row, own in zip(rows, outputs.tolist(), strict=True):
            tasks = [
                Task(
                    context,
                    row,
                    goal_for(context, options, row, output),
                    free,
                    options.max_changes,
                    options.count,
                )
                for output in own
            ]
            outcomes = [_solve(task) for task in tasks]
            entries.append(
                [_entry(task, status) for task, (status, _) in zip(tasks, outcomes, strict=True)]
            )
            warnings.append([_UNPROVED] * any(gave_up for _, gave_up in outcomes))
        return Findings(entries, warnings, {"scales": scales_of(context), "note": _NOTE})


def _solve(task: Task) -> tuple[str, bool]:
    """The status, and whether a proof was given up for its size. Plans are left in the task."""
    if task.goal.is_met(task.scores(task.row[None]))[0]:
        return "already", False
    proved = True if not task.mutable else None
    if proved is None and (structure := task.context.column_wise_structure(task.goal.units)):
        if structure.linear is None:
            proved = prove_by_trees(task, structure)
        elif structure.trees is None:
            proved = prove_by_weights(task, structure)
    if proved:
        return "optimal" if task.plans else "impossible", False
    search(task)
    return "found" if task.plans else "not_found", proved is False


def _entry(task: Task, status: str) -> dict[str, Any]:
    context, plans = task.context, task.cheapest()
    columns, output = context.profile.schema.columns, task.goal.output
    changed = np.array([task.row, *(plan.row for plan in plans)])
    own, *predictions = context.model.score_rows(changed, context.units)[:, output].tolist()
    return {
        "output": context.profile.outputs[output],
        "prediction": own,
        "status": status,
        "goal": task.goal.text,
        "plans": [
            {
                "changes": [
                    {
                        "feature": columns[at].name,
                        "from": columns[at].display(float(task.row[at]), context.texts),
                        "to": columns[at].display(float(plan.row[at]), context.texts),
                    }
                    for at in sorted(plan.positions)
                ],
                "prediction": prediction,
                "cost": plan.cost,
            }
            for plan, prediction in zip(plans, predictions, strict=True)
        ],
    }
