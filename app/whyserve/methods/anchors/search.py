"""Grow a rule until it is precise, and then widen it as far as it stays so."""

import math

import numpy as np

from whyserve.core.arrays import Floats, Ints, batches
from whyserve.methods.anchors.rules import Evidence, Rule, Span, obeying
from whyserve.methods.marginals import Bins
from whyserve.model.method import Context

_BINS = 16  # of each column of numbers
_SCREENING_SAMPLES = 48
_SCREENED = 6
_MOST_CANDIDATES = 400
_CATEGORIES_TRIED, _CATEGORIES_ADDED = 100, 9
_LEVEL = 0.995  # stricter than the stated one, since many rules are tried
_RANKING_LEVEL = 0.9  # of two rules that are as precise, the one with more real rows wins
_ANY = Span(-math.inf, math.inf)


def samples_for(precision: float) -> int:
    return max(1_000, math.ceil(50 / (1 - precision)))


def cost_of_a_condition(width: int, precision: float) -> int:
    screening = min(_BINS * width, _MOST_CANDIDATES) * _SCREENING_SAMPLES
    return screening + (_SCREENED + 6) * samples_for(precision)


class Search:
    def __init__(self, context: Context, row: Floats, precision: float, most: int) -> None:
        """`most` is the most columns in a rule."""
        self._context, self._row, self._precision, self._most = context, row, precision, most
        self._rng, self._population = context.rng(row), context.population
        self._samples, self._marks = samples_for(precision), dict[int, Floats]()
        self.answer = int(self._answers(row[None])[0])
        key = ("answers", context.key, repr(context.profile.decision))
        answers = context.model.prepared(key, lambda: self._answers(self._population))
        self._agrees = answers == self.answer

    def rule(self) -> Rule:
        return self._with_more_categories(self._widened(self._grown()))

    def is_ordered(self, at: int) -> bool:
        return not (self._context.profile.schema.discrete[at] or math.isnan(self._row[at]))

    def evidence(self, rules: list[Rule], samples: int) -> Evidence:
        """From all the real rows, and from new samples whose draws the rules share."""
        hits = np.zeros(len(rules), dtype=np.intp)
        for part in batches(samples, len(self._row)):
            picks = self._rng.integers(len(self._population), size=part.stop - part.start)
            drawn = self._population[picks]
            for batch in batches(len(rules), drawn.size):
                rows = np.concatenate([self._perturbed(rule, drawn) for rule in rules[batch]])
                same = self._answers(rows) == self.answer
                hits[batch] += same.reshape(-1, len(drawn)).sum(axis=1)
        agreeing, rows = np.array([*map(self._real, rules)]).T
        return Evidence(agreeing, rows, hits, samples)

    def _real(self, rule: Rule) -> tuple[int, int]:
        own = self._agrees[obeying(rule, self._population)]
        return int(np.count_nonzero(own)), len(own)

    def _is_precise(self, rule: Rule) -> bool:
        found = self.evidence([rule], self._samples)
        holds = (found.agreeing == found.rows) | (found.real_low(_LEVEL) >= self._precision)
        return bool(holds & (found.perturbed_low(_LEVEL) >= self._precision))

    def _best(self, rules: list[Rule], samples: int, count: int) -> list[Rule]:
        found = self.evidence(rules, samples)
        scores = np.minimum(found.hits / samples, found.real_low(_RANKING_LEVEL))
        return [rules[at] for at in np.lexsort((-found.rows, -scores))[:count]]

    def _grown(self) -> Rule:
        rule: Rule = {}
        for _ in range(2 * self._most):
            if self._is_precise(rule) or not (longer := self._longer(rule)):
                break
            (rule,) = self._best(
                self._best(longer, _SCREENING_SAMPLES, _SCREENED), self._samples, 1
            )
        return rule

    def _widened(self, rule: Rule) -> Rule:
        """The rule with each bound widened, or dropped, as far as the precision allows."""
        for at in list(rule)[::-1]:
            for side in (0, 1):
                looser = self._looser(rule, at, side)
                while looser:  # precision falls as a bound loosens, so halving finds the last
                    middle = len(looser) // 2
                    if self._is_precise(looser[middle]):
                        rule, looser = looser[middle], looser[middle + 1 :]
                    else:
                        looser = looser[:middle]
        return rule

    def _with_more_categories(self, rule: Rule) -> Rule:
        """One of many categories holds too few rows to show a precision, so alike ones join it."""
        for at in [at for at in rule if not self.is_ordered(at) and not math.isnan(self._row[at])]:
            if self._has_enough_rows(rule):
                break
            own = float(self._row[at])
            rest = obeying({p: span for p, span in rule.items() if p != at}, self._population)
            values, counts = np.unique(self._population[rest, at], return_counts=True)
            tried = values[np.argsort(-counts, kind="stable")[:_CATEGORIES_TRIED]].tolist()
            alone = [rule | {at: Span(v, v)} for v in tried if v != own and not math.isnan(v)]
            for other in alone and self._best(alone, _SCREENING_SAMPLES, _CATEGORIES_ADDED):
                wider = rule | {at: Span(own, own, (*rule[at].others, other[at].low))}
                if not self._has_enough_rows(rule) and self._is_precise(wider):
                    rule = wider
        return rule

    def _has_enough_rows(self, rule: Rule) -> bool:
        """Whether so many real rows could show the precision by themselves."""
        return self._precision ** self._real(rule)[1] <= 1 - _RANKING_LEVEL

    def _longer(self, rule: Rule) -> list[Rule]:
        longer = []
        for at in rule if len(rule) >= self._most else range(len(self._row)):
            now = rule.get(at, _ANY)
            spans = [Span(self._row[at], self._row[at])] if at not in rule else []
            if self.is_ordered(at):
                below, above = self._bounds(at)
                spans = [Span(b, now.high) for b in below[:4] if b > now.low]
                spans += [Span(now.low, b) for b in above[:4] if b < now.high]
            longer += [rule | {at: span} for span in spans]
        return [longer[at] for at in np.sort(self._rng.permutation(len(longer))[:_MOST_CANDIDATES])]

    def _looser(self, rule: Rule, at: int, side: int) -> list[Rule]:
        if at not in rule:
            return []
        without = {other: span for other, span in rule.items() if other != at}
        if not self.is_ordered(at):
            return [] if side else [without]
        (low, high, _), bounds = rule[at], self._bounds(at)[side]
        if side:
            spans = [Span(low, b) for b in [*bounds, math.inf] if b > high]
        else:
            spans = [Span(b, high) for b in [*bounds, -math.inf] if b < low]
        return [without if span == _ANY else rule | {at: span} for span in spans]

    def _bounds(self, at: int) -> tuple[list[float], list[float]]:
        """Stored values below the row's own and above it, nearest first, and starting with it."""
        own = float(self._row[at])
        if at not in self._marks:
            self._marks[at] = Bins.of(self._population[:, at], _BINS).points
        below, above = self._marks[at][1:], self._marks[at][:-1]  # an extreme excludes nothing
        return [own, *below[below < own][::-1].tolist()], [own, *above[above > own].tolist()]

    def _perturbed(self, rule: Rule, drawn: Floats) -> Floats:
        """The rows, with each value that breaks a condition replaced by one that doesn't."""
        rows = drawn.copy()
        for at, span in rule.items():
            allowed = self._population[span.holds(self._population[:, at]), at]
            breaking = ~span.holds(rows[:, at])
            rows[breaking, at] = self._rng.choice(
                allowed if len(allowed) else self._row[at : at + 1], breaking.sum()
            )
        return rows

    def _answers(self, rows: Floats) -> Ints:
        model, profile = self._context.model, self._context.profile
        if (decision := profile.decision) and decision.units:
            output = profile.outputs.index(str(decision.output))
            scores = model.score_rows(rows, decision.units)[:, output]
            return (scores >= decision.threshold).astype(np.intp)
        return model.score_rows(rows, profile.units[0]).argmax(axis=1)
