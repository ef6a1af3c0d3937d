"""A short rule under which the answer stays the same (Ribeiro, Singh and Guestrin, 2018).

A rule's precision is measured on stored rows that are made to obey it: a value that breaks a
condition is replaced by a stored value of that column that doesn't.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from whyserve.core.arrays import Bools, Floats, Ints, batches
from whyserve.core.batch import Batch
from whyserve.core.wording import said
from whyserve.methods.named import needs_columns
from whyserve.model.method import Context, EntryMethod, Findings, Options, Scope

_BOUNDS = 16  # tried for each column of numbers
_SCREENING_SAMPLES = 48
_SCREENED = 6
_MOST_CANDIDATES = 400
_SEARCH_LEVEL, _STATED_LEVEL = 0.995, 0.95
_NOT_REACHED = (
    "No short rule was shown to reach the precision (see reached). The row may lie near the "
    "boundary; try a lower precision or more max_conditions."
)


class AnchorOptions(Options):
    precision: float = Field(0.95, ge=0.5, le=0.999, description="How often the rule must hold.")
    max_conditions: int = Field(6, ge=1, le=20, description="The most columns in a rule.")


class _Span(NamedTuple):
    """A closed range of one column's values. NaN at both ends stands for a missing value."""

    low: float
    high: float

    def holds(self, values: Floats) -> Bools:
        return (
            np.isnan(values)
            if math.isnan(self.low)
            else (values >= self.low) & (values <= self.high)
        )


Rule = dict[int, _Span]  # by position


class Anchors(EntryMethod[AnchorOptions]):
    name = "anchors"
    summary = "A short rule that this row obeys, under which the model nearly always agrees."
    result_kind = "rules"
    options = AnchorOptions

    def unsupported_reason(self, scope: Scope, options: AnchorOptions) -> str | None:
        if scope.profile.task != "classification" and not scope.profile.decision:
            return "it needs classes, or a decision in the model's spec"
        return needs_columns(scope)

    def cost(self, scope: Scope, options: AnchorOptions) -> float:
        screening = min(_BOUNDS * scope.profile.schema.width, _MOST_CANDIDATES) * _SCREENING_SAMPLES
        return options.max_conditions * (screening + (_SCREENED + 6) * _samples(options))

    def values_per_output(self, scope: Scope, options: AnchorOptions) -> int:
        return options.max_conditions

    def find(
        self, context: Context, options: AnchorOptions, instances: Batch, outputs: Ints
    ) -> Findings:
        context, rows = context.unpack(instances)
        entries = [[_Search(context, options, row).entry()] for row in rows]
        return Findings(entries, [[_NOT_REACHED] * (not own[0]["reached"]) for own in entries])


def _samples(options: AnchorOptions) -> int:
    return max(1_000, math.ceil(50 / (1 - options.precision)))


def _lower_bound(hits: Any, count: int, level: float) -> Any:
    """The one-sided Clopper-Pearson lower bound on a precision."""
    from scipy.special import betaincinv

    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), count - hits + 1, 1 - level), 0.0)


class _Search:
    def __init__(self, context: Context, options: AnchorOptions, row: Floats) -> None:
        self._context, self._options, self._row = context, options, row
        self._rng, self._population = context.rng(row), context.population
        self._answer = self._answers(row[None])[0]

    def entry(self) -> dict[str, Any]:
        rule, count = self._shortened(self._grown()), 4 * _samples(self._options)
        (hits,) = self._hits([rule], count)  # on samples that the search never saw
        low = float(_lower_bound(hits, count, _STATED_LEVEL))
        profile, decision = self._context.profile, self._context.profile.decision
        conditions = [self._condition(at, span) for at, span in rule.items()]
        outcome = (
            {}
            if decision is None
            else {"decision": decision.above if self._answer else decision.below}
        )
        return {
            "output": decision.output if decision else profile.outputs[self._answer],
            **outcome,
            "conditions": conditions,
            "text": " and ".join(map(_worded, conditions)) or "always",
            "precision": hits / count,
            "precision_low": low,
            "coverage": self._coverage(rule),
            "reached": low >= self._options.precision,
        }

    def _grown(self) -> Rule:
        rule: Rule = {}
        for _ in range(2 * self._options.max_conditions):
            if self._passing([rule]) or not (longer := self._longer(rule)):
                break
            hits = self._hits(longer, _SCREENING_SAMPLES)
            order = np.lexsort((-np.array([*map(self._coverage, longer)]), -hits))
            screened = [longer[at] for at in order[:_SCREENED]]
            hits = self._hits(screened, _samples(self._options))
            rule = screened[int(hits.argmax())]
        return rule

    def _shortened(self, rule: Rule) -> Rule:
        """The rule with each bound widened, or dropped, as far as the precision allows."""
        for at in list(rule)[::-1]:
            for side in (0, 1):
                looser = self._looser(rule, at, side)
                while looser:  # precision falls as a bound loosens, so halving finds the last
                    middle = len(looser) // 2
                    if self._passing(looser[middle : middle + 1]):
                        rule, looser = looser[middle], looser[middle + 1 :]
                    else:
                        looser = looser[:middle]
        return rule

    def _longer(self, rule: Rule) -> list[Rule]:
        full = len(rule) >= self._options.max_conditions
        longer = []
        for at in rule if full else range(len(self._row)):
            now = rule.get(at, _Span(-math.inf, math.inf))
            spans = [_Span(self._row[at], self._row[at])] if at not in rule else []
            if self._is_ordered(at):
                below, above = self._bounds(at)
                spans = [_Span(b, now.high) for b in below[:4] if b > now.low]
                spans += [_Span(now.low, b) for b in above[:4] if b < now.high]
            longer += [rule | {at: span} for span in spans]
        return [longer[at] for at in np.sort(self._rng.permutation(len(longer))[:_MOST_CANDIDATES])]

    def _looser(self, rule: Rule, at: int, side: int) -> list[Rule]:
        if at not in rule:
            return []
        without = {other: span for other, span in rule.items() if other != at}
        if not self._is_ordered(at):
            return [] if side else [without]
        (low, high), bounds = rule[at], self._bounds(at)[side]
        if side:
            spans = [_Span(low, b) for b in [*bounds, math.inf] if b > high]
        else:
            spans = [_Span(b, high) for b in [*bounds, -math.inf] if b < low]
        return [without if span == (-math.inf, math.inf) else rule | {at: span} for span in spans]

    def _is_ordered(self, at: int) -> bool:
        return not (self._context.profile.schema.discrete[at] or math.isnan(self._row[at]))

    def _bounds(self, at: int) -> tuple[list[float], list[float]]:
        """Stored values below the row's own and above it, nearest first, and starting with it."""
        values, own = self._population[:, at], float(self._row[at])
        values = values[~np.isnan(values)]
        shares = np.arange(1, _BOUNDS) / _BOUNDS
        marks = (
            np.unique(np.quantile(values, shares, method="inverted_cdf")) if len(values) else values
        )
        return [own, *marks[marks < own][::-1].tolist()], [own, *marks[marks > own].tolist()]

    def _passing(self, rules: list[Rule]) -> bool:
        count = _samples(self._options)
        return bool(
            _lower_bound(self._hits(rules, count), count, _SEARCH_LEVEL)[0]
            >= self._options.precision
        )

    def _hits(self, rules: list[Rule], count: int) -> Ints:
        """How many of `count` new samples keep the answer under each rule. All share the draws."""
        hits = np.zeros(len(rules), dtype=np.intp)
        for part in batches(count, len(self._row)):
            drawn = self._population[
                self._rng.integers(len(self._population), size=part.stop - part.start)
            ]
            for batch in batches(len(rules), drawn.size):
                rows = np.concatenate([self._obeying(rule, drawn) for rule in rules[batch]])
                hits[batch] += (
                    (self._answers(rows) == self._answer).reshape(-1, len(drawn)).sum(axis=1)
                )
        return hits

    def _obeying(self, rule: Rule, drawn: Floats) -> Floats:
        rows = drawn.copy()
        for at, span in rule.items():
            allowed = self._population[span.holds(self._population[:, at]), at]
            breaking = ~span.holds(rows[:, at])
            rows[breaking, at] = self._rng.choice(
                allowed if len(allowed) else self._row[at : at + 1], breaking.sum()
            )
        return rows

    def _coverage(self, rule: Rule) -> float:
        holds = [span.holds(self._population[:, at]) for at, span in rule.items()]
        return float(np.all(holds, axis=0).mean())

    def _answers(self, rows: Floats) -> Ints:
        model, profile = self._context.model, self._context.profile
        if (decision := profile.decision) and decision.units:
            scores = model.score_rows(rows, decision.units)[
                :, profile.outputs.index(str(decision.output))
            ]
            return (scores >= decision.threshold).astype(np.intp)
        return model.score_rows(rows, profile.units[0]).argmax(axis=1)

    def _condition(self, at: int, span: _Span) -> dict[str, Any]:
        column = self._context.profile.schema.columns[at]
        low, high = (
            None if math.isinf(end) else column.display(float(end), self._context.texts)
            for end in span
        )
        ends = {"min": low, "max": high} if self._is_ordered(at) else {"values": [low]}
        return {"feature": column.name, **ends}


def _worded(condition: dict[str, Any]) -> str:
    name, low, high = condition["feature"], condition.get("min"), condition.get("max")
    if "values" in condition or low == high:
        return f"{name} is {said(condition.get('values', low))}"
    if low is None or high is None:
        return f"{name} ≤ {said(high)}" if low is None else f"{name} ≥ {said(low)}"
    return f"{said(low)} ≤ {name} ≤ {said(high)}"
