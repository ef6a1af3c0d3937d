"""A short rule under which the answer stays the same (Ribeiro, Singh and Guestrin, 2018).

A rule's precision is the share of the stored rows under it that get the same answer. The paper's
is measured on rows that are made to obey it, which misleads where columns are correlated. But it
rests on any number of samples, so a rule must have both.
"""

import math
from typing import Any

from pydantic import Field

from whyserve.core.arrays import Floats, Ints
from whyserve.core.batch import Batch
from whyserve.core.wording import in_full
from whyserve.methods.anchors.rules import Span
from whyserve.methods.anchors.search import Search, cost_of_a_condition, samples_for
from whyserve.methods.named import needs_columns
from whyserve.model.method import Context, EntryMethod, Findings, Options, Scope

_LEVEL = 0.95
_NOT_REACHED = (
    "No short rule was shown to reach the precision (see reached). The row may lie near the "
    "boundary, or few stored rows may be like it; try a lower precision or more max_conditions."
)


class AnchorOptions(Options):
    precision: float = Field(0.95, ge=0.5, le=0.999, description="How often the rule must hold.")
    max_conditions: int = Field(6, ge=1, le=20, description="The most columns in a rule.")


class Anchors(EntryMethod[AnchorOptions]):
    name = "anchors"
    revision = 2
    summary = "A short rule that this row obeys, under which the model nearly always agrees."
    result_kind = "rules"
    options = AnchorOptions

    def unsupported_reason(self, scope: Scope, options: AnchorOptions) -> str | None:
        if scope.profile.task != "classification" and not scope.profile.decision:
            return "it needs classes, or a decision in the model's spec"
        return needs_columns(scope)

    def cost(self, scope: Scope, options: AnchorOptions) -> float:
        width = scope.profile.schema.width
        return options.max_conditions * cost_of_a_condition(width, options.precision)

    def values_per_output(self, scope: Scope, options: AnchorOptions) -> int:
        return options.max_conditions

    def find(
        self, context: Context, options: AnchorOptions, instances: Batch, outputs: Ints
    ) -> Findings:
        context, rows = context.unpack(instances)
        entries = [[_entry(context, options, row)] for row in rows]
        return Findings(entries, [[_NOT_REACHED] * (not own[0]["reached"]) for own in entries])


def _entry(context: Context, options: AnchorOptions, row: Floats) -> dict[str, Any]:
    search = Search(context, row, options.precision, options.max_conditions)
    rule, profile, decision = search.rule(), context.profile, context.profile.decision
    found = search.evidence([rule], 4 * samples_for(options.precision))  # which it never saw
    rows, low = found.rows.item(), found.low(_LEVEL).item()
    perturbed = found.hits.item() / found.samples
    conditions = [_condition(context, at, span, search.is_ordered(at)) for at, span in rule.items()]
    outcome = decision and {"decision": decision.above if search.answer else decision.below}
    return {
        "output": decision.output if decision else profile.outputs[search.answer],
        **(outcome or {}),
        "conditions": conditions,
        "text": " and ".join(map(_worded, conditions)) or "always",
        "precision": found.agreeing.item() / rows if rows else perturbed,
        "precision_low": low,
        "perturbed_precision": perturbed,
        "rows": rows,
        "coverage": rows / len(context.population),
        "reached": low >= options.precision,
    }


def _condition(context: Context, at: int, span: Span, is_ordered: bool) -> dict[str, Any]:
    column = context.profile.schema.columns[at]
    shown = [
        None if math.isinf(value) else column.display(float(value), context.texts)
        for value in (span.low, span.high, *span.others)
    ]
    ends = {"min": shown[0], "max": shown[1]} if is_ordered else {"values": shown[1:]}
    return {"feature": column.name, **ends}


def _worded(condition: dict[str, Any]) -> str:
    name, low, high = condition["feature"], condition.get("min"), condition.get("max")
    if "values" in condition or low == high:
        values = condition.get("values", [low])
        return f"{name} is {'one of ' * (len(values) > 1)}{', '.join(map(in_full, values))}"
    if low is None or high is None:
        return f"{name} ≤ {in_full(high)}" if low is None else f"{name} ≥ {in_full(low)}"
    return f"{in_full(low)} ≤ {name} ≤ {in_full(high)}"
